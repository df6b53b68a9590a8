"""A detector's boxes overlap, so several poses may be of one person. OKS-NMS keeps the best."""

from collections.abc import Sequence

import numpy as np

from precomp.arrays import Array, Doubles
from precomp.errors import UsageError

OKS_NMS = 0.9


def check_threshold(threshold: float) -> None:
    if not 0 <= threshold <= 1:
        raise UsageError(f"oks_nms must be from 0 to 1, where 1 drops no one, not {threshold}.")


def window_area(box: Sequence[float], padding: float, size: tuple[int, int]) -> float:
    """Return the area of an `x, y, width, height`, padded and grown to the aspect of `size`."""
    return (padding * max(box[2] / size[0], box[3] / size[1])) ** 2 * size[0] * size[1]


def oks_nms(
    people: Array, scores: Array, areas: Array, sigmas: Doubles, threshold: float
) -> list[int]:
    """Return which of `(N, joints, 2 or 3)` people are kept, by falling score.

    One is dropped if its OKS with a kept one, over all joints and their mean area, is above
    `threshold`.
    """
    left, kept = np.argsort(-scores, kind="stable"), []
    while len(left):
        best, left = left[0], left[1:]
        kept.append(int(best))
        squares = np.square(people[left, :, :2] - people[best, :, :2]).sum(axis=2)
        spreads = (areas[left, None] + areas[best]) * (2 * sigmas) ** 2
        left = left[np.exp(-squares / spreads).mean(axis=1) <= threshold]
    return kept
