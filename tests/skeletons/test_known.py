import json

import numpy as np
import pytest

from precomp import UsageError
from precomp.recipes import load_recipe
from precomp.skeletons.joint_names import matching_skeletons
from precomp.skeletons.known import SKELETONS
from precomp.skeletons.layout import joint_layout
from precomp.skeletons.midline import check_midline
from precomp.skeletons.sides import UnclearSides, mirror_partners
from precomp.skeletons.sigmas import oks_constants
from precomp_schemas.manifest import Skeleton

PARTS = ["eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle"]
COCO = ["nose"] + [f"{side}_{part}" for part in PARTS for side in ("left", "right")]
FEET = ["big_toe", "small_toe", "heel"]
FACE = [f"face-{n}" for n in range(68)]
HANDS = [f"{side}hand_{n}" for side in ("left", "right") for n in range(1, 22)]
WHOLEBODY = COCO + [f"{side}_{part}" for side in ("left", "right") for part in FEET] + FACE + HANDS
HALPE26 = (
    COCO
    + ["Head", "Neck", "Hip"]
    + [f"{s}{p}" for p in ("BigToe", "SmallToe", "Heel") for s in "LR"]
)
SHOULDERS = ["left_shoulder", "right_shoulder"]


def labelled(real, file):
    values = json.loads((real / "data" / file).read_bytes())
    names = next(each["keypoints"] for each in values["categories"] if each.get("keypoints"))
    points = [each["keypoints"] for each in values["annotations"]]
    return names, np.array(points, float).reshape(-1, len(names), 3)


def layout(names, people=(), **changes):
    return joint_layout(Skeleton(tuple(names), ()), load_recipe("topdown", changes), people)


@pytest.mark.parametrize(
    ("name", "first", "last", "total"),
    [
        ("aic", 0.01388152, 0.01236173, 0.30056174),
        ("crowdpose", 0.079, 0.079, 1.15),
        ("ap10k", 0.025, 0.089, 1.138),
        ("animalpose", 0.025, 0.089, 1.578),
        ("atrw", 0.0277, 0.0539, 0.7181),
    ],
)
def test_a_real_files_joints_get_their_datasets_sigmas(real, name, first, last, total):
    names, _ = labelled(real, f"{name}/test_{name}.json")
    found = oks_constants(names, "auto")
    assert (found.skeleton.name, found.warning) == (name, None)
    assert (*found.sigmas[[0, -1]], found.sigmas.sum()) == pytest.approx((first, last, total))
    assert oks_constants(names[::-1], "auto").sigmas.tolist() == found.sigmas[::-1].tolist()


@pytest.mark.parametrize("spelling", ["{S}_{P}", "{p}_{s}", "{side}{p}", "{p}{side}", "{S}{P}"])
def test_cocos_sigmas_follow_the_names_in_any_order_and_spelling(spelling):
    names = [
        spelling.format(side=side, s=side[0], S=side[0].upper(), p=part, P=part.title())
        for side in ("right", "left")
        for part in PARTS
    ]
    side = [0.025, 0.035, 0.079, 0.072, 0.062, 0.107, 0.087, 0.089]
    assert oks_constants([*names, "Nose"], "auto").sigmas.tolist() == [*side, *side, 0.026]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (WHOLEBODY, {17: 0.068, 22: 0.094, 23: 0.042, 90: 0.008, 91: 0.029, 132: 0.031}),
        (HALPE26 + FACE + HANDS, {17: 0.08, 25: 0.089, 26: 0.015, 135: 0.015}),
        (HALPE26, {17: 0.026, 19: 0.066, 25: 0.079}),
    ],
)
def test_whole_bodies_are_recognised(names, expected):
    sigmas = oks_constants(names, "auto").sigmas
    assert {n: sigmas[n] for n in expected} == expected


def test_joints_that_several_datasets_share_are_not_scored_silently(real):
    lsp, _ = labelled(real, "lspet_coco/annotations/person_keypoints_val.json")
    assert set(oks_constants(lsp, "auto").sigmas) == {0.067}
    assert "No OKS sigmas are known" in oks_constants(lsp, "auto").warning
    assert "sigmas of aic" in oks_constants(lsp[::-1], "auto").warning
    named = oks_constants(lsp, "crowdpose")
    assert (named.sigmas[:3].tolist(), named.warning) == ([0.089, 0.087, 0.107], None)


def test_a_named_skeleton_serves_unnamed_joints_in_its_own_order():
    names = [f"joint_{n}" for n in range(17)]
    assert oks_constants(names, "coco").sigmas[:4].tolist() == [0.026, 0.025, 0.025, 0.035]
    for wrong, message in (("halpe", "136 joints"), ("cocco", "Did you mean coco")):
        with pytest.raises(UsageError, match=message):
            oks_constants(names, wrong)


@pytest.mark.parametrize(
    ("face", "some", "midline"),
    [
        (
            FACE,
            {0: 16, 21: 22, 39: 42, 41: 46, 56: 58, 65: 67},
            [8, 27, 28, 29, 30, 33, 51, 57, 62, 66],
        ),
        (
            [f"Face {n}" for n in range(1, 99)],
            {0: 32, 37: 42, 41: 47, 64: 68, 67: 73, 96: 97},
            [16, 51, 52, 53, 54, 57, 79, 85, 90, 94],
        ),
        ([f"hand{n}" for n in range(42)], {0: 21, 20: 41}, []),
    ],
)
@pytest.mark.parametrize("body", [SHOULDERS, []])
def test_numbered_points_swap_by_their_standard_layout(face, some, midline, body):
    partners = layout(face + body).partners
    assert {n: partners[n] for n in some} == some
    assert [n for n, partner in enumerate(partners) if n == partner] == midline


def test_a_whole_body_swaps_all_but_its_midline():
    partners = layout(WHOLEBODY).partners
    assert (partners[17], partners[23], partners[91]) == (20, 39, 112)
    assert sum(n == partner for n, partner in enumerate(partners)) == 11


def turned(points):
    """Forty people with these joints, at any angle, seen from the front or from behind."""
    random = np.random.default_rng(0)
    shape = np.array(points) + random.normal(0, 2, (40, len(points), 2))
    shape[::2, :, 0] *= -1
    placed = (shape @ [1, 1j]) * np.exp(1j * random.uniform(0, 7, (40, 1))) + 300 + 300j
    return [np.stack([placed.real, placed.imag, np.ones(placed.shape)], axis=2)]


def test_an_unpaired_joint_on_one_side_turns_flipping_off_until_pairs_are_given():
    names = [*SHOULDERS, "buckle", "watch"]
    people = turned([(50, 0), (-50, 0), (0, 90), (60, 120)])
    off = layout(names, people)
    assert (off.partners, off.skeleton.flip_pairs) == (None, ())
    assert "partner: watch. " in off.warnings[0] and "flip_pairs" in off.warnings[0]
    assert layout(names[:3], [people[0][:, :3]]).partners == (1, 0, 2)
    assert layout(names, people, flip_pairs=[SHOULDERS]).partners == (1, 0, 2, 3)


def test_a_nose_that_the_camera_always_sees_from_one_side_still_flips():
    assert layout([*SHOULDERS, "nose"], turned([(50, 0), (-50, 0), (40, -40)])).partners == (
        1,
        0,
        2,
    )


@pytest.mark.parametrize(
    "file",
    [
        "lspet_coco/annotations/person_keypoints_val.json",
        "coco_tiny/annotations/person_keypoints_train2017.json",
    ],
)
def test_real_keypoints_alone_show_which_joints_have_a_side(real, file):
    names, people = labelled(real, file)
    partners, unnamed = list(mirror_partners(names)), [f"p{n}" for n in range(len(names))]
    check_midline(unnamed, partners, people)
    for part in ("elbow", "knee", "hip"):
        a, b = names.index(f"left_{part}"), names.index(f"right_{part}")
        unpaired = [n if n in (a, b) else partner for n, partner in enumerate(partners)]
        with pytest.raises(UnclearSides, match="one side"):
            check_midline(unnamed, unpaired, people)


@pytest.mark.parametrize(
    "file",
    [
        *(
            f"{n}/test_{n}.json"
            for n in ("aic", "animalpose", "ap10k", "atrw", "crowdpose", "zebra")
        ),
        "coco_annotator_labels_only/Plier keypoint.json",
    ],
)
def test_real_datasets_keep_flipping(real, file):
    names, people = labelled(real, file)
    assert layout(names, [people]).partners == mirror_partners(names)


@pytest.mark.parametrize("known", SKELETONS.values(), ids=SKELETONS)
def test_each_known_skeleton_is_recognised_and_mirrors_onto_itself(known):
    assert matching_skeletons(known.joints) == [known]
    made = layout(known.joints)
    assert made.skeleton.flip_pairs == known.flip_pairs
    for half in (known.upper, known.lower):
        assert {made.partners[n] for n in half} == set(half)
    limbs = set(map(frozenset, known.limbs))
    assert {frozenset(made.partners[n] for n in limb) for limb in limbs} == limbs
