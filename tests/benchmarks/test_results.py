import re
from collections import Counter
from xml.etree import ElementTree

import pytest

from benchmarks.__main__ import CHART, DOCS, PAGE, PARTS, RESULTS, write_docs
from benchmarks.chart import chart
from benchmarks.part import Row, Setup, turns
from benchmarks.results import Result, Standing, fill_page, read_results, write_results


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
        "| what | measured | ratio |",
        "|---|---|---|",
        "| a | 1 and 2 | 0.50 |",
        r"| b | \1 | 2.00 |",
        "| c | why | not run |",
        "| d |  | 9.00 |",
        "Prose.",
        "Not measured yet.",
    ]


def test_bars_are_as_long_as_their_times_and_names_stay_text():
    times = {"<b> & c": 4e-4, "precomp": 2e-4}
    standings = [Standing(name, cpu, "", 1, "", None, None, 0, 0, 1) for name, cpu in times.items()]
    root = ElementTree.fromstring(chart({"title": standings}))
    short, long = (int(bar.get("width")) for bar in root.findall("{*}rect[@x]"))
    assert long == 2 * short
    texts = [text.text for text in root.findall("{*}text")]
    assert texts == ["title", "precomp", "200 µs", "<b> & c", "400 µs"]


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
