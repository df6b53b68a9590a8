import json
import re
import shlex

import numpy as np
import pytest

from precomp.demo.figures import JOINTS, LIMBS
from precomp.store.manifest import read_manifest
from precomp.summary.warnings import all_warnings, data_warnings
from tests.datasets import blocks, build, picture, save
from tests.labelled import built, coco, people, things


def only(manifest, pattern):
    (warning,) = all_warnings(manifest)
    assert re.search(pattern, warning.text), warning


def swapped(*lefts):
    order = np.arange(17)
    for left in lefts:
        order[[left, left + 1]] = left + 1, left
    return lambda points: points[order]


def masks(root, spoil=lambda colours: colours, dim=1):
    table = np.array([(0, 0, 90), (200, 0, 0), (0, 200, 0)], np.uint8)
    for part, split in enumerate(("train", "val")):
        for n in range(3):
            save(root / split / "images" / f"{n}.png", np.array(picture(10 * part + n)) // dim)
            save(root / split / "masks" / f"{n}.png", spoil(table[blocks(n, 3)]))
    (root / "classes.csv").write_text("name,r,g,b\nsky,0,0,90\ncar,200,0,0\ntree,0,200,0\n")
    return root


@pytest.mark.parametrize(
    ("make", "source", "recipe"),
    [
        (people, "coco", "openpose"),
        (people, "coco", "topdown"),
        (things, "coco", "yolov2"),
        (masks, "folders", "segmentation"),
    ],
)
def test_clean_data_gets_no_warning(tmp_path, capsys, make, source, recipe):
    assert all_warnings(built(make(tmp_path / "src"), source, recipe=recipe)) == []
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("source", "name", "recipe"),
    [
        ("coco", "coco_tiny", "topdown"),
        ("coco", "lspet_coco", "topdown"),
        ("coco", "cvat_coco", "yolov2"),
        ("mpii", "mpii", "hourglass"),
        ("aic", "aic", "topdown"),
    ],
)
def test_sound_public_data_gets_no_warning(real, tmp_path, source, name, recipe):
    size = {} if recipe == "yolov2" else {"size": "64x64"}
    root = build(real / "data" / name, tmp_path, source, recipe=recipe, limit=60, set=size)
    assert data_warnings(read_manifest(root)) == []


@pytest.mark.parametrize(
    ("spoil", "pattern"),
    [
        (
            swapped(*range(1, 17, 2)),
            r"In train, left and right look swapped: .* (\d+) of \1 people",
        ),
        (swapped(9), "limb from right_elbow to right_wrist crosses .* left_elbow to left_wrist"),
        (
            lambda p: p * (np.arange(17) != 3)[:, None],
            "1 of 18 joints never appears: left_ear. Add labels",
        ),
        (lambda p: p + np.array([45, 0, 0]), r"joints lie outside their images.* So too in val\.$"),
        (lambda p: p / (120, 90, 1), r"(\d+) of \1 people are smaller than a cell of 8 px"),
    ],
)
def test_a_fault_in_keypoints_gets_its_own_warning(tmp_path, capsys, spoil, pattern):
    only(built(people(tmp_path / "src", spoil)), pattern)
    assert re.search(pattern, capsys.readouterr().err.strip())


@pytest.mark.parametrize(
    ("old", "new", "pattern"),
    [("left", "right", "left and right look swapped"), ("left_knee", "right_knee", "crosses")],
)
def test_names_swapped_in_a_public_dataset_are_found(real, tmp_path, old, new, pattern):
    data = real / "data" / "coco_tiny"
    text = next(data.rglob("person_keypoints_train2017.json")).read_text()
    file = tmp_path / "labels.json"
    file.write_text(text.replace(old, "\0").replace(new, old).replace("\0", new))
    only(built(file, images=next(data.rglob("train2017")), changes={"size": "256x256"}), pattern)


def test_swapped_sides_show_without_a_face(tmp_path):
    joints = ("head", "a", "b", "c", "d", *JOINTS[5:])
    src = people(tmp_path / "src", swapped(*range(5, 17, 2)), joints, LIMBS[:10])
    only(built(src, changes={"flip": False}), "left and right look swapped")


def test_names_in_another_order_than_the_keypoints_make_a_wrong_skeleton(tmp_path):
    # MPII's order, from the right ankle up, under COCO's names.
    order = [16, 14, 12, 11, 13, 15, 3, 4, 0, 1, 10, 8, 6, 5, 7, 9, 2]
    warnings = all_warnings(built(people(tmp_path / "src", lambda points: points[order])))
    assert any(code == "limbs" and "limbs=" in text for code, text in warnings)


@pytest.mark.parametrize(
    ("changes", "pattern"),
    [
        ({"heatmaps.sigma": 2}, r"--set heatmaps\.sigma=16"),
        ({"flip_pairs": []}, "A flip does not swap 'right_shoulder' with 'left_shoulder'"),
    ],
)
def test_a_doubtful_recipe_gets_a_warning(tmp_path, changes, pattern):
    only(built(people(tmp_path / "src"), changes=changes), pattern)


def test_flipping_that_had_to_be_turned_off_gets_a_warning(tmp_path):
    src = people(tmp_path / "src", joints=[f"joint {n}" for n in range(17)])
    only(built(src), "Flipping is off: .* --set 'flip_pairs=")


@pytest.mark.parametrize(
    ("spoil", "pattern"),
    [
        (
            lambda b, split: np.maximum(b, (0, 0, 0, 0, 2 * (split == "train"))),
            "1 of 3 classes never appears: cup. Other splits have 1",
        ),
        (lambda b, _: b + np.pad(b[:, :2], ((0, 0), (2, 1))), "boxes reach outside .* corners"),
        (lambda b, _: np.vstack([b, b + np.array([500, 0, 0, 0, 0])]), "boxes reach outside"),
        (lambda b, _: b / (1, 1, 4, 4, 1), "boxes are smaller than a cell of 16 px"),
        (lambda b, _: np.vstack([b, b]), "missing from the grid.* repeated labels"),
        (lambda b, split: b[: 9 * (split == "train")], "In val, no image has a label"),
    ],
)
def test_a_fault_in_boxes_gets_its_own_warning(tmp_path, spoil, pattern):
    only(built(things(tmp_path / "src", spoil), recipe="yolov2"), pattern)


def test_many_images_without_a_box_get_a_warning(tmp_path):
    labels = iter([[{"bbox": [9, 9, 50, 50]}]] * 5 + [[]] * 7)
    src = coco(tmp_path / "src", [{"id": 1, "name": "a"}], lambda *_: next(labels), [("train", 12)])
    only(built(src, recipe="yolov2"), "In train, 7 of 12 images have no box")


def test_boxes_that_disagree_with_their_polygons_are_still_told_after_the_build(tmp_path):
    def annotate(random, split):
        return [{"bbox": [30, 20, 70, 60], "segmentation": [[30, 20, 70, 20, 70, 60, 30, 60]]}]

    src = coco(tmp_path / "src", [{"id": 1, "name": "cup"}], annotate, [("train", 3)])
    manifest = built(src, recipe="yolov2")
    only(manifest, "3 of 3 boxes .* do not fit their outlines")
    assert str(tmp_path) not in json.dumps(manifest.warnings)


def test_a_limit_is_named_as_the_likely_cause_of_a_missing_class(tmp_path):
    src = things(tmp_path / "src", names=("a", "b", "c", "d", "_background_"))
    only(built(src, recipe="yolov2", limit=11), "1 of 5 classes never appears: d. Build without")


def test_many_unknown_colours_get_a_warning(tmp_path):
    def stained(colours):
        colours[:2] = 255, 255, 0
        return colours

    only(built(masks(tmp_path / "src", stained), "folders"), r"2\.2% of the label pixels have unk")


def test_a_class_with_no_pixel_gets_a_warning(tmp_path):
    src = masks(tmp_path / "src", lambda c: np.where(c[..., 1:2], np.uint8([0, 0, 90]), c))
    only(built(src, "folders"), "never appears: tree")


@pytest.mark.parametrize("name", ["pieces", 'it\'s "$(猫)"'])
def test_the_fix_for_a_missing_class_can_be_pasted(tmp_path, name):
    src = things(tmp_path / "src", names=("a", "b", "c", name))
    (warning,) = all_warnings(built(src, recipe="yolov2"))
    fix = shlex.split(warning.text.partition("--set ")[2].removesuffix("."))
    root = build(src, tmp_path / "fixed", recipe="yolov2", set=[*fix, "size=256x256"])
    assert all_warnings(read_manifest(root)) == []


def test_nearly_black_images_get_a_warning(tmp_path):
    only(built(masks(tmp_path / "src", dim=16), "folders"), "nearly black")
