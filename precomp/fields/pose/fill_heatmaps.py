"""This kernel fills a batch's heatmaps with one Gaussian for each joint."""

import math

import numpy as np

from precomp.arrays import Doubles, Floats
from precomp.kernels import simd
from precomp.kernels.jit import kernel


@kernel
def fill_heatmaps(
    points: Floats,
    origin: float,
    pitch: Doubles,
    rounded: bool,
    sigma: float,
    reach: float,
    cutoff: float,
    channels_last: bool,
    out: Floats,
) -> None:
    """Fill `(B, K, rows, columns)` from the first person of `(B, P, K, 3)` keypoints.

    Cell `i` lies at the pixel `origin + i * pitch`. `sigma` and `reach` are in cells. Each map is
    put together in cache, or with `channels_last` a sample's maps are, and then written once.
    """
    joints = points.shape[2]
    rows, columns = out.shape[1:3] if channels_last else out.shape[2:4]
    group = joints if channels_last else 1
    size, falloff, floor = rows * columns * group, -0.5 / sigma**2, np.float32(cutoff)
    plane = np.zeros(size, np.float32)
    profiles = np.empty((2, max(rows, columns)), np.float32)
    spans = np.empty((group, 2, 2), np.int64)
    for each in range(len(out) * joints):
        n, joint = divmod(each, joints)
        lane = joint % group
        for axis in range(2):
            centre = (points[n, 0, joint, axis] - origin) / pitch[axis]
            centre = np.trunc(centre + 0.5) if rounded else centre
            first = end = 0
            if points[n, 0, joint, 2] > 0 and abs(centre) < 1e9:
                limit = rows if axis else columns
                first = min(max(int(np.ceil(centre - reach)), 0), limit)
                end = min(max(int(np.floor(centre + reach)) + 1, 0), limit)
            spans[lane, axis, 0], spans[lane, axis, 1] = first, end
            for at in range(first, end):
                profiles[axis, at] = math.exp(np.float32(falloff * (at - centre) ** 2))
        left, right = spans[lane, 0, 0], spans[lane, 0, 1]
        for y in range(spans[lane, 1, 0], spans[lane, 1, 1]):
            peak, start = profiles[1, y], y * columns * group + lane
            for x in range(left, right):
                value = peak * profiles[0, np.uint64(x)]
                plane[np.uint64(start + x * group)] = value if value >= floor else np.float32(0)
        if lane == group - 1:
            to = simd.address(out) + 4 * size * (each // group)
            simd.stream(to, simd.address(plane), 4 * size)
            for drawn in range(group):
                for y in range(spans[drawn, 1, 0], spans[drawn, 1, 1]):
                    for x in range(spans[drawn, 0, 0], spans[drawn, 0, 1]):
                        plane[np.uint64((y * columns + x) * group + drawn)] = 0
    simd.fence()
