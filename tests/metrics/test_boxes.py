import json

import numpy as np
import pytest

from precomp import UsageError
from tests.datasets import document, loader, picture, write
from tests.metrics.scoring import build, evaluated, stock

STOCK_KEYS = ["map", "map50", "map75", "map_small", "map_medium", "map_large"]


def as_output(grid, classes):
    """The raw output of a network that has learned `grid`."""
    offsets = grid[:, :, :2].clip(1e-5, 1 - 1e-5)
    chosen = grid[:, :, 5:] == np.arange(classes)[:, None, None]
    parts = np.log(offsets / (1 - offsets)), grid[:, :, 2:4], grid[:, :, 4:5] * 10 - 8, chosen * 9
    return np.concatenate(parts, axis=2).reshape(len(grid), -1, *grid.shape[3:])


@pytest.fixture(scope="module")
def boxes(tmp_path_factory):
    """Boxes of all sizes and crowds, in classes with gaps between their ids."""
    random, folder = np.random.default_rng(2), tmp_path_factory.mktemp("boxes")
    values = document(7) | {"annotations": []}
    values["categories"] = [{"id": n, "name": f"class {n}"} for n in (90, 3, 7)]
    for image in values["images"]:
        image["width"], image["height"] = size = random.integers(200, 400, 2).tolist()
    for n in range(1, 31):
        image = values["images"][n % 6]
        size = np.array([image["width"], image["height"]])
        sides = random.uniform(10, 190) * random.uniform(0.6, 1, 2)
        box = [*random.uniform(0, size - sides).tolist(), *sides.tolist()]
        entry = {"id": n, "image_id": image["id"], "category_id": int(random.choice([3, 7, 90]))}
        values["annotations"].append(
            entry | {"bbox": box, "area": box[2] * box[3] * 0.7, "iscrowd": int(n % 10 == 0)}
        )
    values["images"].reverse()
    file = write(folder / "data" / "val.json", values)
    out = build("coco", file, folder / "out")
    (batch,) = loader(out, "val")
    assert batch["grid"][:, :, 4].sum() == 27, "two boxes claim one slot"
    return file, out


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_the_grid_fed_back_finds_every_box(boxes, layout):
    figures = evaluated(boxes[1], layout=layout).compute()
    assert figures["map"] == figures["voc_map"] == figures["ap50/class 90"] == pytest.approx(1)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_a_raw_output_finds_every_box(boxes, layout):
    def network(batch):
        if layout == "nchw":
            return as_output(batch["grid"], 3)
        return as_output(batch["grid"].transpose(0, 3, 4, 1, 2), 3).transpose(0, 2, 3, 1)

    assert evaluated(boxes[1], network, layout=layout, nms=1).compute()["map"] == pytest.approx(1)
    assert evaluated(boxes[1], network, layout=layout, conf=0.95).compute()["map"] == 0


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_a_raw_output_may_have_five_axes(boxes, layout):
    def network(batch):
        grid = batch["grid"] if layout == "nchw" else batch["grid"].transpose(0, 3, 4, 1, 2)
        output = as_output(grid, 3).reshape(len(grid), 5, 8, 13, 13)
        return output if layout == "nchw" else output.transpose(0, 3, 4, 1, 2)

    assert evaluated(boxes[1], network, layout=layout, nms=1).compute()["map"] == pytest.approx(1)


@pytest.mark.parametrize("tied", [False, True])
def test_results_files_score_the_same_in_stock_pycocotools(boxes, tmp_path, tied):
    random = np.random.default_rng(1)

    def network(batch):
        output = as_output(batch["grid"], 3)
        spread = np.tile([1, 1, 0.2, 0.2, *[0 if tied else 2] * 4], 5)[:, None, None]
        return output + random.normal(0, 1, output.shape) * spread

    evaluator = evaluated(boxes[1], network)
    figures = evaluator.compute()
    evaluator.write_coco(tmp_path / "results.json")
    theirs = stock(boxes[0], tmp_path / "results.json", "bbox")
    assert 0.1 < figures["map"] < 0.9
    assert [figures[key] for key in STOCK_KEYS] == pytest.approx(theirs[:6], abs=1e-12)
    assert figures["mar"] == pytest.approx(theirs[8])
    assert np.mean([figures[f"ap/class {n}"] for n in (3, 7, 90)]) == pytest.approx(theirs[0])
    sizes = {one["id"]: one for one in json.loads(boxes[0].read_bytes())["images"]}
    for result in json.loads((tmp_path / "results.json").read_bytes()):
        (x, y, w, h), image = result["bbox"], sizes[result["image_id"]]
        assert 0 <= x < x + w < image["width"] + 0.01 and 0 <= y < y + h < image["height"] + 0.01


def test_vocs_targets_find_its_boxes(real, tmp_path):
    out = build("voc", real / "data" / "voc2012", tmp_path, recipe="yolov2", split="val")
    assert evaluated(out).compute()["map"] > 0.99


def test_a_difficult_object_counts_neither_when_found_nor_when_missed(tmp_path):
    objects = "".join(
        f"<object><name>dog</name><difficult>{hard}</difficult><bndbox><xmin>{x}</xmin>"
        f"<ymin>11</ymin><xmax>{x + 30}</xmax><ymax>70</ymax></bndbox></object>"
        for hard, x in ((1, 5), (0, 80))
    )
    files = {
        "Annotations/a.xml": f"<annotation>{objects}</annotation>",
        "ImageSets/Main/val.txt": "a",
    }
    for name, text in (files | {"JPEGImages/a.jpg": ""}).items():
        (tmp_path / "voc" / name).parent.mkdir(parents=True)
        (tmp_path / "voc" / name).write_text(text)
    picture(0).save(tmp_path / "voc" / "JPEGImages" / "a.jpg")
    out = build("voc", tmp_path / "voc", tmp_path / "out")

    def only(columns):
        def network(batch):
            assert batch["grid"][:, :, 4].sum() == 2
            return batch["grid"] * np.isin(range(13), columns)

        return evaluated(out, network).compute()["map"]

    assert [only(range(13)), only(range(7, 13)), only(range(7))] == pytest.approx([1, 1, 0])


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((2, 125, 13, 13), r"\(batch, 40, rows, columns\)"),
        ((2, 40, 26, 26), "cells of 16 pixels"),
        ((2, 5, 6, 13, 13), "a batch's own target"),
    ],
)
def test_an_output_of_another_shape_is_refused(boxes, shape, message):
    with pytest.raises(UsageError, match=message):
        evaluated(boxes[1], lambda batch: np.full(shape, 0.3))
