"""Measures of people's shapes that give away swapped sides and wrong skeletons."""

from contextlib import suppress
from typing import Any

import numpy as np

from precomp.arrays import Array, Doubles, Flags
from precomp.skeletons.sides import UnclearSides, joint_key, mirror_partners
from precomp_schemas.manifest import Skeleton
from precomp_schemas.statistics import LENGTH_UNIT

# Left, right, and what lies below them. Four-legged animals are often seen from above, so only
# those with wrists and ankles are judged by their trunks.
_FACE = "leye", "reye", "nose", "nose"
_TRUNK = "lshoulder", "rshoulder", "lhip", "rhip"
_HUMAN = "lwrist", "lankle"


def pose_sums(people: Doubles, skeleton: Skeleton) -> dict[str, Any]:
    """Fields of Statistics, from `(people, joints, 3)`."""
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
