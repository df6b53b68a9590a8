"""People's shapes are measured, and give away swapped sides and wrong skeletons."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from precomp.annotations.statistics import FEW, DataWarning, Totals, over
from precomp.arrays import Array, Doubles, Flags
from precomp.skeletons.pairs import example, swapped_pairs
from precomp.skeletons.sides import UnclearSides, joint_key, mirror_partners
from precomp.text.formatting import some_names
from precomp_schemas.manifest import Skeleton
from precomp_schemas.statistics import LENGTH_UNIT

# Left, right, and what lies below them. Four-legged animals are often seen from above, so only
# those with wrists and ankles are judged by their trunks.
_FACE = "leye", "reye", "nose", "nose"
_TRUNK = "lshoulder", "rshoulder", "lhip", "rhip"
_HUMAN = "lwrist", "lankle"


def pose_sums(people: Doubles, skeleton: Skeleton) -> dict[str, Any]:
    """Return fields of `Statistics`, from `(people, joints, 3)`."""
    points, seen = people[..., 0] + 1j * people[..., 1], people[..., 2] > 0
    sums = {"joints": seen.sum(axis=0)} | _facing(points, seen, skeleton)
    if skeleton.limbs:
        sums |= _lengths(points, seen, skeleton) | _crossings(points, seen, skeleton)
    return sums


def _lengths(points: Array, seen: Flags, skeleton: Skeleton) -> dict[str, Any]:
    count = seen.sum(axis=1, keepdims=True)
    middle = points.sum(axis=1, keepdims=True, where=seen) / np.maximum(count, 1)
    squares = np.sum(abs(points - middle) ** 2, axis=1, keepdims=True, where=seen)
    spread = np.sqrt(2 * squares / np.maximum(count - 1, 1))  # Over all pairs of joints.
    a, b = np.transpose(skeleton.limbs)
    counted = seen[:, a] & seen[:, b] & (2 * count > seen.shape[1]) & (spread > 0)
    lengths = abs(points[:, a] - points[:, b]) * LENGTH_UNIT / np.where(spread > 0, spread, 1)
    return {
        "limbs": counted.sum(axis=0),
        "limb_lengths": np.rint(lengths).astype(np.int64).sum(axis=0, where=counted),
    }


def _crossings(points: Array, seen: Flags, skeleton: Skeleton) -> dict[str, Any]:
    partners = np.arange(len(skeleton.joints))
    with suppress(UnclearSides):  # Names have sides even where flipping is off.
        partners = np.array(mirror_partners(skeleton.joints))
    for left, right in skeleton.flip_pairs:
        partners[[left, right]] = right, left
    a, b = np.transpose(skeleton.limbs)
    c, d = partners[a], partners[b]
    counted = seen[:, a] & seen[:, b] & seen[:, c] & seen[:, d] & (c != a) & (d != b) & (c != b)
    given = abs(points[:, a] - points[:, b]) + abs(points[:, c] - points[:, d])
    traded = abs(points[:, a] - points[:, d]) + abs(points[:, c] - points[:, b])
    return {"limb_pairs": counted.sum(axis=0), "crossed": (counted & (traded < given)).sum(axis=0)}


def _facing(points: Array, seen: Flags, skeleton: Skeleton) -> dict[str, Any]:
    numbers = {joint_key(name): n for n, name in enumerate(skeleton.joints)}
    for names, needed in ((_FACE, ()), (_TRUNK, _HUMAN)):
        if numbers.keys() >= {*names, *needed}:
            joints = [numbers[name] for name in names]
            left, right, *below = points[:, joints][seen[:, joints].all(axis=1)].T
            # Seen from the front, and whichever way up, down is a clockwise turn from leftward.
            turn = ((sum(below) - left - right) * (left - right).conj()).imag
            return {"fronts": (turn > 0).sum(), "backs": (turn < 0).sum()}
    return {}


def unswapped_joints(skeleton: Skeleton) -> Iterator[DataWarning]:
    given = set(map(frozenset, skeleton.flip_pairs))
    with suppress(UnclearSides):
        named = swapped_pairs(mirror_partners(skeleton.joints))
        for a, b in [pair for pair in named if frozenset(pair) not in given][:1]:
            yield DataWarning(
                "unswapped",
                f"A flip does not swap {skeleton.joints[a]!r} with {skeleton.joints[b]!r}, so "
                "mirrored samples have their sides wrong. Add them to flip_pairs, or build "
                "with --set flip_pairs=auto.",
            )


def swapped_sides(skeleton: Skeleton, totals: Totals) -> Iterator[DataWarning]:
    names, count = skeleton.joints, len(skeleton.limbs)
    backs, people = totals.count("backs"), totals.count("backs") + totals.count("fronts")
    if _mostly(backs, people, 0.6):
        yield DataWarning(
            "backs",
            f"left and right look swapped: by their labels, {backs:,} of {people:,} people are "
            "seen from behind. Left is the person's own, and not the viewer's. If the preview "
            "shows it the other way, swap the sides in the joints' names.",
        )
    counts = (totals.counts(field, count) for field in ("crossed", "limb_pairs"))
    rows = zip(skeleton.limbs, *counts, strict=True)
    crossed = [
        (f"{names[a]} to {names[b]}", n, of) for (a, b), n, of in rows if _mostly(n, of, 0.75)
    ]
    for limb, times, pairs in crossed[:1]:
        others = f" So do {some_names([each[0] for each in crossed[1:]], 3)}." * (len(crossed) > 1)
        yield DataWarning(
            "crossed",
            f"the limb from {limb} crosses to the other side in {times:,} of {pairs:,} people."
            f"{others} Left and right look swapped at one end: check the order of the joints' "
            "names, and the skeleton.",
        )


def wrong_limbs(skeleton: Skeleton, totals: Totals) -> Iterator[DataWarning]:
    names, limbs = skeleton.joints, skeleton.limbs
    counts, sums = (totals.counts(field, len(limbs)) for field in ("limbs", "limb_lengths"))
    lengths = sums / counts.clip(1) / LENGTH_UNIT
    # Among a few joints, or with many limbs, a right skeleton is as long as any other.
    telling = 8 <= len(names) >= len(limbs) / 2 and counts.max(initial=0) >= FEW
    if telling and sums.sum() / counts.sum() > 0.7 * LENGTH_UNIT:
        a, b = limbs[lengths.argmax()]
        yield DataWarning(
            "limbs",
            "the skeleton looks wrong: its limbs are about as long as lines between random "
            f"joints, and the longest is from {names[a]} to {names[b]}. Check that the joints' "
            "names are in the order of the keypoints, or give the limbs, as in "
            f"{example('limbs', names[0], names[1])}.",
        )


def _mostly(part: int, whole: int, share: float) -> bool:
    """Say whether `part` is over the share, and three standard deviations above half."""
    return over(part, whole, share) and part - whole / 2 >= 1.5 * math.sqrt(whole)
