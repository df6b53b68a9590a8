"""Kernels that crop and flip labels straight into a batch. `crops` is as in `Picks`."""

import numba
import numpy as np

from precomp import simd
from precomp.arrays import Array, Floats, Ints
from precomp.jit import kernel


@kernel
def scatter_maps(
    addresses: Ints,
    sizes: Ints,
    crops: Ints,
    stride: int,
    canvas: tuple[int, int],
    fill: Floats,
    mirror_channels: Ints,
    mirror_signs: Array,
    out: Floats,
) -> int:
    """Fill `(B, C, H/s, W/s)`. Returns a sample with a cell out of place, or else -1.

    Cells come by channel, and each map is put together in the first-level cache. `mirror_signs`
    holds a float32's sign bit for each channel that a flip negates.
    """
    channels, height, width = out.shape[1:]
    columns, rows = canvas[0] // stride, canvas[1] // stride
    plane = np.empty(height * width, np.uint32)
    fill_bits = fill.view(np.uint32)
    for n in range(len(out)):
        left, top, mirrored = crops[n, 0] // stride, crops[n, 1] // stride, crops[n, 2]
        cells = numba.carray(simd.pointer(addresses[n]), (sizes[n] // 8, 4), np.uint16)
        at = 0
        for channel in range(channels):
            usual, sign = fill_bits[channel], mirror_signs[channel] * mirrored
            for place in range(len(plane)):
                plane[place] = usual
            while at < len(cells) and cells[at, 0] == channel:
                simd.prefetch(addresses[n] + 8 * at + 2048)
                y, x, half = np.int64(cells[at, 1]), np.int64(cells[at, 2]), np.int64(cells[at, 3])
                at += 1
                if y >= rows or x >= columns:
                    return n
                y, x = y - top, width - 1 - x + left if mirrored else x - left
                if 0 <= y < height and 0 <= x < width:
                    # No stored float16 is subnormal, so a shift and a new bias widen it.
                    size = half & 0x7FFF
                    value = (half & 0x8000) << 16 | ((size << 13) + 0x38000000 if size else 0)
                    plane[np.uint64(y * width + x)] = value ^ sign
            to = (n * channels + (mirror_channels[channel] if mirrored else channel)) * plane.nbytes
            simd.stream(simd.address(out) + to, simd.address(plane), plane.nbytes)
        if at < len(cells):
            return n
    simd.fence()
    return -1


@kernel
def move_points(
    addresses: Ints, sizes: Ints, crops: Ints, width: int, partners: Ints, out: Floats
) -> None:
    """Set the labelled points in `(B, P, K, 3)`, which starts as zeros."""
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
def chain_matrices(addresses: Ints, crops: Ints, width: int, out: Floats) -> None:
    """`(B, 2, 3)`: from the output to the canvas, and on through each stored matrix."""
    for n in range(len(out)):
        stored = numba.carray(simd.pointer(addresses[n]), (2, 3), np.float64)
        left = crops[n, 0] + crops[n, 2] * width
        for axis in range(2):
            a, b = stored[axis, 0], stored[axis, 1]
            out[n, axis, 0] = -a if crops[n, 2] else a
            out[n, axis, 1] = b
            out[n, axis, 2] = stored[axis, 2] + a * left + b * crops[n, 1]
