"""This table holds the skeletons of public datasets.

The figures are those of mmpose's dataset configs. AI Challenger's and Halpe's sigmas agree with the
datasets' own evaluation code.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

Pairs = tuple[tuple[int, int], ...]

MASK_SHARE = 0.53
"""This share of its box stands in for a missing area, as in mmpose and Ultralytics."""

# fmt: off
MIRRORED_RUNS = {
    ("face", 68): (  # 300-W, as in WholeBody and Halpe
        (0, 16, 8), (17, 26, 5), (31, 35, 2), (36, 45, 4), (40, 47, 2), (48, 54, 3), (55, 59, 2),
        (60, 64, 2), (65, 67, 1),
    ),
    ("face", 98): (  # WFLW
        (0, 32, 16), (33, 46, 5), (38, 50, 4), (55, 59, 2), (60, 72, 5), (65, 75, 3), (76, 82, 3),
        (83, 87, 2), (88, 92, 2), (93, 95, 1), (96, 97, 1),
    ),
    ("hand", 42): tuple((n, n + 21, 1) for n in range(21)),  # One hand, and then the other
}
"""A part with so many numbered points has these rows of `a, b, count`.

Point `a + n` swaps with point `b - n`, for each `n` below `count`. The rest lie on the midline.
"""
# fmt: on


@dataclass(frozen=True)
class KnownSkeleton:
    """A public dataset's skeleton refers to its joints by their places in the dataset's order."""

    name: str
    sigmas: Mapping[str, float | None]
    """This maps each joint's name, in order, to its OKS sigma, or to None if none is published."""
    limbs: Pairs = ()
    upper: Sequence[int] = ()
    lower: Sequence[int] = ()
    """Half-body augmentation keeps one of these two. Face and hand points are in neither."""
    weighted: Mapping[float, Sequence[int]] = field(default_factory=dict)
    """This maps each loss weight other than 1 to the joints that have it."""
    parts: Mapping[str, range] = field(default_factory=dict)
    """A whole body is also scored by these parts."""
    box_share: float = MASK_SHARE
    """This share of its box stands in for a missing area."""

    @property
    def joints(self) -> tuple[str, ...]:
        return tuple(self.sigmas)

    @property
    def weights(self) -> tuple[float, ...]:
        """Return each joint's weight in the loss."""
        given = {n: weight for weight, joints in self.weighted.items() for n in joints}
        return tuple(given.get(n, 1.0) for n in range(len(self.sigmas)))

    @property
    def flip_pairs(self) -> Pairs:
        """Return the joints that swap in a mirror image, with the lower place first."""
        places = {name: n for n, name in enumerate(self.sigmas)}
        pairs = [
            (n, places[name.replace("left_", "right_")])
            for name, n in places.items()
            if name.startswith("left_")
        ]
        face = [n for name, n in places.items() if name.startswith("face_")]
        pairs += [(face[a], face[b]) for a, b in numbered_pairs("face", len(face))]
        return tuple(sorted((min(pair), max(pair)) for pair in pairs))


def numbered_pairs(part: str, size: int) -> list[tuple[int, int]]:
    """Return the points that swap in a face or in two hands, if the layout is a standard one."""
    runs = MIRRORED_RUNS.get((part, size), ())
    return [(a + n, b - n) for a, b, count in runs for n in range(count)]


def _both(**sigmas: float) -> dict[str, float | None]:
    return {f"{side}_{part}": sigmas[part] for part in sigmas for side in ("left", "right")}


def _side(side: str, **sigmas: float | None) -> dict[str, float | None]:
    return {f"{side}_{part}": sigma for part, sigma in sigmas.items()}


def _face(sigmas: Iterable[float | None]) -> dict[str, float | None]:
    return {f"face_{n}": sigma for n, sigma in enumerate(sigmas)}


def _chains(*chains: Sequence[int]) -> Pairs:
    """Return a limb between each two neighbours of each chain of joints."""
    return tuple(limb for chain in chains for limb in pairwise(chain))


def _fingers(wrist: int, thumb: int) -> Pairs:
    return _chains(*((wrist, *range(n, n + 4)) for n in range(thumb, thumb + 20, 4)))


_FINGERS = "thumb", "forefinger", "middle_finger", "ring_finger", "pinky_finger"
HAND = ("hand_root", *(f"{finger}{n}" for finger in _FINGERS for n in range(1, 5)))

_BODY = _both(shoulder=0.079, elbow=0.072, wrist=0.062, hip=0.107, knee=0.087, ankle=0.089)
_COCO = {"nose": 0.026, **_both(eye=0.025, ear=0.035), **_BODY}

# fmt: off
_COCO_HEAD = _chains((1, 2), (0, 1), (0, 2), (1, 3), (2, 4), (3, 5), (4, 6))
_COCO_LIMBS = _chains(
    (15, 13, 11), (16, 14, 12), (11, 12), (5, 11), (6, 12), (5, 6), (5, 7), (6, 8), (7, 9), (8, 10),
) + _COCO_HEAD
_COCO_WEIGHTS = {1.2: (7, 8, 13, 14), 1.5: (9, 10, 15, 16)}
_HALPE_LIMBS = (
    *_chains((15, 13, 11, 19), (16, 14, 12, 19), (17, 18, 19), (18, 5, 7, 9), (18, 6, 8, 10)),
    *_COCO_HEAD, (15, 20), (15, 22), (15, 24), (16, 21), (16, 23), (16, 25),
)
_HALPE_HALVES = (*range(11), 17, 18), (*range(11, 17), *range(19, 26))

_WHOLEBODY_FACE = (
    0.042, 0.043, 0.044, 0.043, 0.040, 0.035, 0.031, 0.025, 0.020, 0.023, 0.029, 0.032, 0.037,
    0.038, 0.043, 0.041, 0.045, 0.013, 0.012, 0.011, 0.011, 0.012, 0.012, 0.011, 0.011, 0.013,
    0.015, 0.009, 0.007, 0.007, 0.007, 0.012, 0.009, 0.008, 0.016, 0.010, 0.017, 0.011, 0.009,
    0.011, 0.009, 0.007, 0.013, 0.008, 0.011, 0.012, 0.010, 0.034, 0.008, 0.008, 0.009, 0.008,
    0.008, 0.007, 0.010, 0.008, 0.009, 0.009, 0.009, 0.007, 0.007, 0.008, 0.011, 0.008, 0.008,
    0.008, 0.010, 0.008,
)
_WHOLEBODY_HAND = dict(zip(HAND, (
    0.029, 0.022, 0.035, 0.037, 0.047, 0.026, 0.025, 0.024, 0.035, 0.018, 0.024, 0.022, 0.026,
    0.017, 0.021, 0.021, 0.032, 0.020, 0.019, 0.022, 0.031,
), strict=True))

SKELETONS = {each.name: each for each in (
    KnownSkeleton("coco", _COCO, _COCO_LIMBS, range(11), range(11, 17), _COCO_WEIGHTS),
    KnownSkeleton(
        "aic",
        {
            **_side("right", shoulder=0.01388152, elbow=0.01515228, wrist=0.01057665),
            **_side("left", shoulder=0.01417709, elbow=0.01497891, wrist=0.01402144),
            **_side("right", hip=0.03909642, knee=0.03686941, ankle=0.01981803),
            **_side("left", hip=0.03843971, knee=0.03412318, ankle=0.02415081),
            "head_top": 0.01291456, "neck": 0.01236173,
        },
        _chains((2, 1, 0, 13, 3, 4, 5), (8, 7, 6, 9, 10, 11), (12, 13), (0, 6), (3, 9)),
        upper=(*range(6), 12, 13), lower=range(6, 12),
        weighted={1.2: (1, 4, 7, 10), 1.5: (2, 5, 8, 11)}, box_share=1,
    ),
    KnownSkeleton(
        "coco_aic",
        {**_COCO, "head_top": 0.026, "neck": 0.026},
        (*_COCO_LIMBS, (17, 18)),
        upper=(*range(11), 17, 18), lower=range(11, 17),
        weighted={1.2: (7, 8, 13, 14), 1.5: (9, 10, 15, 16, 17)},
    ),
    KnownSkeleton(
        "crowdpose",
        {**_BODY, "head": 0.079, "neck": 0.079},
        _chains(
            (10, 8, 6), (11, 9, 7), (6, 7), (0, 6), (1, 7), (0, 1), (0, 2), (1, 3), (2, 4), (3, 5),
            (12, 13), (1, 13), (0, 13),
        ),
        upper=(*range(6), 12, 13), lower=range(6, 12),
        weighted={0.2: (0, 1, 2, 5, 8, 9, 11, 12), 0.5: (10, 13), 1.3: (3, 6), 1.5: (4, 7)},
    ),
    # MPII is scored by PCKh. These sigmas are mmpose's own.
    KnownSkeleton(
        "mpii",
        {
            **_side("right", ankle=0.089, knee=0.083, hip=0.107),
            **_side("left", hip=0.107, knee=0.083, ankle=0.089),
            "pelvis": 0.026, "thorax": 0.026, "upper_neck": 0.026, "head_top": 0.026,
            **_side("right", wrist=0.062, elbow=0.072, shoulder=0.179),
            **_side("left", shoulder=0.179, elbow=0.072, wrist=0.062),
        },
        _chains((0, 1, 2, 6, 3, 4, 5), (6, 7, 8, 9), (8, 12, 11, 10), (8, 13, 14, 15)),
        upper=range(7, 16), lower=range(7), weighted={1.2: (1, 4, 11, 14), 1.5: (0, 5, 10, 15)},
    ),
    # Leeds Sports Pose has AI Challenger's joints in another order, and must not get its sigmas.
    KnownSkeleton(
        "lsp",
        {
            **_side("right", ankle=None, knee=None, hip=None),
            **_side("left", hip=None, knee=None, ankle=None),
            **_side("right", wrist=None, elbow=None, shoulder=None),
            **_side("left", shoulder=None, elbow=None, wrist=None),
            "neck": None, "head_top": None,
        },
        _chains((13, 12), (12, 8, 7, 6), (12, 9, 10, 11), (12, 2, 1, 0), (12, 3, 4, 5)),
        upper=range(6, 14), lower=range(6),
    ),
    # The files of the three animal datasets give the whole box as the area. mmpose puts AP-10K's
    # right front paw into the lower half, unlike the left one. Here both are in the upper.
    KnownSkeleton(
        "ap10k",
        {
            **_both(eye=0.025), "nose": 0.026, "neck": 0.035, "root_of_tail": 0.035,
            **_side("left", shoulder=0.079, elbow=0.072, front_paw=0.062),
            **_side("right", shoulder=0.079, elbow=0.072, front_paw=0.062),
            **_side("left", hip=0.107, knee=0.087, back_paw=0.089),
            **_side("right", hip=0.107, knee=0.087, back_paw=0.089),
        },
        _chains(
            (0, 1), (0, 2), (1, 2, 3, 4), (3, 5, 6, 7), (3, 8, 9, 10), (4, 11, 12, 13),
            (4, 14, 15, 16),
        ),
        upper=(*range(4), *range(5, 11)), lower=(4, *range(11, 17)),
        weighted=_COCO_WEIGHTS, box_share=1,
    ),
    KnownSkeleton(
        "animalpose",
        {
            **_both(eye=0.025), "left_ear_base": 0.026, "right_ear_base": 0.035, "nose": 0.035,
            "throat": 0.1, "tail_base": 0.1, "withers": 0.1,
            **_both(front_elbow=0.107, back_elbow=0.107, front_knee=0.087, back_knee=0.087),
            **_both(front_paw=0.089, back_paw=0.089),
        },
        _chains(
            (0, 1), (0, 2), (1, 3), (0, 4), (1, 4, 5, 7), (6, 7), (5, 8, 12, 16), (5, 9, 13, 17),
            (6, 10, 14, 18), (6, 11, 15, 19),
        ),
        upper=(*range(6), 7, 8, 9, 12, 13, 16, 17), lower=(6, 10, 11, 14, 15, 18, 19),
        weighted={1.2: range(12, 16), 1.5: range(16, 20)}, box_share=1,
    ),
    KnownSkeleton(
        "atrw",
        {
            "left_ear": 0.0277, "right_ear": 0.0823, "nose": 0.0831,
            **_side("right", shoulder=0.0202, front_paw=0.0716),
            **_side("left", shoulder=0.0263, front_paw=0.0646),
            **_side("right", hip=0.0302, knee=0.0440, back_paw=0.0316),
            **_side("left", hip=0.0333, knee=0.0547, back_paw=0.0263),
            "tail": 0.0683, "center": 0.0539,
        },
        _chains(
            (0, 2), (1, 2, 14), (5, 6), (5, 14), (3, 4), (3, 14), (13, 14), (9, 8, 7, 13),
            (12, 11, 10, 13),
        ),
        upper=range(7), lower=range(7, 15), box_share=1,
    ),
    KnownSkeleton(
        "wholebody",
        {
            **_COCO,
            **_side("left", big_toe=0.068, small_toe=0.066, heel=0.066),
            **_side("right", big_toe=0.092, small_toe=0.094, heel=0.094),
            **_face(_WHOLEBODY_FACE),
            **_side("left", **_WHOLEBODY_HAND), **_side("right", **_WHOLEBODY_HAND),
        },
        (
            *_COCO_LIMBS, (15, 17), (15, 18), (15, 19), (16, 20), (16, 21), (16, 22),
            *_fingers(91, 92), *_fingers(112, 113),
        ),
        upper=range(11), lower=range(11, 23),
        parts={
            "body": range(17), "foot": range(17, 23), "face": range(23, 91),
            "lefthand": range(91, 112), "righthand": range(112, 133),
        },
    ),
    KnownSkeleton(
        "halpe",
        {
            **_COCO, "head": 0.08, "neck": 0.08, "hip": 0.08,
            **_both(big_toe=0.089, small_toe=0.089, heel=0.089),
            **_face([0.015] * 68),
            **_side("left", **dict.fromkeys(HAND, 0.015)),
            **_side("right", **dict.fromkeys(HAND, 0.015)),
        },
        (*_HALPE_LIMBS, *_fingers(9, 95), *_fingers(10, 116)), *_HALPE_HALVES,
    ),
    KnownSkeleton(
        "halpe26",
        {
            **_COCO, "head": 0.026, "neck": 0.026, "hip": 0.066,
            **_both(big_toe=0.079, small_toe=0.079, heel=0.079),
        },
        _HALPE_LIMBS, *_HALPE_HALVES,
        weighted={1.2: (7, 8, 13, 14, 19), 1.5: (9, 10, 15, 16, *range(20, 26))},
    ),
    # The sigmas of a face and of a hand are those of COCO-WholeBody's.
    KnownSkeleton("face68", _face(_WHOLEBODY_FACE)),
    KnownSkeleton("face98", _face([None] * 98)),
    KnownSkeleton(
        "hand21", dict(zip(("wrist", *HAND[1:]), _WHOLEBODY_HAND.values(), strict=True)),
        _fingers(0, 1),
    ),
)}
# fmt: on
