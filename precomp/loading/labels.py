"""Kernels that crop and flip labels straight into a batch. `crops` is as in `Picks`."""

from typing import Any

import numba
import numpy as np

from precomp import simd
from precomp.arrays import Array, Bytes, Flags, Floats, Ints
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
    channels_last: bool,
    out: Floats,
) -> int:
    """Fill `(B, C, H/s, W/s)`. Returns a sample with a cell out of place, or else -1.

    Cells come by channel, so each map is put together in the first-level cache. With
    `channels_last`, a sample's maps are one group. `mirror_signs` holds a float32's sign bit for
    each channel that a flip negates.
    """
    channels = len(fill)
    height, width = out.shape[1:3] if channels_last else out.shape[2:4]
    columns, rows = canvas[0] // stride, canvas[1] // stride
    group = channels if channels_last else 1
    size = height * width * group
    plane = np.empty(size + 1, np.uint32)  # Cells outside the crop go to the last, with no branch.
    changed = np.empty(sizes.max() // 8, np.uint32)
    fill_bits = fill.view(np.uint32)
    for place in range(0, size, group):
        for lane in range(group):
            plane[place + lane] = fill_bits[lane]
    blank = plane.copy() if group > 1 else plane
    held = fill_bits[0]
    for n in range(len(out)):
        left, top, mirrored = crops[n, 0] // stride, crops[n, 1] // stride, crops[n, 2]
        origin, direction = (width - 1 + left, -1) if mirrored else (-left, 1)
        cells = numba.carray(simd.pointer(addresses[n]), sizes[n] // 8, np.int64)
        at = done = lane = 0
        outside = False
        for channel in range(channels):
            to = mirror_channels[channel] if mirrored else channel
            usual, sign = fill_bits[channel], mirror_signs[channel] * mirrored
            if group > 1:
                lane, to = to, 0
            elif usual != held:
                held = usual
                for place in range(size):
                    plane[np.uint64(place)] = usual
            while at < len(cells):
                cell = cells[np.uint64(at)]
                if cell & 0xFFFF != channel:
                    break
                simd.prefetch(addresses[n] + 8 * at + 2048)
                y, x = cell >> 16 & 0xFFFF, cell >> 32 & 0xFFFF
                outside |= (y >= rows) | (x >= columns)
                y, x = y - top, origin + direction * x
                inside = (np.uint64(y) < np.uint64(height)) & (np.uint64(x) < np.uint64(width))
                place = size + ((y * width + x) * group + lane - size) * inside
                plane[np.uint64(place)] = _widen(cell >> 48) ^ sign
                changed[np.uint64(at)] = place
                at += 1
            if group == 1 or channel == channels - 1:
                start = 4 * (n * channels + to) * height * width
                simd.stream(simd.address(out) + start, simd.address(plane), 4 * size)
                for each in range(done, at):
                    place = changed[np.uint64(each)]
                    plane[place] = blank[place] if group > 1 else usual
                done = at
        if outside or at < len(cells):
            return n
    simd.fence()
    return -1


@kernel
def list_cells(
    addresses: Ints,
    sizes: Ints,
    crops: Ints,
    stride: int,
    canvas: tuple[int, int],
    fill: Floats,
    mirror_channels: Ints,
    mirror_signs: Array,
    channels_last: bool,
    size: tuple[int, int],
    places: Ints,
    values: Array,
) -> tuple[int, int]:
    """The places and bits that `scatter_maps` would set. Returns what it does, and their count."""
    channels, height, width, count = len(fill), size[1] // stride, size[0] // stride, 0
    per_channel, per_cell = (1, channels) if channels_last else (height * width, 1)
    for n in range(len(crops)):
        left, top, mirrored = crops[n, 0] // stride, crops[n, 1] // stride, crops[n, 2]
        for cell in numba.carray(simd.pointer(addresses[n]), (sizes[n] // 8, 4), np.uint16):
            channel, y, x = np.int64(cell[0]), np.int64(cell[1]), np.int64(cell[2])
            if channel >= channels or y >= canvas[1] // stride or x >= canvas[0] // stride:
                return n, count
            y, x = y - top, width - 1 - x + left if mirrored else x - left
            if 0 <= y < height and 0 <= x < width:
                to = mirror_channels[channel] if mirrored else channel
                within = to * per_channel + (y * width + x) * per_cell
                places[count] = n * channels * height * width + within
                values[count] = _widen(np.int64(cell[3])) ^ mirror_signs[channel] * mirrored
                count += 1
    return -1, count


@kernel
def _widen(half: Any) -> Any:
    """A float16's bits to a float32's. None that is stored is subnormal, so a shift will do."""
    size = half & 0x7FFF
    return (half & 0x8000) << 16 | ((size << 13) + 0x38000000) * (size != 0)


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
def weigh_joints(
    points: Floats, size: tuple[int, int], occluded: float, valid: Flags, out: Floats
) -> None:
    """`(B, K)`, from the first row of `(B, P, K, 3)`."""
    for n in range(len(out)):
        for joint in range(out.shape[1]):
            x, y, v = points[n, 0, joint, 0], points[n, 0, joint, 1], points[n, 0, joint, 2]
            counts = valid[n] and v > 0 and 0 <= x < size[0] and 0 <= y < size[1]
            out[n, joint] = (1.0 if v >= 2 else occluded) if counts else 0.0


@kernel
def clip_boxes(
    addresses: Ints,
    sizes: Ints,
    crops: Ints,
    size: tuple[int, int],
    min_area: float,
    partners: Ints,
    out: Floats,
) -> int:
    """Fill `(B, N, 5)`, kept boxes first. Returns a sample with an unknown class, or else -1."""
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
    return -1


@kernel
def swap_classes(ids: Bytes, crops: Ints, table: Bytes) -> None:
    """In `(B, pixels)`, put each id of a flipped sample through a table of 256."""
    for n in range(len(ids)):
        if crops[n, 2]:
            for at in range(ids.shape[1]):
                ids[n, at] = table[ids[n, at]]


@kernel
def chain_matrices(addresses: Ints, crops: Ints, axis: int, length: int, out: Floats) -> None:
    """`(B, 2, 3)`: from the output to the canvas, and on through each stored matrix.

    A flip reverses the output's `axis`, 0 for x or 1 for y, which is `length` long.
    """
    for n in range(len(out)):
        stored = numba.carray(simd.pointer(addresses[n]), (2, 3), np.float64)
        for row in range(2):
            shift = stored[row, 2] + stored[row, 0] * crops[n, 0] + stored[row, 1] * crops[n, 1]
            out[n, row, 0], out[n, row, 1] = stored[row, 0], stored[row, 1]
            if crops[n, 2]:
                shift += stored[row, axis] * length
                out[n, row, axis] = -stored[row, axis]
            out[n, row, 2] = shift
