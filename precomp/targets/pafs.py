"""Keypoints are encoded as part affinity fields, with two channels for each limb."""

import math
from collections.abc import Sequence

import numpy as np

from precomp.arrays import Array, Doubles, Floats, Ints
from precomp.errors import UsageError
from precomp.kernels.jit import kernel
from precomp.targets.checks import checked_keypoints, map_shape
from precomp.targets.paf_people import People, decode

__all__ = ["People", "decode", "encode"]

Limb = tuple[int, int]


def encode(
    keypoints: Array,
    limbs: Sequence[Limb] | Array,
    size: tuple[int, int],
    *,
    stride: int,
    half_width: float,
) -> Floats:
    """Render `(people, joints, 3)` keypoints in an image of (width, height).

    Returns `(2 * limbs, height / stride, width / stride)`: x, then y, of each limb's direction.
    """
    people = checked_keypoints(keypoints)
    ends = np.array(limbs, np.int64).reshape(-1, 2)
    if ends.size and not (ends.min() >= 0 and ends.max() < people.shape[1]):
        raise UsageError(f"limbs must be pairs of joints from 0 to {people.shape[1] - 1}.")
    if not 0 < half_width < math.inf:
        raise UsageError(f"half_width must be above 0, not {half_width}.")
    maps = np.zeros((2 * len(ends), *map_shape(size, stride)), np.float32)
    _render(people.astype(np.float64), ends, stride, float(half_width), maps)
    return maps


@kernel
def _render(people: Doubles, limbs: Ints, stride: int, half_width: float, maps: Floats) -> None:
    """A limb covers one run of pixels in each row, so rows are summed by runs, not by pixels."""
    height, width = maps.shape[1] * stride, maps.shape[2] * stride
    drawn = np.empty((len(people), 10), np.float64)
    runs = np.empty((len(people), 3), np.int64)
    for limb in range(len(limbs)):
        count, top, bottom = 0, float(height), 0.0
        for person in range(len(people)):
            a, b = people[person, limbs[limb, 0]], people[person, limbs[limb, 1]]
            dx, dy = b[0] - a[0], b[1] - a[1]
            length = math.hypot(dx, dy)
            if a[2] > 0 and b[2] > 0 and length > 0:
                one = drawn[count]
                one[0], one[1] = dx / length / stride**2, dy / length / stride**2
                # From here on, x and y count pixel centres.
                one[2], one[3] = a[0] - 0.5, a[1] - 0.5
                one[4] = dx / dy if dy else 0.0
                one[5] = half_width * (length / abs(dy)) if dy else math.inf
                one[6] = max(min(a[0], b[0]) - half_width - 0.5, 0.0)
                one[7] = min(max(a[0], b[0]) + half_width - 0.5, width - 1.0)
                one[8] = min(a[1], b[1]) - half_width - 0.5
                one[9] = max(a[1], b[1]) + half_width - 0.5
                top, bottom = min(top, one[8]), max(bottom, one[9] + 1)
                count += 1
        for y in range(int(max(top, 0.0)), int(min(bottom, height))):
            found = 0
            for n in range(count):
                if drawn[n, 8] <= y <= drawn[n, 9]:
                    middle = drawn[n, 2] + (y - drawn[n, 3]) * drawn[n, 4]
                    first = np.ceil(max(middle - drawn[n, 5], drawn[n, 6]))
                    last = np.floor(min(middle + drawn[n, 5], drawn[n, 7]))
                    if first <= last:
                        runs[found, 0], runs[found, 1], runs[found, 2] = first, last + 1, n
                        found += 1
            row, x = y // stride, -1
            while found:  # Over the stretches in which the same people cover every pixel.
                end, covering, ux, uy = width + 1, 0, 0.0, 0.0
                for n in range(found):
                    if runs[n, 0] > x:
                        end = min(end, runs[n, 0])
                    elif runs[n, 1] > x:
                        end = min(end, runs[n, 1])
                        covering += 1
                        ux, uy = ux + drawn[runs[n, 2], 0], uy + drawn[runs[n, 2], 1]
                if end > width:
                    break
                if covering:
                    for column in range(x // stride, (end - 1) // stride + 1):
                        pixels = min(end, (column + 1) * stride) - max(x, column * stride)
                        maps[2 * limb, row, column] += ux * pixels / covering
                        maps[2 * limb + 1, row, column] += uy * pixels / covering
                x = end
