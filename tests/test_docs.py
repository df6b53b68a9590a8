import re
import subprocess
import sys

import pytest
import torch

from precomp.demo.dataset import write_dataset
from tests.datasets import ROOT, build, snippets

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]


@pytest.fixture(scope="module")
def figures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("figures")
    write_dataset(folder / "data", {"train": 64})
    build(folder / "data", folder / "shards", limit=4, set={})
    return folder


@pytest.mark.parametrize("page", ["README.md", "docs/loading.md", "docs/recipes.md"])
def test_the_docs_python_runs(page, figures, monkeypatch):
    monkeypatch.chdir(figures)
    model = torch.nn.Conv2d(3, 57, 8, 8)
    names = {"model": model, "optimizer": torch.optim.SGD(model.parameters(), 1e-4), "epochs": 2}
    for code in snippets(page):
        exec(code.replace('"cuda"', '"cpu"'), names)
    assert names["batch"]["image"].shape == (4, 3, 368, 368)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    links = re.findall(r"\]\((?!http)([^)#]+)", text)
    assert [link for link in links if not ((ROOT / page).parent / link).exists()] == []


def test_the_examples_loss_falls_on_the_demos_figures(figures, tmp_path):
    out = build(figures / "data", tmp_path, views=4, set={"size": "160x160", "margin": 32})
    command = [sys.executable, ROOT / "examples" / "train_openpose.py", out, "--epochs", "20"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    losses = [float(loss) for loss in re.findall(r"loss ([\d.]+)", printed)]
    assert len(losses) == 20
    # From the third epoch on, it knows the background, and only finding figures can help.
    assert losses[-1] < 0.75 * losses[2] < 0.75 * losses[0]
