import re
from collections import Counter
from xml.etree import ElementTree

import pytest

from benchmarks.__main__ import CHART, DOCS, PAGE, PARTS, RESULTS, write_docs
from benchmarks.chart import chart
from benchmarks.part import Row, Setup, turns
from benchmarks.results import Matchup, Result, fill_page, read_results, write_results


def test_the_docs_show_every_part_and_only_what_the_results_hold(tmp_path):
    write_results(tmp_path / RESULTS, read_results(DOCS / RESULTS))
    write_docs(tmp_path)
    for name in (PAGE, CHART):
        assert (tmp_path / name).read_bytes() == (DOCS / name).read_bytes(), "run with --write"
    shown = re.findall(r"<!-- bench (\w+) -->", (DOCS / PAGE).read_text(encoding="utf-8"))
    assert sorted(shown) == sorted(["summary", *PARTS])


def test_a_page_gets_each_parts_table_and_keeps_its_prose():
    rows = [
        Row("a", "1 and 2", 0.5, at_most=1),
        Row("b", r"\1", 2, at_least=2.5),
        Row("c", "why", None, at_most=1),
        Row("d", "", 9),
    ]
    blocks = (f"<!-- bench {name} -->\nstale\n<!-- end -->" for name in ("summary", "one", "two"))
    page = fill_page("\nProse.\n".join(blocks), {"one": Result("2 cores", "figures", 1, rows, [])})
    assert [line for line in page.splitlines() if not line.startswith("<!--")] == [
        "Measured on 2 cores, with figures.",
        "Prose.",
        "| what | measured | result |",
        "|---|---|---|",
        "| a | 1 and 2 | 0.50 |",
        r"| b | \1 | 2.00 |",
        "| c | why | not run |",
        "| d |  | 9.00 |",
        "Prose.",
        "Not measured yet.",
    ]


def test_a_recipe_has_a_line_for_each_loader_beside_it():
    others = {"slow": 0.05, "quick": 3e-4}
    matchups = [Matchup("`a`", 2e-4, 1e-4, others), Matchup("`b`", 2e-5, 1.6e-5, {})]
    result = Result("", "", 1, [], matchups=matchups)
    page = fill_page("<!-- bench one -->\n<!-- end -->", {"one": result})
    assert page.splitlines()[3:-1] == [
        "| `a` | 200 µs | 2.00× | slow | 50,000 µs | 250× |",
        "|  |  |  | quick | 300 µs | 1.5× |",
        "| `b` | 20 µs | 1.25× | not run |  |  |",
    ]


def test_a_recipes_output_names_the_targets_that_it_misses():
    others, leads = {"near": 2e-3, "far": 2e-2}, {"near": 15, "far": 15}
    missed = [
        line
        for line in str(Matchup("a", 2e-4, 1e-4, others, 1.3, leads)).splitlines()
        if "missed" in line
    ]
    assert [line.split(" | ")[0] for line in missed] == ["| a, over its limit", "| near, over a"]


def test_the_chart_puts_times_on_its_logarithmic_axis_and_names_stay_text():
    root = ElementTree.fromstring(chart([Matchup("`a`", 1e-4, 2e-5, {"<b> & c": 10**-2.5})]))
    places = {text.text: int(text.get("x")) for text in root.findall("{*}text")}
    *_, theirs, ours = (int(dot.get("cx")) for dot in root.findall("{*}circle"))
    assert ours == places["100 µs"]
    assert theirs == pytest.approx((places["1 ms"] + places["10 ms"]) / 2, abs=1)
    assert {"a", "<b> & c"} <= places.keys()


def test_the_readmes_ratios_are_those_of_the_results():
    lines = [
        line for each in read_results(DOCS / RESULTS)["recipes"].matchups for line in each.lines()
    ]
    measured = {cells[-2].strip() for cells in (line.split("|") for line in lines)}
    readme = (DOCS.parent / "README.md").read_text(encoding="utf-8")
    table = re.search(r"## Speed\n.*?\n(\|.*?)\n\n", readme, re.DOTALL)[1]
    claimed = set(re.findall(r"[\d.,]+×", table))
    assert claimed and claimed <= measured


def test_turns_give_everyone_each_round_and_change_who_is_first():
    order = list(turns("abcdefg", 3))
    assert Counter(order) == Counter("abcdefg" * 3)
    assert len(set(order[::7])) == 3


def test_data_is_made_once_and_again_after_an_interruption(tmp_path):
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    setup = Setup(None, tmp_path)
    with pytest.raises(KeyboardInterrupt):
        setup.cached("data", interrupted)
    setup.cached("data", lambda folder: (folder / "whole").touch())
    assert [path.name for path in setup.cached("data", interrupted).iterdir()] == ["whole"]
