import importlib
import re

import pytest
from PIL import Image

import precomp
from precomp.demo.dataset import write_dataset
from tests.datasets import ROOT

pytest.importorskip("timm")


def test_the_example_learns_scores_and_predicts(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    write_dataset(tmp_path / "figures", {"train": 60, "val": 10})
    options = {"set": {"size": "64x64", "view.half_body": 0}, "views": 4, "workers": 1}
    precomp.build("coco", src="figures", recipe="rtmpose", out="shards", quiet=True, **options)
    photo = min((tmp_path / "figures").rglob("*.jpg"))
    arguments = f"shards --epochs 8 --batch-size 16 --threshold 0 --device cpu --photo {photo}"
    monkeypatch.setattr("sys.argv", ["finetune_simcc.py", *arguments.split()])
    importlib.import_module("finetune_simcc").main()

    printed = capsys.readouterr().out
    before, after = map(float, re.findall(r"trained  pck ([\d.]+)", printed))
    assert after > before + 15
    assert re.search(r"0 left_wrist: [\d.]+ at", printed)
    assert Image.open("prediction.png").size == Image.open(photo).size
