"""Ultralytics' pose labels."""

import json

import numpy as np
import pytest

from precomp import DataError
from precomp.skeletons.known import SKELETONS
from tests.building.readings import reading
from tests.datasets import build, in_source, picture, plain_batch, save

BOX = "0 .5 .5 .5 .8"
THREE = "kpt_shape: [3, 3]\nflip_idx: [0, 2, 1]\n"
ROW = f"{BOX} .5 .2 2 .25 .5 1 0 0 0"
JOINTS = [[60, 18, 2], [30, 45, 1], [0, 0, 0]]


def lay_out(root, config=THREE, rows=ROW):
    save(root / "images/val/a.png", picture(0))
    (root / "labels/val").mkdir(parents=True, exist_ok=True)
    (root / "labels/val/a.txt").write_text(rows)
    (root / "data.yaml").write_text(f"val: images/val\nnames: [cat, dog]\n{config}")
    return root


def read(root, *more, **options):
    found = reading(lay_out(root, *more), source="yolo", **options)
    return found, found.splits["val"].records[0]


@pytest.mark.parametrize(
    ("config", "row", "flags"),
    [
        (THREE, ROW, [2, 1, 0]),
        (THREE, f"{ROW} .9 4", [2, 1, 0]),
        (THREE, f"{BOX} .5 .2 1 .25 .5 1 .7 .7 0", [2, 2, 0]),
        ("kpt_shape: [3, 2]", f"{BOX} .5 .2 .25 .5 0 0", [2, 2, 0]),
        ("kpt_shape: [3, 2]", f"{BOX} .5 .2 .25 .5 -1 -1", [2, 2, 0]),
    ],
)
def test_keypoints_and_boxes_are_scaled_to_their_image(tmp_path, config, row, flags):
    _, record = read(tmp_path, config, row, recipe="topdown")
    np.testing.assert_allclose(record.people, [np.column_stack([np.array(JOINTS)[:, :2], flags])])
    assert record.subjects[0].box == pytest.approx((30, 9, 60, 72))
    assert json.loads(record.annotations)[0]["keypoints"][:2] == pytest.approx([59.5, 17.5])


def test_boxes_and_keypoints_are_aligned_rows_even_where_an_object_has_no_keypoints(tmp_path):
    rows = f"1 .25 .5 .5 1\n{ROW}\n1 .75 .5 .5 1{' 0' * 9}"
    _, record = read(tmp_path, THREE, rows, set={"annotations": ["boxes"]})
    boxes = [[0, 0, 60, 90, 1], [30, 9, 90, 81, 0], [60, 0, 120, 90, 1]]
    np.testing.assert_allclose(record.boxes, boxes)
    np.testing.assert_allclose(record.people, [np.zeros((3, 3)), JOINTS, np.zeros((3, 3))])


def test_a_built_batch_has_the_keypoints(tmp_path):
    out = build(lay_out(tmp_path / "data"), tmp_path / "out", "yolo")
    found = in_source(plain_batch(out, "val"))
    np.testing.assert_allclose(found[0, 0, :2], np.array(JOINTS)[:2, :2], atol=1e-3)


@pytest.mark.parametrize(
    ("config", "partners"),
    [
        ("flip_idx: [0, 2, 1]", (0, 2, 1)),
        ("flip_idx: [0, 1, 2]", (0, 1, 2)),
        ("", None),
        ("flip_idx: [0, 2, 1]\nkpt_names: {0: [nose, port, starboard]}", (0, 2, 1)),
        ("flip_idx: [0, 1, 2]\nkpt_names: {0: [left_ear, nose, right_ear]}", (2, 1, 0)),
    ],
)
def test_flips_follow_flip_idx_unless_it_ignores_named_sides(tmp_path, config, partners):
    found, _ = read(tmp_path, f"kpt_shape: [3, 3]\n{config}")
    assert found.targets.setup.joint_partners == partners


def test_cocos_flip_idx_gives_cocos_joints_and_limbs(tmp_path):
    flips = [0, *(n + (1 if n % 2 else -1) for n in range(1, 17))]
    config = f"kpt_shape: [17, 2]\nflip_idx: {flips}"
    found, _ = read(tmp_path, config, BOX + " .5" * 34, recipe="topdown")
    skeleton, coco = found.targets.setup.skeleton, SKELETONS["coco"]
    assert (skeleton.joints, skeleton.limbs) == (coco.joints, coco.limbs)


@pytest.mark.parametrize(
    ("config", "row", "cause"),
    [
        ("kpt_shape: [3, 4]", ROW, "must give kpt_shape"),
        ("kpt_shape: [3, 2]", ROW, "line 1 has 9 values after its box, and kpt_shape asks for 6"),
        ("kpt_shape: [4, 3]", ROW, "line 1 has 9 values"),
        ("kpt_shape: [3, 3]\nflip_idx: [1, 2, 0]", ROW, "does not pair its 3 joints"),
        ("kpt_shape: [3, 3]\nflip_idx: [1, 3, 2]", ROW, "counted from 0"),
        ("kpt_shape: [3, 3]\nkpt_names: {0: [a, b]}", ROW, "list of 3 names"),
        (THREE, f"{BOX} 60 18 2 30 45 1 0 0 0", "line 1 has keypoints in pixels"),
    ],
)
def test_labels_that_do_not_fit_their_config_are_refused(tmp_path, config, row, cause):
    with pytest.raises(DataError, match=cause):
        read(tmp_path, config, row)
