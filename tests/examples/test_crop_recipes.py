import re

import numpy as np
import pytest
from PIL import Image

from precomp.demo.dataset import write_dataset
from tests.datasets import build, save
from tests.examples.test_training import printed, scored

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def figures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("figures")
    write_dataset(folder, {"train": 24, "val": 5})
    return folder


@pytest.mark.parametrize(
    ("recipe", "metric", "gain", "found"),
    [
        ("detect", "map50", 0.3, r"figure: [\d.]+ at"),
        ("instances", "mask_map50", 0.05, r"figure: [\d.]+ at"),
        ("segmentation", "miou", 0.1, r"figure: [\d.]+%"),
    ],
)
def test_each_example_learns_scores_and_predicts(run, figures, recipe, metric, gain, found):
    settings = {"size": "96x96", "crop.shift": 0.1}
    shards = build(figures, "shards", recipe=recipe, views=None, set=settings)
    scores = printed(run(f"train_{recipe}.py", "--epochs", 25), metric)
    assert scores[-1] > scores[0] + gain
    assert scored(run, shards)[metric] == scores[-1]
    assert re.search(found, run("predict.py", "checkpoint.pt", figures / "val" / "0001.jpg"))


def test_the_classifier_learns_scores_and_predicts(run, tmp_path):
    random = np.random.default_rng(0)
    for split, count in (("train", 16), ("val", 4)):
        for n in range(count):
            stripes = random.integers(0, 256, (12, 1, 3), np.uint8)
            for name, pixels in (("rows", stripes), ("columns", stripes.swapaxes(0, 1))):
                photo = Image.fromarray(pixels).resize((60, 48), Image.Resampling.NEAREST)
                save(tmp_path / "data" / split / name / f"{n}.png", photo)
    settings = {"size": "32x32", "eval.short_side": 36}
    build("data", "shards", "imagefolder", views=None, set=settings)
    scores = printed(run("train_classify.py", "--epochs", 10), "top1")
    assert scores[0] == 0.5 and scores[-1] == scored(run, "shards")["top1"] > 0.8
    assert "first: rows, columns" in run("predict.py", "checkpoint.pt", "data/val/rows/0.png")
