"""Keypoints are encoded as Gaussian heatmaps, with a channel for each joint."""

import math

import numpy as np

from precomp.arrays import Array, Floats
from precomp.errors import UsageError, check_choice
from precomp.kernels.jit import kernel
from precomp.targets.checks import checked_keypoints, map_shape
from precomp.targets.heatmap_peaks import decode

__all__ = ["decode", "encode"]


def encode(
    keypoints: Array,
    size: tuple[int, int],
    *,
    stride: int,
    sigma: float,
    cutoff: float = 0.01,
    sampling: str = "area",
    background: bool = False,
) -> Floats:
    """Render `(people, joints, 3)` keypoints in an image of (width, height).

    Returns `(joints + background, height / stride, width / stride)`. `sigma` is in input pixels.
    """
    check_choice("sampling", sampling, ("area", "centre"))
    if not (sigma > 0 and 0 <= cutoff < 1):
        raise UsageError(f"sigma must be above 0 and cutoff in [0, 1), not {sigma} and {cutoff}.")
    people = checked_keypoints(keypoints)
    maps = np.zeros((people.shape[1] + background, *map_shape(size, stride)), np.float32)
    samples = stride if sampling == "area" else 1
    _render(people, samples, stride / samples, float(sigma), max(cutoff, 1e-8), maps)
    return maps


@kernel
def _render(
    people: Floats, samples: int, pitch: float, sigma: float, cutoff: float, maps: Floats
) -> None:
    """Each cell is the mean of `samples` × `samples` points, `pitch` pixels apart.

    It works on one row of cells at a time, so that the points stay in the first-level cache.
    """
    count, joints, _ = people.shape
    rows, columns = maps.shape[1:]
    width, height = columns * samples, rows * samples
    reach = sigma * math.sqrt(-2 * math.log(cutoff)) / pitch
    falloff = -0.5 * (pitch / sigma) ** 2

    # A Gaussian is the product of one along x and one along y.
    longest = int(min(2 * reach + 3, max(width, height)))
    profiles = np.empty((joints, count, 2, longest), np.float32)
    spans = np.zeros((joints, count, 2, 2), np.int64)
    for joint in range(joints):
        for person in range(count):
            if people[person, joint, 2] > 0:
                for axis in range(2):
                    limit = height if axis else width
                    centre = people[person, joint, axis] / pitch - 0.5
                    first = int(min(max(np.ceil(centre - reach), 0.0), limit))
                    end = int(min(max(np.floor(centre + reach) + 1, 0.0), limit))
                    spans[joint, person, axis, 0], spans[joint, person, axis, 1] = first, end
                    for at in range(first, end):
                        value = math.exp(falloff * (at - centre) ** 2)
                        profiles[joint, person, axis, at - first] = value

    strip = np.zeros((samples, width), np.float32)
    strongest = np.zeros((samples, width), np.float32)
    sums = np.empty(width, np.float32)
    floor = np.float32(cutoff)
    for row in range(rows):
        top = row * samples
        row_left, row_right = width, 0
        for joint in range(joints):
            left, right = width, 0
            for person in range(count):
                x0, x1 = spans[joint, person, 0, 0], spans[joint, person, 0, 1]
                y0, y1 = spans[joint, person, 1, 0], spans[joint, person, 1, 1]
                if x0 == x1 or y0 >= top + samples or y1 <= top:
                    continue
                left, right = min(left, x0), max(right, x1)
                for y in range(max(y0, top), min(y1, top + samples)):
                    peak = profiles[joint, person, 1, y - y0]
                    for x in range(x1 - x0):
                        g = peak * profiles[joint, person, 0, x]
                        g = g if g >= floor else np.float32(0)
                        to = np.uint64(x0 + x)  # Unsigned, so that the loop is vectorised.
                        strip[y - top, to] = max(strip[y - top, to], g)
                        strongest[y - top, to] = max(strongest[y - top, to], g)
            _drain(strip, left, right, sums, maps[joint, row])
            row_left, row_right = min(row_left, left), max(row_right, right)
        if len(maps) > joints:
            _drain(strongest, row_left, row_right, sums, maps[joints, row])
            for column in range(columns):
                maps[joints, row, column] = 1 - maps[joints, row, column]


@kernel
def _drain(strip: Floats, left: int, right: int, sums: Floats, cells: Floats) -> None:
    """Average the points from `left` to `right` into their cells, and clear them."""
    if left >= right:
        return
    samples = len(strip)
    first, end = left // samples, (right + samples - 1) // samples
    start, length = first * samples, (end - first) * samples
    sums[:length] = 0
    for y in range(samples):
        for x in range(length):
            at = np.uint64(start + x)
            sums[x] += strip[y, at]
            strip[y, at] = 0
    for cell in range(end - first):
        total = np.float32(0)
        for x in range(samples):
            total += sums[cell * samples + x]
        cells[first + cell] = total / (samples * samples)
