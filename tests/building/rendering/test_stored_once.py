"""What a `[crop]` recipe stores is the source's own pixels and labels, at no more than it needs."""

import json

import numpy as np
import pytest
from PIL import Image

from precomp.errors import DataError
from precomp.images.framing import stored_size
from precomp.recipes import load_recipe
from precomp.reports.verify import verify
from precomp.store.formats import STORES
from precomp.store.manifest import read_manifest
from precomp.store.members import layout_members
from precomp.summary.statistics import split_statistics
from tests.datasets import document, folders_dataset, manifest, person, picture, save, write
from tests.stored import build_once, coco_pixels, instances_dataset, stored


def psnr(image, expected):
    error = image.transpose(1, 2, 0) - np.asarray(expected, float)
    return 10 * np.log10(255**2 / max((error**2).mean(), 1e-9))


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return instances_dataset(tmp_path_factory.mktemp("instances"))


@pytest.mark.parametrize(
    ("format", "image", "least"),
    [("wds", "raw", 99), ("zarr", "packed", 34), ("wds", "packed", 34), ("zarr", "jpeg", 30)],
)
def test_stock_readers_give_back_the_source(source, tmp_path, format, image, least):
    out = build_once(source, tmp_path, recipe="instances", format=format, image=image)
    assert manifest(out)["format_version"] == 2
    verify(out, pytest.fail)
    annotations = json.loads((source / "train/labels.json").read_bytes())["annotations"]
    outlines = {each["id"]: each["segmentation"] for each in annotations}
    samples = stored(out)
    assert len(samples) == 4
    for file, sample in samples.items():
        assert psnr(sample["image"], Image.open(source / file)) > least
        ids = sample["source"]["annotation_ids"]
        assert ids == [10 * sample["source"]["image_id"] + n for n in (2, 3)]
        assert sample["source"]["annotations"] == [1, 2]
        assert sample["boxes"][:, 4].tolist() == [0, 1]
        assert sample["ignore_boxes"].tolist() == [[91, 0, 120, 30, 1]]
        expected = [coco_pixels(outlines[each], 120, 90) for each in ids]
        np.testing.assert_array_equal(sample["masks"], expected)
    truth = stored(out, "val")["val/1.png"]["annotations"]["annotations"]
    assert [each["segmentation"] for each in truth] == [outlines[n] for n in (11, 12, 13)]
    assert split_statistics(read_manifest(out), "train")["class_counts"] == [4, 4]


@pytest.mark.parametrize("format", STORES)
def test_labels_shrink_with_their_image_and_sizes_are_read_without_pixels(source, tmp_path, format):
    out = build_once(source, tmp_path, recipe="instances", set={"size": 40}, format=format)
    sample = stored(out)["train/1.png"]
    assert sample["masks"].shape == (2, 45, 60)
    np.testing.assert_allclose(sample["to_source"], [[2, 0, 0], [0, 2, 0]])
    np.testing.assert_allclose(sample["boxes"][0], [5.25, 6, 35.5, 40, 0])
    whole = coco_pixels([[10.5, 12, 71, 20.25, 40, 80]], 120, 90)
    np.testing.assert_array_equal(sample["masks"][0], whole[1::2, 1::2])
    for name, expected in ("train", [[60, 45, 120, 90]] * 4), ("val", [[40, 30, 120, 90]] * 2):
        split = read_manifest(out).splits[name]
        (shard,), members = split.shards, layout_members(split.layout)
        for file in shard.files:
            if "sizes" not in file.path:
                (out / file.path).unlink()
        assert STORES[format].read_sizes(out, shard, members).tolist() == expected


@pytest.mark.parametrize(
    ("recipe", "changes", "image", "train", "val"),
    [
        ("detect", {}, (640, 480), (640, 480), (640, 480)),
        ("detect", {}, (4000, 3000), (960, 720), (640, 480)),
        ("detect", {"crop.aspect": [0.25, 1]}, (4000, 3000), (1920, 1440), (640, 480)),
        ("detect", {"crop.fit": "none"}, (8000, 8000), (8000, 8000), (8000, 8000)),
        ("detect", {"crop.fit": "none"}, (131070, 10), (65535, 5), (65535, 5)),
        ("detect", {"pixels.longest_side": 2000}, (4000, 3000), (2000, 1500), (2000, 1500)),
        ("classify", {}, (4000, 3000), (1056, 792), (341, 256)),
        ("classify", {}, (32, 32), (32, 32), (32, 32)),
    ],
)
def test_an_image_is_stored_at_the_largest_size_that_is_shown(recipe, changes, image, train, val):
    loaded = load_recipe(recipe, changes)
    assert (stored_size(loaded, image, True), stored_size(loaded, image, False)) == (train, val)


def test_a_wide_image_keeps_its_pixels_across_strips(tmp_path):
    values = document()
    values["images"][0] |= {"width": 2100, "height": 30}
    file = write(tmp_path / "src/train.json", values)
    out = build_once(file, tmp_path / "out", recipe="detect", set={"crop.fit": "none"})
    assert psnr(stored(out)["1.png"]["image"], Image.open(tmp_path / "src/1.png")) > 99


@pytest.mark.parametrize("turn", [1, 3, 6])
def test_a_jpeg_that_is_decoded_at_a_reduced_size_stays_in_place(tmp_path, turn):
    exif, photo = Image.Exif(), picture(0, (1001, 755))
    exif[274] = turn
    save(tmp_path / "src/cat/1.jpg", photo, exif=exif, quality=98)
    changes = {"pixels.longest_side": 50}
    out = build_once(tmp_path / "src", tmp_path / "out", "imagefolder", set=changes)
    image = stored(out)["cat/1.jpg"]["image"]
    upright = photo.rotate({1: 0, 3: 180, 6: -90}[turn], expand=True)
    assert psnr(image, upright.resize(image.shape[:0:-1], Image.Resampling.BICUBIC)) > 42


@pytest.mark.parametrize("format", STORES)
def test_label_maps_are_stored_exactly(tmp_path, format):
    src = folders_dataset(tmp_path / "src")
    out = build_once(src, tmp_path / "out", "folders", format=format)
    samples = stored(out)
    assert len(samples) == 6
    for file, sample in samples.items():
        expected = Image.open(src / file.replace("images", "masks"))
        np.testing.assert_array_equal(sample["labels"], expected)


def test_keypoints_have_a_row_for_each_box(tmp_path):
    values = document()
    values["annotations"] = [
        person(id=5, iscrowd=1, keypoints=[], bbox=[0, 0, 10, 10]),
        person(id=6, bbox=[200, 0, 10, 10]),
        person(id=7, keypoints=[], bbox=[1, 2, 3, 4]),
        person(id=8),
    ]
    out = build_once(write(tmp_path / "a/train.json", values), tmp_path / "b", recipe="detect-pose")
    sample = stored(out)["1.png"]
    assert sample["source"]["annotation_ids"] == [7, 8]
    assert sample["boxes"].tolist() == [[1, 2, 4, 6, 0], [40, 20, 80, 80, 0]]
    assert sample["keypoints"][:, 0].tolist() == [[0, 0, 0], [60.5, 20.5, 2]]
    assert sample["ignore_boxes"].tolist() == [[0, 0, 10, 10, 0]]


@pytest.mark.parametrize(
    ("recipe", "changes", "boxes"),
    [
        ("detect", {}, 1),
        ("yolov2", {"crop.shift": 0}, 2),
        ("yolov2", {"crop.shift": 0, "yolo.keep_difficult": False}, 1),
    ],
)
def test_a_difficult_object_is_a_box_or_an_ignored_region(tmp_path, recipe, changes, boxes):
    values = document()
    values["annotations"].append(person(difficult=1))
    out = build_once(write(tmp_path / "a.json", values), tmp_path / "b", recipe=recipe, set=changes)
    sample = stored(out)["1.png"]
    assert (len(sample["boxes"]), len(sample["ignore_boxes"])) == (boxes, 2 - boxes)


def test_an_object_without_a_usable_outline_is_ignored_and_counted(tmp_path):
    values = document()
    outlines = [], [[0, 0, 9, 0, 9, 9]], {"size": [5, 5], "counts": [0, 25]}, [[1, 1, 2, 2, 3, 3]]
    values["annotations"] = [person(id=n, segmentation=each) for n, each in enumerate(outlines)]
    out = build_once(write(tmp_path / "a.json", values), tmp_path / "b", recipe="instances")
    sample, split = stored(out)["1.png"], read_manifest(out).splits["train"]
    assert sample["source"]["annotation_ids"] == [1]
    assert (len(sample["masks"]), len(sample["ignore_boxes"])) == (1, 3)
    assert (split.dropped_annotations, split.counts) == ({"no outline": 1}, {"bad_outlines": 2})


def yolo_dataset(root, row):
    for split in "train", "val":
        save(root / "images" / split / "a.png", picture(0))
        (root / "labels" / split).mkdir(parents=True)
        (root / "labels" / split / "a.txt").write_text(row)
    names = "names: [zebra, unused, ant, background, zebra]"
    (root / "data.yaml").write_text(f"train: images/train\nval: images/val\n{names}")
    return root


def test_yolo_polygons_become_masks_under_the_yamls_own_class_numbers(tmp_path):
    rows = "2 0.1 0.2 0.9 0.2 0.5 0.8 0.2 0.7\n4 0.5 0.5 0.2 0.2\n"
    out = build_once(yolo_dataset(tmp_path / "a", rows), tmp_path / "b", "yolo", recipe="instances")
    classes = [(each["name"], each["source_id"]) for each in manifest(out)["classes"]]
    assert classes == [("zebra", 0), ("unused", 1), ("ant", 2), ("background", 3), ("zebra", 4)]
    sample, polygon = stored(out, "val")["images/val/a.png"], [12, 18, 108, 18, 60, 72, 24, 63]
    np.testing.assert_array_equal(sample["masks"], [coco_pixels([polygon], 120, 90)])
    assert (sample["boxes"][0, 4], sample["ignore_boxes"][0, 4]) == (2, 4)
    truth = sample["annotations"]["annotations"][0]
    np.testing.assert_allclose(truth["segmentation"], [polygon])
    assert truth["area"] == pytest.approx(sample["masks"].sum(), rel=0.01)


def test_boxes_alone_are_refused_as_instances(tmp_path):
    src = yolo_dataset(tmp_path / "a", "0 0.5 0.5 0.2 0.2")
    with pytest.raises(DataError, match="--recipe detect"):
        build_once(src, tmp_path / "b", "yolo", recipe="instances")
