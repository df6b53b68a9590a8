"""This kernel fills a batch's SimCC bins along one axis."""

import numpy as np

from precomp.arrays import Doubles, Floats
from precomp.kernels import simd
from precomp.kernels.jit import kernel


@kernel
def fill_bins(
    points: Floats, axis: int, bins: float, bounds: Doubles, bell: Floats, out: Floats
) -> None:
    """Fill `(B, K, length)` from the first person of `(B, P, K, 3)` keypoints.

    Each row is a slice of `bell`, which starts with a row of zeros and peaks at its middle.
    """
    joints, length = out.shape[1:]
    for n in range(len(out)):
        for joint in range(joints):
            x, y, v = points[n, 0, joint, 0], points[n, 0, joint, 1], points[n, 0, joint, 2]
            start = 0
            if v > 0 and bounds[0] <= x < bounds[2] and bounds[1] <= y < bounds[3]:
                start = len(bell) // 2 - int(np.rint(((y if axis else x) - 0.5) * bins))
                start = min(max(start, 0), len(bell) - length)
            to = simd.address(out) + 4 * length * (n * joints + joint)
            simd.stream(to, simd.address(bell) + 4 * start, 4 * length)
    simd.fence()
