import numpy as np
import pytest

from precomp import UsageError
from precomp.demo.figures import JOINTS
from precomp.recipes import load_recipe
from precomp.skeletons.layout import joint_layout
from precomp_schemas.manifest import Skeleton


def layout(names, ends=(), **changes):
    return joint_layout(Skeleton(tuple(names), tuple(ends)), load_recipe("openpose", changes))


def test_cocos_joints_become_openposes_with_a_neck():
    people = np.full((2, 17, 3), 2.0)
    people[..., 0] = np.arange(17)
    people[1, 5] = 0
    arranged = layout(JOINTS).arrange(people)
    assert arranged[0, :, 0].tolist() == [
        0,
        5.5,
        6,
        8,
        10,
        5,
        7,
        9,
        12,
        14,
        16,
        11,
        13,
        15,
        2,
        1,
        4,
        3,
    ]
    assert arranged[1, 1].tolist() == [0, 0, 0]


def test_cocos_joints_are_told_by_their_names_not_their_number():
    assert layout(JOINTS[::-1]).origins[0] == (16, 16)
    other = ("tail", *JOINTS[1:])
    assert layout(other).skeleton.joints == other
    assert layout(JOINTS, joints="source").skeleton.joints == JOINTS


def test_a_limb_with_no_mirror_turns_flipping_off():
    made = layout(["head", "left_hand", "right_hand"], [(0, 1)])
    assert made.partners is None
    assert "'head' to 'right_hand'" in made.warnings[0]


def test_names_with_no_side_flip_only_when_the_recipe_says_how():
    assert layout("abc", [(0, 1), (0, 2)]).partners is None
    assert layout("abc", [(0, 1), (0, 2)], flip_pairs="[]").partners == (0, 1, 2)
    assert layout("abc", [(0, 1), (0, 2)], flip_pairs="[[b, c]]").partners == (0, 2, 1)
    assert layout("abc", [(0, 1), (0, 2)], flip_pairs=[[1, 2]]).partners == (0, 2, 1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"flip_pairs": [["head", "tial"]]}, "Did you mean tail"),
        ({"flip_pairs": [[0, 1], [1, 2]]}, "twice"),
        ({"limbs": [[0, 3]]}, "from 0 to 2"),
    ],
)
def test_wrong_joints_in_a_recipe_are_refused(changes, message):
    with pytest.raises(UsageError, match=message):
        layout(["head", "tail", "back"], **changes)
