"""The skeletons of public datasets: their joints, OKS sigmas and numbered mirror pairs.

The figures are those of mmpose's dataset configs. AI Challenger's and Halpe's agree with the
datasets' own evaluation code.
"""

from dataclasses import dataclass

MASK_SHARE = 0.53
"""The share of its box that stands in for a missing area, as in mmpose and Ultralytics."""


@dataclass(frozen=True)
class KnownSkeleton:
    name: str
    sigmas: dict[str, float | None]
    """The OKS sigma of each joint, in the dataset's order. It is None if none is published."""
    box_share: float = MASK_SHARE
    """The share of its box that stands in for a missing area."""


def _both(**sigmas: float) -> dict[str, float | None]:
    return {f"{side}_{part}": sigmas[part] for part in sigmas for side in ("left", "right")}


def _side(side: str, **sigmas: float | None) -> dict[str, float | None]:
    return {f"{side}_{part}": sigma for part, sigma in sigmas.items()}


_FINGERS = "thumb", "forefinger", "middle_finger", "ring_finger", "pinky_finger"
HAND = ("hand_root", *(f"{finger}{n}" for finger in _FINGERS for n in range(1, 5)))

_LIMBS = _both(shoulder=0.079, elbow=0.072, wrist=0.062, hip=0.107, knee=0.087, ankle=0.089)
_COCO = {"nose": 0.026, **_both(eye=0.025, ear=0.035), **_LIMBS}

# fmt: off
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

SKELETONS = (
    KnownSkeleton("coco", _COCO),
    KnownSkeleton("aic", {
        **_side("right", shoulder=0.01388152, elbow=0.01515228, wrist=0.01057665),
        **_side("left", shoulder=0.01417709, elbow=0.01497891, wrist=0.01402144),
        **_side("right", hip=0.03909642, knee=0.03686941, ankle=0.01981803),
        **_side("left", hip=0.03843971, knee=0.03412318, ankle=0.02415081),
        "head_top": 0.01291456, "neck": 0.01236173,
    }, box_share=1),
    KnownSkeleton("crowdpose", {**_LIMBS, "head": 0.079, "neck": 0.079}),
    # Leeds Sports Pose has AI Challenger's joints in another order, and must not get its sigmas.
    KnownSkeleton("lsp", {
        **_side("right", ankle=None, knee=None, hip=None),
        **_side("left", hip=None, knee=None, ankle=None),
        **_side("right", wrist=None, elbow=None, shoulder=None),
        **_side("left", shoulder=None, elbow=None, wrist=None),
        "neck": None, "head_top": None,
    }),
    # The files of the three animal datasets give the whole box as the area.
    KnownSkeleton("ap10k", {
        **_both(eye=0.025), "nose": 0.026, "neck": 0.035, "root_of_tail": 0.035,
        **_side("left", shoulder=0.079, elbow=0.072, front_paw=0.062),
        **_side("right", shoulder=0.079, elbow=0.072, front_paw=0.062),
        **_side("left", hip=0.107, knee=0.087, back_paw=0.089),
        **_side("right", hip=0.107, knee=0.087, back_paw=0.089),
    }, box_share=1),
    KnownSkeleton("animalpose", {
        **_both(eye=0.025), "left_ear_base": 0.026, "right_ear_base": 0.035, "nose": 0.035,
        "throat": 0.1, "tail_base": 0.1, "withers": 0.1,
        **_both(front_elbow=0.107, back_elbow=0.107, front_knee=0.087, back_knee=0.087),
        **_both(front_paw=0.089, back_paw=0.089),
    }, box_share=1),
    KnownSkeleton("atrw", {
        "left_ear": 0.0277, "right_ear": 0.0823, "nose": 0.0831,
        **_side("right", shoulder=0.0202, front_paw=0.0716),
        **_side("left", shoulder=0.0263, front_paw=0.0646),
        **_side("right", hip=0.0302, knee=0.0440, back_paw=0.0316),
        **_side("left", hip=0.0333, knee=0.0547, back_paw=0.0263),
        "tail": 0.0683, "center": 0.0539,
    }, box_share=1),
    KnownSkeleton("wholebody", {
        **_COCO,
        **_side("left", big_toe=0.068, small_toe=0.066, heel=0.066),
        **_side("right", big_toe=0.092, small_toe=0.094, heel=0.094),
        **{f"face_{n}": sigma for n, sigma in enumerate(_WHOLEBODY_FACE)},
        **_side("left", **_WHOLEBODY_HAND), **_side("right", **_WHOLEBODY_HAND),
    }),
    KnownSkeleton("halpe", {
        **_COCO, "head": 0.08, "neck": 0.08, "hip": 0.08,
        **_both(big_toe=0.089, small_toe=0.089, heel=0.089),
        **{f"face_{n}": 0.015 for n in range(68)},
        **_side("left", **dict.fromkeys(HAND, 0.015)),
        **_side("right", **dict.fromkeys(HAND, 0.015)),
    }),
    KnownSkeleton("halpe26", {
        **_COCO, "head": 0.026, "neck": 0.026, "hip": 0.066,
        **_both(big_toe=0.079, small_toe=0.079, heel=0.079),
    }),
)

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
"""For a part with so many numbered points, rows of `a, b, count`.

Point `a + n` swaps with point `b - n`, for each `n` below `count`. The rest lie on the midline.
"""
# fmt: on
