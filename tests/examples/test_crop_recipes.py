import re

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from precomp.images.masks import decoded
from tests.datasets import build, picture, save
from tests.evaluation.shapes import shapes_dataset
from tests.examples.test_training import printed, scored

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def ellipses(tmp_path_factory):
    """Red and green ellipses on a dim background. Both splits have the same 24 scenes."""
    folder = tmp_path_factory.mktemp("ellipses")
    labels = COCO(shapes_dataset(folder, [(96, 72)] * 24, objects=2, reach=(10, 24)))
    for image in labels.imgs.values():
        pixels = np.array(picture(image["id"], (96, 72))) // 3
        for one in labels.imgToAnns[image["id"]]:
            pixels[decoded(labels.annToRLE(one)) > 0, int(one["category_id"] == 7)] = 255
        for split in ("train", "val"):
            save(folder / split / image["file_name"], pixels)
    return folder


@pytest.mark.parametrize(
    ("recipe", "metric", "gain", "found"),
    [
        ("detect", "map50", 0.3, r"(cat|dog): [\d.]+ at"),
        ("instances", "mask_map50", 0.3, r"(cat|dog): [\d.]+ at"),
        ("segmentation", "miou", 0.1, r"(cat|dog): [\d.]+%"),
    ],
)
def test_each_example_learns_scores_and_predicts(run, ellipses, recipe, metric, gain, found):
    settings = {"size": "64x64", "crop.shift": 0.1}
    shards = build(ellipses, "shards", recipe=recipe, views=None, set=settings)
    scores = printed(run(f"train_{recipe}.py", "--epochs", 25), metric)
    assert scores[-1] > scores[0] + gain
    assert scored(run, shards)[metric] == scores[-1]
    assert re.search(found, run("predict.py", "checkpoint.pt", ellipses / "val" / "1.png"))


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
