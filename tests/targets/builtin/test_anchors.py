import re

import numpy as np
import pytest
from PIL import Image

from precomp import DataError
from precomp.recipes import load_recipe
from precomp.sources.files.images import image_size, read_image
from precomp.sources.record import Record
from precomp.targets.builtin.anchors import fit_anchors, mean_iou
from tests.building.readings import boxed, listed, reading
from tests.datasets import boxes_dataset, build, loader, manifest, picture, plain_batch, save
from tests.sources.formats import test_yolo

DEFAULTS = np.array(load_recipe("yolov2").yolo.anchors)
AUTO = {"yolo.anchors": "auto"}


def plain_mean_iou(shapes, anchors):
    def iou(a, b):
        shared = min(a[0], b[0]) * min(a[1], b[1])
        return shared / (a[0] * a[1] + b[0] * b[1] - shared)

    return np.mean([max(iou(shape, anchor) for anchor in anchors) for shape in shapes])


@pytest.mark.parametrize("seed", range(4))
def test_the_fit_finds_planted_clusters_and_is_never_worse_than_the_defaults(seed):
    random = np.random.default_rng(seed)
    planted = np.array([[0.3, 0.3], [0.4, 2], [2.5, 0.5], [2, 2], [9, 7]])
    shapes = planted[random.integers(5, size=300)] * random.lognormal(0, 0.05, (300, 2))
    np.testing.assert_allclose(fit_anchors(shapes, DEFAULTS), planted, rtol=0.05)
    shapes = DEFAULTS[random.integers(5, size=50)] * random.lognormal(0, 0.3, (50, 2))
    fitted = fit_anchors(shapes, DEFAULTS)
    assert mean_iou(shapes, fitted) == pytest.approx(plain_mean_iou(shapes, fitted))
    assert plain_mean_iou(shapes, fitted) >= plain_mean_iou(shapes, DEFAULTS)


def test_fitted_anchors_are_stored_used_and_printed_beside_the_defaults(tmp_path, capsys):
    src = boxes_dataset(tmp_path / "data")
    settings = AUTO | {"size": "256x256", "margin": 0, "view.scale": 1}
    out = build(src, tmp_path / "out", set=settings, quiet=False)
    anchors = manifest(out)["recipe"]["yolo"]["anchors"]
    assert np.shape(anchors) == (5, 2)
    assert np.array(loader(out).info["anchors"]).tolist() == anchors
    boxes = plain_batch(out)["boxes"].reshape(-1, 5)
    shapes = (boxes[:, 2:4] - boxes[:, :2])[boxes[:, 4] >= 0] / 32
    printed = re.search(
        r"IoU is ([\d.]+), and the default anchors' ([\d.]+)", capsys.readouterr().out
    )
    expected = [plain_mean_iou(shapes, each) for each in (anchors, DEFAULTS)]
    assert list(map(float, printed.groups())) == pytest.approx(expected, abs=0.001)
    build(src, tmp_path / "out", set=settings, quiet=False)
    assert "nothing to do" in capsys.readouterr().out
    alone = manifest(build(src, tmp_path / "val", set=settings, split="val"))
    assert (alone["recipe"]["yolo"]["anchors"], list(alone["splits"])) == (anchors, ["val"])


def test_only_kept_training_boxes_count_and_not_their_order(tmp_path):
    random = np.random.default_rng(0)
    rows = [(n % 20 + 1, n % 3, 0, 0, *random.uniform(4, 80, 2).tolist()) for n in range(90)]

    def anchors(rows, **options):
        file = listed(tmp_path / "x.json", boxed(dict(enumerate("abc")), rows, 20))
        found = reading(file, **{"set": AUTO} | options)
        return found.targets.recipe.yolo.anchors, [
            r.image_id for r in found.splits["train"].records
        ]

    fitted, train = anchors(rows, val_fraction=0.4, set=AUTO | {"classes.drop": "a"})
    assert fitted == anchors([row for row in rows[::-1] if row[0] in train and row[1]])[0]
    assert fitted != anchors(rows)[0]


def test_boxes_in_shares_take_their_size_from_the_image(tmp_path):
    test_yolo.make(tmp_path, test_yolo.usual(), dry_run=True)
    found = reading(tmp_path / "data", source="yolo", set=AUTO | {"view.scale": 0.5})
    assert found.targets.recipe.yolo.anchors == ((6.5, 4.875),)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("exif", ["auto", "ignore"])
def test_the_header_gives_the_size_that_decoding_does(tmp_path, kind, exif):
    tags, recipe = Image.Exif(), load_recipe("yolov2", {"exif": exif})
    tags[0x0112] = 6
    record = Record("a", 1, path=str(save(tmp_path / "a", picture(0), format=kind, exif=tags)))
    assert image_size(record, recipe) == read_image(record, recipe).size


def test_without_training_boxes_there_is_nothing_to_fit(tmp_path):
    with pytest.raises(DataError, match="boxes of the train split, and there are none"):
        build(boxes_dataset(tmp_path / "data", [("val", 2)]), tmp_path / "out", set=AUTO)
    assert not (tmp_path / "out").exists()
