"""COCO-WholeBody's 133 joints."""

import numpy as np

from precomp.skeletons.known import SKELETONS
from tests.building.readings import listed, reading
from tests.datasets import document, person

SIZES = {"foot": 6, "face": 68, "lefthand": 21, "righthand": 21}


def read(folder, changes=(), **options):
    """Each part's joints have their part's size as x, and the flags that the real files have."""
    values = document()
    values["categories"][0] |= {"keypoints": list(SKELETONS["coco"].joints), "skeleton": []}
    parts = {}
    for (part, size), v in zip(SIZES.items(), (2, 1.0, 0.04, 1), strict=True):
        parts |= {f"{part}_kpts": [size, 9, v] * size, f"{part}_valid": True}
    values["annotations"] = [person(1, [17, 9, 1] * 17, **parts | dict(changes))] * 2
    return reading(listed(folder / "val.json", values), **options)


def test_the_parts_follow_the_body_and_only_the_bodys_flags_mean_hidden(tmp_path):
    found = read(tmp_path)
    whole, skeleton = SKELETONS["wholebody"], found.targets.setup.skeleton
    assert (skeleton.joints, skeleton.flip_pairs) == (whole.joints, whole.flip_pairs)
    sizes = [17, *SIZES.values()]
    x, _, v = found.splits["val"].records[0].people[0].T
    np.testing.assert_array_equal(x - 0.5, np.repeat(sizes, sizes))
    assert (v.tolist(), found.unused) == ([1] * 17 + [2] * 116, ())


def test_a_part_that_is_not_valid_or_absent_is_unlabelled(tmp_path):
    found = read(tmp_path, {"lefthand_valid": False, "foot_kpts": None})
    unlabelled = np.flatnonzero(found.splits["val"].records[0].people[0, :, 2] == 0)
    assert unlabelled.tolist() == [*range(17, 23), *range(91, 112)]


def test_a_part_of_the_wrong_length_is_a_bad_annotation(tmp_path):
    split = read(tmp_path, {"face_kpts": [1, 2, 1]}).splits["val"].split
    assert split.bad_annotations[0].reason == "wrong number of keypoints"


def test_the_body_alone_can_be_built(tmp_path):
    found = read(tmp_path, recipe="topdown", set={"skeleton.name": "coco"})
    assert found.splits["val"].records[0].people.shape == (2, 17, 3)
