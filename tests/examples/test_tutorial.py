import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from PIL import Image

from precomp_cli.main import commands
from tests.datasets import ROOT, snippets

PAGE = "docs/tutorial.md"


def tutorial(kind):
    """Its commands for one kind of label. A comment names the kind of the command below it."""
    text = (ROOT / PAGE).read_text(encoding="utf-8").replace("\\\n", "")
    for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL):
        for label, line in re.findall(r"(?:# (\w+)\n)?(.+)\n", block):
            if label in ("", kind):
                yield shlex.split(line)


@pytest.mark.parametrize(
    ("dataset", "kind", "figure", "key"),
    [
        ("roboflow_chess", "boxes", "map50", "boxes"),
        ("cvat_coco", "polygons", "miou", "labels"),
        ("animalpose", "keypoints", "pck", "keypoints"),
    ],
)
def test_the_tutorial_works_on_real_exports(real, run, monkeypatch, dataset, kind, figure, key):
    for left_by_the_readme in ("checkpoint.pt", "shards"):
        Path(left_by_the_readme).touch()
    shutil.copytree(real / "data" / dataset, "export")
    shutil.copy(min(Path("export").rglob("*.jp*g")), "photo.jpg")
    quick = {"build": ["--views", "2", "--workers", "1"], "train": ["--epochs", "1"]}
    printed = {}
    for program, step, *arguments in tutorial(kind):
        name = re.match(r"[a-z]+", Path(step).name)[0]
        arguments += quick.get(name, [])
        if program == "precomp":
            printed[name] = commands([step, *arguments], standalone_mode=False)
            assert not printed[name]  # An exit status.
        else:
            printed[name] = run(str(Path(step).relative_to("examples")), *arguments)

    assert list(printed) == ["build", "inspect", "train", "score", "predict"]
    value = re.search(rf"([\d.]+)  {figure}\n", printed["score"])[1]
    assert f"{figure} {value}" in printed["train"].splitlines()[-1]
    with Image.open("prediction.png") as drawn, Image.open("photo.jpg") as photo:
        assert drawn.size == photo.size
    assert Path("preview.png").exists()
    # The snippet must find the examples by itself, as in a checkout.
    Path("examples").symlink_to(ROOT / "examples")
    monkeypatch.setattr(sys, "path", [path for path in sys.path if Path(path).name != "examples"])
    monkeypatch.delitem(sys.modules, "checkpoints")
    monkeypatch.delitem(sys.path_importer_cache, "examples", raising=False)
    names = {}
    exec(*snippets(PAGE), names)
    assert key in names["found"]
