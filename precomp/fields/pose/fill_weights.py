"""This kernel fills a batch's loss weights."""

from precomp.arrays import Doubles, Flags, Floats
from precomp.kernels.jit import kernel


@kernel
def weigh_joints(
    points: Floats, bounds: Doubles, occluded: float, factors: Doubles, valid: Flags, out: Floats
) -> None:
    """Fill `(B, K)` from the first person of `(B, P, K, 3)` keypoints."""
    for n in range(len(out)):
        for joint in range(out.shape[1]):
            x, y, v = points[n, 0, joint, 0], points[n, 0, joint, 1], points[n, 0, joint, 2]
            inside = bounds[0] <= x < bounds[2] and bounds[1] <= y < bounds[3]
            weight = factors[joint] * (1.0 if v >= 2 else occluded)
            out[n, joint] = weight if valid[n] and v > 0 and inside else 0.0
