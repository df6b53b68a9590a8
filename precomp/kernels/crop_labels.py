"""These kernels crop and flip labels straight into a batch. `crops` is as in `Picks`."""

import numba
import numpy as np

from precomp.arrays import Bytes, Doubles, Flags, Floats, Ints
from precomp.kernels import simd
from precomp.kernels.jit import kernel


@kernel
def move_points(
    addresses: Ints, sizes: Ints, crops: Ints, width: int, partners: Ints, out: Floats
) -> None:
    """Fill `(B, P, K, 3)`, with zeros for unlabelled points."""
    zeros = numba.carray(simd.pointer(simd.address(out)), out.size, np.float32)
    for at in range(len(zeros)):  # A slice takes far longer to compile.
        zeros[at] = 0
    joints = out.shape[2]
    for n in range(len(out)):
        shape = sizes[n] // (12 * joints), joints, 3
        points = numba.carray(simd.pointer(addresses[n]), shape, np.float32)
        for row in range(len(points)):
            for joint in range(joints):
                if points[row, joint, 2] > 0:
                    x, to = points[row, joint, 0] - crops[n, 0], joint
                    if crops[n, 2]:
                        x, to = width - x, partners[joint]
                    out[n, row, to, 0] = x
                    out[n, row, to, 1] = points[row, joint, 1] - crops[n, 1]
                    out[n, row, to, 2] = points[row, joint, 2]


@kernel
def zoom_points(
    addresses: Ints, sizes: Ints, crops: Ints, maps: Doubles, partners: Ints, out: Floats
) -> None:
    """Fill `(B, P, K, 3)` through scaled windows. `maps` is as in `Tiles`, and has the mirror."""
    zeros = numba.carray(simd.pointer(simd.address(out)), out.size, np.float32)
    for at in range(len(zeros)):
        zeros[at] = 0
    joints = out.shape[2]
    for n in range(len(out)):
        shape = sizes[n] // (12 * joints), joints, 3
        points = numba.carray(simd.pointer(addresses[n]), shape, np.float32)
        for row in range(len(points)):
            for joint in range(joints):
                if points[row, joint, 2] > 0:
                    to = partners[joint] if crops[n, 2] else joint
                    for axis in range(2):
                        step, origin = maps[n, 0, axis, 0], maps[n, 0, axis, 1]
                        out[n, row, to, axis] = (points[row, joint, axis] - origin) / step
                    out[n, row, to, 2] = points[row, joint, 2]


@kernel
def clip_boxes(
    addresses: Ints,
    sizes: Ints,
    crops: Ints,
    size: tuple[int, int],
    min_area: float,
    keep_rows: bool,
    partners: Ints,
    out: Floats,
) -> int:
    """Fill `(B, N, 5)`, kept boxes first. Return a sample with an unknown class, or else -1."""
    out[:] = 0
    out[:, :, 4] = -1
    for n in range(len(out)):
        boxes = numba.carray(simd.pointer(addresses[n]), (sizes[n] // 20, 5), np.float32)
        kept = 0
        for box in boxes:
            if not 0 <= box[4] < len(partners):
                return n
            x1, x2 = max(box[0] - crops[n, 0], 0), min(box[2] - crops[n, 0], size[0])
            y1, y2 = max(box[1] - crops[n, 1], 0), min(box[3] - crops[n, 1], size[1])
            area = (np.float64(box[2]) - box[0]) * (np.float64(box[3]) - box[1])
            if x1 < x2 and y1 < y2 and (x2 - x1) * (y2 - y1) >= min_area * area:
                category = np.int64(box[4])
                if crops[n, 2]:
                    x1, x2, category = size[0] - x2, size[0] - x1, partners[category]
                to = out[n, kept]
                to[0], to[1], to[2], to[3], to[4] = x1, y1, x2, y2, category
                kept += 1
            elif keep_rows:
                kept += 1
    return -1


@kernel
def swap_classes(ids: Bytes, crops: Ints, table: Bytes) -> None:
    """In `(B, pixels)`, put each id of a flipped sample through a table of 256."""
    for n in range(len(ids)):
        if crops[n, 2]:
            for at in range(ids.shape[1]):
                ids[n, at] = table[ids[n, at]]


@kernel
def chain_matrices(
    addresses: Ints, crops: Ints, axis: int, length: int, out: Floats, flipped: Flags
) -> None:
    """Fill `(B, 2, 3)` with each affine from the output, through the canvas, to the source.

    A flip reverses the output's `axis`, 0 for x or 1 for y, which is `length` long.
    """
    for n in range(len(out)):
        flipped[n] = crops[n, 2]
        stored = numba.carray(simd.pointer(addresses[n]), (2, 3), np.float64)
        for row in range(2):
            shift = stored[row, 2] + stored[row, 0] * crops[n, 0] + stored[row, 1] * crops[n, 1]
            out[n, row, 0], out[n, row, 1] = stored[row, 0], stored[row, 1]
            if crops[n, 2]:
                shift += stored[row, axis] * length
                out[n, row, axis] = -stored[row, axis]
            out[n, row, 2] = shift
