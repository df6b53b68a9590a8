import re
import shlex

import pytest
import torch
from click.testing import CliRunner

import precomp
from precomp.demo.dataset import write_dataset
from precomp_cli.main import commands
from tests.datasets import ROOT, build, snippets

PAGES = [
    "README.md",
    *sorted(str(page.relative_to(ROOT)) for page in (ROOT / "docs").rglob("*.md")),
]


@pytest.fixture(scope="module")
def figures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("figures")
    write_dataset(folder / "data", {"train": 64})
    build(folder / "data", folder / "shards", limit=4, set={})
    return folder


@pytest.mark.parametrize(
    "page", ["README.md", "docs/loading.md", "docs/recipes.md", "docs/training.md"]
)
def test_the_docs_python_runs(page, figures, monkeypatch):
    monkeypatch.chdir(figures)
    model = torch.nn.Conv2d(3, 57, 8, 8)
    names = {"model": model, "optimizer": torch.optim.SGD(model.parameters(), 1e-4), "epochs": 2}
    for code in snippets(page):
        if code not in snippets("docs/trainers.md"):  # `make test-trainers` runs those.
            exec(code.replace('"cuda"', '"cpu"'), names)
    assert names["batch"]["image"].shape == (4, 3, 368, 368)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files_and_headings(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page for page in PAGES[1:] if f"]({page})" not in readme] == []


def test_the_api_page_lists_what_is_exported():
    table = (ROOT / "docs/api.md").read_text(encoding="utf-8").split("\n\n")[2]
    cells = [row.split("|")[1] for row in table.splitlines()[2:]]
    assert sorted(re.findall(r"`(\w+)`", "".join(cells))) == sorted(precomp.__all__)


@pytest.mark.parametrize("command", commands.commands)
def test_each_commands_help_has_an_example_that_parses(command):
    text = CliRunner().invoke(commands, [command, "--help"]).output
    examples = re.findall(rf"(?m)^ +precomp {command}\b(.*)", text.partition("Example")[2])
    assert examples
    for example in examples:
        commands.commands[command].make_context(command, shlex.split(example.partition(">")[0]))
