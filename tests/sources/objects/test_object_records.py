"""COCO's boxes and polygons."""

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from precomp import DataError, UsageError
from tests.datasets import (
    build,
    class_names,
    document,
    loader,
    manifest,
    source_boxes,
    stock_samples,
    write,
)

CATEGORIES = [{"id": 7, "name": "cup"}, {"id": 3, "name": "table"}]
BOXES = {"size": "96x96"}


def rectangle(x, y, w, h, category=7, **more):
    outline = [[x, y, x + w, y, x + w, y + h, x, y + h]]
    return {
        "image_id": 1,
        "category_id": category,
        "bbox": [x, y, w, h],
        "segmentation": outline,
    } | more


@pytest.fixture
def make(tmp_path):
    def run(annotations, categories=CATEGORIES, **options):
        values = document() | {"annotations": annotations, "categories": categories}
        return build(
            write(tmp_path / "val.json", values), tmp_path / "out", **{"set": BOXES} | options
        )

    return run


def test_boxes_are_continuous_clipped_and_numbered_by_sorted_id(make):
    out = make(
        [
            rectangle(10.5, 20, 30, 40),
            rectangle(-10, 80, 30, 40, 3),
            rectangle(50, 10, 8, 9, bbox=None),
            rectangle(1, 1, 50, 50, iscrowd=1),
        ]
    )
    assert source_boxes(out) == [[[10.5, 20, 40.5, 60, 1], [0, 80, 20, 90, 0], [50, 10, 58, 19, 1]]]
    assert loader(out, "val").info["classes"] == [
        {"name": "table", "source_id": 3},
        {"name": "cup", "source_id": 7},
    ]


@pytest.mark.parametrize("ids", [(0, 1), (1, 2), (2, 90), ("9", "10"), (2**63, 2**70)], ids=str)
def test_category_ids_from_0_from_1_or_with_gaps_give_the_same_numbers(make, ids):
    categories = [{"id": ids[1], "name": "cup"}, {"id": ids[0], "name": "table"}]
    out = make([rectangle(8, 8, 9, 9, ids[0]), rectangle(40, 8, 9, 9, ids[1])], categories)
    assert [box[4] for box in source_boxes(out)[0]] == [0, 1]
    assert [each["source_id"] for each in manifest(out)["classes"]] == list(ids)


@pytest.mark.parametrize("crowd", [0, 1])
@pytest.mark.parametrize("as_text", [False, True])
def test_rle_is_decoded_by_its_type_on_crowds_or_not(make, crowd, as_text):
    inside = np.zeros((90, 120), np.uint8, order="F")
    inside[:, 10:20] = 1
    counts = coco_mask.encode(inside)["counts"].decode() if as_text else [900, 900, 9000]
    annotation = rectangle(
        1, 1, 5, 5, iscrowd=crowd, segmentation={"size": [90, 120], "counts": counts}
    )
    (sample,) = stock_samples(make([annotation], recipe="segmentation"), "val")
    np.testing.assert_array_equal(sample["source_labels"], inside * (255 if crowd else 2))


def test_boxes_that_are_none_are_dropped_and_counted_and_the_image_stays(make):
    boxes = [[5, 5, 0, 9], [5, 5, -3, 9], [5, 5, float("nan"), 9], [1, 2, 3], [120, 5, 9, 9]]
    out = make([rectangle(1, 1, 9, 9, bbox=box) for box in boxes] + [rectangle(1, 1, 9, 9, 8)])
    assert source_boxes(out) == [[]]
    dropped = manifest(out)["splits"]["val"]["dropped_annotations"]
    assert dropped == {"empty box": 4, "unknown category": 1, "box outside the image": 1}


def test_a_box_of_zeros_is_a_placeholder_for_the_box_around_the_outline(make):
    out = make([rectangle(10, 20, 30, 40, bbox=[0, 0, 0, 0])])
    assert [box[:4] for box in source_boxes(out)[0]] == [[10, 20, 40, 60]]


def test_boxes_that_do_not_fit_their_outlines_are_warned_of(make, capsys):
    make([rectangle(40, 40, 20, 20)], dry_run=True)
    assert capsys.readouterr().err == ""
    make([rectangle(40, 40, 20, 20, bbox=[40, 40, 60, 60])], dry_run=True)
    assert "1 of 1 boxes" in capsys.readouterr().err


def test_polygons_are_painted_small_last_and_crowds_are_ignore(make):
    annotations = [
        rectangle(20, 20, 10, 10, area=1e6),
        rectangle(10, 10, 50, 50, 3),
        rectangle(70, 10, 20, 20, iscrowd=1),
        rectangle(70, 50, 20, 10, segmentation=[]),
        rectangle(70, 60, 20, 10, segmentation={"size": [9, 9], "counts": [0, 81]}),
    ]
    out = make(annotations, recipe="segmentation")
    expected = np.zeros((90, 120), np.uint8)
    expected[10:60, 10:60], expected[20:30, 20:30] = 1, 2
    expected[10:30, 70:90] = expected[50:70, 70:90] = 255
    np.testing.assert_array_equal(stock_samples(out, "val")[0]["source_labels"], expected)
    assert class_names(out, "val") == ["background", "table", "cup"]
    assert manifest(out)["splits"]["val"]["dropped_annotations"] == {"no outline": 1}
    assert list(manifest(out)["splits"]["val"]["shards"][0]["counts"].values()) == [1]


def test_the_default_recipe_follows_the_data_and_another_names_those_that_serve(make):
    assert manifest(make([rectangle(1, 1, 9, 9)]))["recipe"]["name"] == "yolov2"
    polygons = [rectangle(1, 1, 9, 9, bbox=[])]
    assert manifest(make(polygons, overwrite=True))["recipe"]["name"] == "segmentation"
    with pytest.raises(
        UsageError, match=r"has only boxes\. Choose a --recipe from: detect, yolov2\."
    ):
        make([rectangle(1, 1, 9, 9, segmentation=[])], recipe="segmentation")


def test_more_than_255_classes_is_an_error_until_some_are_ignored(make):
    many = [{"id": n, "name": f"c{n}"} for n in range(1, 256)]
    with pytest.raises(DataError, match="256 classes"):
        make([rectangle(1, 1, 9, 9, 255)], many, recipe="segmentation")
    out = make(
        [rectangle(1, 1, 9, 9, 255)],
        many,
        recipe="segmentation",
        set={"labels.ignore": "background"},
    )
    assert np.unique(stock_samples(out, "val")[0]["source_labels"]).tolist() == [254, 255]


def test_splits_that_number_their_classes_differently_are_matched_by_name(tmp_path):
    swapped = [{"id": 3, "name": "cup"}, {"id": 7, "name": "table"}]
    for name, categories in (("train", CATEGORIES), ("val", swapped)):
        values = document() | {"annotations": [rectangle(8, 8, 40, 40)], "categories": categories}
        write(tmp_path / name / "labels.json", values)
    out = build(tmp_path, tmp_path / "out", set=BOXES)
    assert class_names(out) == ["table", "cup"]
    assert source_boxes(out) == [[[8, 8, 48, 48, 0]]]


@pytest.mark.filterwarnings("ignore:__array__:DeprecationWarning")
def test_cocos_label_maps_are_pycocotools_masks_painted_by_size(real, tmp_path):
    data = real / "data" / "coco_tiny"
    coco = COCO(data / "annotations" / "instances_val2017.json")
    numbers = {category: n for n, category in enumerate(sorted(coco.cats), 1)}
    for sample in stock_samples(build(data, tmp_path, recipe="segmentation", split="val"), "val"):
        expected = np.zeros_like(sample["source_labels"])
        shapes = [(coco.annToMask(a) > 0, a) for a in coco.imgToAnns[sample["source"]["image_id"]]]
        for mask, annotation in sorted(shapes, key=lambda shape: -shape[0].sum()):
            expected[mask] = 255 if annotation["iscrowd"] else numbers[annotation["category_id"]]
        np.testing.assert_array_equal(sample["source_labels"], expected)
