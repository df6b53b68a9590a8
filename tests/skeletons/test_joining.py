"""Sources with different skeletons, and the recipe's own skeleton."""

import json

import numpy as np
import pytest

from precomp import DataError, UsageError
from precomp.recipes import load_recipe
from precomp.skeletons.known import SKELETONS
from precomp.skeletons.layout import OPENPOSE
from precomp.skeletons.roles import joint_roles
from precomp.skeletons.sigmas import oks_constants
from tests.building.readings import listed, reading
from tests.datasets import document

COCO = SKELETONS["coco"].joints
AIC = [name.replace("_", " ").title() for name in SKELETONS["aic"].joints]


def source(file, joints, limbs=()):
    """One person, whose joint n has the x 10 + n."""
    values = document()
    values["categories"][0] |= {"keypoints": list(joints), "skeleton": list(limbs)}
    points = [value for n in range(len(joints)) for value in (10 + n, 20, 2)]
    values["annotations"][0]["keypoints"] = points
    return listed(file, values)


def read(*src, **changes):
    """Return the reading, and for each person the source's number of each joint, or -1."""
    found = reading(*src, recipe="topdown", set=changes)
    records = found.splits["val"].records
    people = np.concatenate([record.people for record in records])
    scored = [a["keypoints"] for record in records for a in json.loads(record.annotations)]
    np.testing.assert_array_equal(np.reshape(scored, people.shape), np.floor(people))
    return found, np.where(people[..., 2] > 0, people[..., 0] - 10.5, -1).tolist()


def test_coco_and_ai_challenger_join_by_name(tmp_path):
    coco = source(tmp_path / "a/val.json", COCO, [[6, 7]])
    aic = source(tmp_path / "b/val.json", AIC, [[1, 2], [13, 14]])
    found, (first, second) = read(coco, aic)
    skeleton = found.targets.setup.skeleton
    assert skeleton.joints == (*COCO, "Head Top", "Neck")
    assert first == [*range(17), -1, -1]
    assert second == [-1] * 5 + [3, 0, 4, 1, 5, 2, 9, 6, 10, 7, 11, 8, 12, 13]
    assert (skeleton.limbs, skeleton.flip_pairs) == (
        ((5, 6), (17, 18)),
        SKELETONS["coco"].flip_pairs,
    )
    assert oks_constants(skeleton.joints, "auto").skeleton.name == "coco_aic"
    assert sum("lacks the joints" in warning for warning in found.warnings) == 2


def test_a_known_skeleton_picks_joints_by_name_and_names_numbered_ones(tmp_path):
    aic = source(tmp_path / "a/val.json", AIC)
    numbered = source(tmp_path / "b/val.json", [f"joint_{n}" for n in range(17)])
    with pytest.raises(DataError, match=r"skeleton\.name"):
        read(aic, numbered)
    found, (first, second) = read(aic, numbered, **{"skeleton.name": "coco"})
    assert (first[4:7], second) == ([-1, 3, 0], list(range(17)))
    assert found.targets.setup.skeleton.limbs == SKELETONS["coco"].limbs
    assert found.unused == ("the joints Head Top, Neck of val.json",)


def test_an_own_skeleton_renames_picks_and_orders(tmp_path):
    file = source(tmp_path / "val.json", ["snout", "tail", "paw"])
    changes = {"skeleton.rename.snout": "nose", "skeleton.joints": ["paw", "nose"]}
    assert read(file, **changes)[1] == [[2, 0]]


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("name", "cocco", "Did you mean coco"),
        ("name", "hand21", "none of the 21"),
        ("joints", ["snout", "tial"], "no source has the joint 'tial'. Did you mean tail"),
        ("joints", ["tail", "tail"], "twice"),
        ("rename.snot", "nose", "Did you mean snout"),
        ("upper", "snot", "Did you mean snout"),
        ("weights.tial", 2, "Did you mean tail"),
        ("weights.tail", -1, "nearest allowed value is 0"),
    ],
)
def test_a_wrong_skeleton_setting_is_refused(tmp_path, key, value, message):
    with pytest.raises(UsageError, match=message):
        read(source(tmp_path / "val.json", ["snout", "tail"]), **{f"skeleton.{key}": value})


def test_the_splits_of_one_source_must_have_the_same_joints(tmp_path):
    source(tmp_path / "train.json", ["nose", "tail"])
    source(tmp_path / "val.json", ["nose", "tial"])
    with pytest.raises(DataError, match="Only the second has: tial"):
        read(tmp_path)


def roles(joints, **changes):
    changes = {f"skeleton.{key}": value for key, value in changes.items()}
    return joint_roles(joints, load_recipe("topdown", changes).skeleton)


def test_halves_and_weights_follow_the_names_in_any_order():
    found = roles(COCO[::-1])
    assert (found.lower, found.weights[:4]) == (tuple(range(6)), (1.5, 1.5, 1.2, 1.2))
    assert roles(OPENPOSE.joints).lower == tuple(range(8, 14))
    assert 1 in roles(OPENPOSE.joints).upper
    assert roles(SKELETONS["wholebody"].joints).parts["foot"] == tuple(range(17, 23))


def test_own_joints_have_only_the_roles_that_the_recipe_gives():
    joints = "nose", "neck", "left_paw"
    assert (roles(joints).upper, roles(joints).weights) == ((), (1, 1, 1))
    found = roles(joints, lower="left_paw", weights={"neck": 0.5})
    assert (found.upper, found.lower, found.weights) == ((0, 1), (2,), (1, 0.5, 1))
