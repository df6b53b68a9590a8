"""Kernels that move boxes and points into tiles.

`place_boxes` or `place_masks` decides which objects stay. Its `origins` give each row's tile and
stored row, so that everything else about an object follows it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np

from precomp.arrays import Array, Bytes, Doubles, Flags, Floats, Ints
from precomp.kernels import simd
from precomp.tiles.jit import kernel
from precomp.tiles.stored import Buffers, refuse
from precomp.tiles.tiling import Tiles

_ROW = 20
"""The bytes of a stored box."""


@dataclass(frozen=True)
class Keep:
    """An object stays with sides of at least `min_side`, and `min_area` of its box's area left."""

    min_side: float = 0.0
    min_area: float = 0.0


class Objects(NamedTuple):
    boxes: Floats
    """`(B, N, 5)`: x1, y1, x2, y2, class. Unused rows come last, as zeros with a class of -1."""
    origins: Array
    """Int32 `(B, N, 2)`: the tile, and the row among that image's stored boxes, or else -1."""


def place_boxes(tiles: Tiles, boxes: Buffers, partners: Ints, keep: Keep, rows: int = 0) -> Objects:
    """Move and clip stored float32 `(n, 5)` boxes. `N` is `rows`, or more if a sample needs them.

    `partners` has an entry for every class: the class that it becomes in a mirror.
    """
    counts = count_boxes(tiles, boxes, len(partners))
    kept = _move_boxes(
        boxes.addresses, counts, tiles.rects, tiles.maps, keep.min_side, keep.min_area
    )
    return Objects(*pad_rows(*kept, tiles.mirrored, partners, rows))


def place_points(
    tiles: Tiles, points: Buffers, boxes: Buffers, origins: Array, partners: Ints
) -> Floats:
    """Return `(B, N, K, 3)` from stored float32 `(n, K, 3)`, which has a row for each box.

    `partners` has each joint's place in a mirror. A point outside its tile becomes unlabelled.
    """
    wrong = points.sizes != boxes.sizes // _ROW * 12 * len(partners)
    refuse(tiles.shown & wrong, "points", "does not match the boxes")
    return _move_points(
        points.addresses, origins, tiles.rects, tiles.maps, tiles.mirrored, partners
    )


@kernel
def gather(addresses: Ints, size: int) -> Bytes:
    """Return the `size` bytes at each address, as `(N, size)`."""
    out = np.empty((len(addresses), size), np.uint8)
    for n in range(len(addresses)):
        data = numba.carray(simd.pointer(addresses[n]), size, np.uint8)
        for at in range(size):
            out[n, at] = data[at]
    return out


def count_boxes(tiles: Tiles, boxes: Buffers, classes: int) -> Ints:
    """Check the boxes of the tiles that are shown, and return `(B, T)` counts of them."""
    counts, rest = np.divmod(boxes.sizes * tiles.shown, _ROW)
    bad = (rest != 0) | _bad_boxes(boxes.addresses, counts, classes)
    refuse(bad, "boxes", "has a bad size, coordinate or class")
    return np.asarray(counts)


@kernel
def _bad_boxes(addresses: Ints, counts: Ints, classes: int) -> Flags:
    bad = np.zeros(counts.shape, np.bool_)
    for n, t in np.ndindex(counts.shape):
        box = numba.carray(simd.pointer(addresses[n, t]), (counts[n, t], 5), np.float32)
        for row in range(len(box)):
            finite = np.isfinite(box[row, 0] + box[row, 1] + box[row, 2] + box[row, 3])
            bad[n, t] |= not (finite and 0 <= box[row, 4] < classes)
    return bad


@kernel
def _move_side(step: float, origin: float, low: float, high: float) -> tuple[float, float]:
    a, b = (low - origin) / step, (high - origin) / step
    return (a, b) if step > 0 else (b, a)


@kernel
def stays(width: float, height: float, area: float, min_side: float, min_area: float) -> bool:
    side = min(width, height)
    return side > 0 and side >= min_side and width * height >= min_area * area * (1 - 1e-9)


@kernel
def _move_boxes(
    addresses: Ints, counts: Ints, rects: Ints, maps: Doubles, min_side: float, min_area: float
) -> tuple[Floats, Ints, Ints]:
    """Return the boxes and origins of all samples in turn, and each sample's count."""
    boxes, origins = np.empty((counts.sum(), 5), np.float32), np.empty((counts.sum(), 2), np.int64)
    kept, at = np.zeros(len(counts), np.int64), 0
    for n, t in np.ndindex(counts.shape):
        box = numba.carray(simd.pointer(addresses[n, t]), (counts[n, t], 5), np.float32)
        for row in range(len(box)):
            x1, x2 = _move_side(maps[n, t, 0, 0], maps[n, t, 0, 1], box[row, 0], box[row, 2])
            y1, y2 = _move_side(maps[n, t, 1, 0], maps[n, t, 1, 1], box[row, 1], box[row, 3])
            area = (x2 - x1) * (y2 - y1)
            x1, x2 = max(x1, rects[n, t, 0]), min(x2, rects[n, t, 2])
            y1, y2 = max(y1, rects[n, t, 1]), min(y2, rects[n, t, 3])
            if stays(x2 - x1, y2 - y1, area, min_side, min_area):
                boxes[at, 0], boxes[at, 1], boxes[at, 2], boxes[at, 3] = x1, y1, x2, y2
                boxes[at, 4], origins[at, 0], origins[at, 1] = box[row, 4], t, row
                kept[n], at = kept[n] + 1, at + 1
    return boxes, origins, kept


@kernel
def pad_rows(
    boxes: Floats, origins: Ints, kept: Ints, mirrored: Flags, partners: Ints, rows: int
) -> tuple[Floats, Array]:
    """Return the arrays of `Objects`, from the rows of all samples in turn."""
    rows, at = max(rows, kept.max()), 0
    out = np.zeros((len(kept), rows, 5), np.float32)
    traces = np.full((len(kept), rows, 2), -1, np.int32)
    for n in range(len(kept)):
        for row in range(kept[n]):
            for part in range(4):
                out[n, row, part] = boxes[at, part]
            out[n, row, 4] = partners[int(boxes[at, 4])] if mirrored[n] else boxes[at, 4]
            traces[n, row, 0], traces[n, row, 1], at = origins[at, 0], origins[at, 1], at + 1
        for row in range(kept[n], rows):
            out[n, row, 4] = -1
    return out, traces


@kernel
def _move_points(
    addresses: Ints, origins: Array, rects: Ints, maps: Doubles, mirrored: Flags, partners: Ints
) -> Floats:
    joints = len(partners)
    out = np.zeros((origins.shape[0], origins.shape[1], joints, 3), np.float32)
    for n, row in np.ndindex(origins.shape[:2]):
        t = origins[n, row, 0]
        if t < 0:
            continue
        at = addresses[n, t] + 12 * joints * origins[n, row, 1]
        points = numba.carray(simd.pointer(at), (joints, 3), np.float32)
        for joint in range(joints):
            x = np.float32((points[joint, 0] - maps[n, t, 0, 1]) / maps[n, t, 0, 0])
            y = np.float32((points[joint, 1] - maps[n, t, 1, 1]) / maps[n, t, 1, 0])
            inside = rects[n, t, 0] <= x <= rects[n, t, 2] and rects[n, t, 1] <= y <= rects[n, t, 3]
            if inside and points[joint, 2] > 0:
                to = out[n, row, partners[joint] if mirrored[n] else joint]
                to[0], to[1], to[2] = x, y, points[joint, 2]
    return out
