"""Kernels that move instance masks into tiles, as runs, and find their boxes."""

import numba
import numpy as np

from precomp.arrays import Array, Doubles, Floats, Ints
from precomp.errors import UsageError
from precomp.kernels import simd
from precomp.tiles.jit import kernel
from precomp.tiles.nearest import output_edges, signed, stored_range
from precomp.tiles.objects import Keep, Objects, count_boxes, pad_rows, stays
from precomp.tiles.stored import Buffers, refuse
from precomp.tiles.tiling import Tiles

_MOST = 32767
"""The most objects in a sample with masks, and the longest side of its output."""


def place_masks(
    tiles: Tiles,
    boxes: Buffers,
    objects: Buffers,
    runs: Buffers,
    partners: Ints,
    keep: Keep,
    rows: int = 0,
) -> tuple[Objects, Array]:
    """Move the members of `encode_masks`, by the nearest pixel. `boxes` gives only their classes.

    A box is the bounds of what is left of its mask. The masks are int16 `(B, 1 + M, 4)`:
    `objects, -1, width, height`, then runs of `row, y, x1, x2`, then zeros.
    """
    counts = count_boxes(tiles, boxes, len(partners))
    refuse(tiles.shown & (objects.sizes != boxes.sizes), "objects", "does not match the boxes")
    stored = objects.addresses, runs.addresses, counts, tiles.shapes, tiles.rects, tiles.maps
    room = _room_for_runs(*stored, runs.sizes)
    refuse(room < 0, "runs", "has a bad offset, run or bound")
    found, origins, kept, masks = _move_masks(
        *stored, boxes.addresses, room.sum(), keep.min_side, keep.min_area
    )
    placed = Objects(*pad_rows(found, origins, kept, tiles.mirrored, partners, rows))
    if max(kept.max(initial=0), *tiles.size) > _MOST:
        raise UsageError(
            f"A sample with masks has at most {_MOST:,} objects. Choose a smaller size."
        )
    masks[:, 0, 0], masks[:, 0, 1:] = kept, (-1, *tiles.size)
    return placed, masks


@kernel
def _room_for_runs(
    objects: Ints, runs: Ints, counts: Ints, shapes: Ints, rects: Ints, maps: Doubles, sizes: Ints
) -> Ints:
    """Check the masks that each tile meets. Return the most runs that it can give, or else -1."""
    room = np.zeros(counts.shape, np.int64)
    for n, t in np.ndindex(counts.shape):
        if not counts[n, t]:
            continue
        table = numba.carray(simd.pointer(objects[n, t]), (counts[n, t], 5), np.uint32)
        run = numba.carray(simd.pointer(runs[n, t]), (sizes[n, t] // 6, 3), np.uint16)
        left, right = stored_range(maps[n, t, 0], rects[n, t, 0], rects[n, t, 2], shapes[n, t, 0])
        top, bottom = stored_range(maps[n, t, 1], rects[n, t, 1], rects[n, t, 3], shapes[n, t, 1])
        start, total, good = 0, 0, 6 * signed(table[-1, 4]) == sizes[n, t]
        for row in range(len(table)):
            x1, y1, x2, y2 = table[row, 0], table[row, 1], table[row, 2], table[row, 3]
            stop, before = signed(table[row, 4]), -1
            good &= start <= stop <= len(run) and x2 <= shapes[n, t, 0] and y2 <= shapes[n, t, 1]
            good &= start == stop or (x1 < x2 and y1 < y2)
            if good and x1 < right and x2 > left and y1 < bottom and y2 > top:
                for at in range(start, stop):
                    y, a, b = signed(run[at, 0]), signed(run[at, 1]), signed(run[at, 2])
                    good &= (y1 <= y) & (y < y2) & (x1 <= a) & (a < b) & (b <= x2)
                    good &= before < y << 16 | a
                    before, total = y << 16 | b, total + (top <= y < bottom)
            start = stop
        room[n, t] = total * (int(1 / abs(maps[n, t, 1, 0]) + 1e-3) + 1) if good else -1
    return room


@kernel
def _move_masks(
    objects: Ints,
    runs: Ints,
    counts: Ints,
    shapes: Ints,
    rects: Ints,
    maps: Doubles,
    classes: Ints,
    room: int,
    min_side: float,
    min_area: float,
) -> tuple[Floats, Ints, Ints, Array]:
    """Return the boxes and origins of all samples in turn, each one's count, and the runs."""
    boxes, origins = np.empty((counts.sum(), 5), np.float32), np.empty((counts.sum(), 2), np.int64)
    kept, lengths = np.zeros(len(counts), np.int64), np.zeros(len(counts), np.int64)
    moved, at, end = np.empty(room, np.int64), 0, 0  # Each is the four int16 of a run.
    for n, t in np.ndindex(counts.shape):
        if not counts[n, t]:
            continue
        table = numba.carray(simd.pointer(objects[n, t]), (counts[n, t], 5), np.uint32)
        box = numba.carray(simd.pointer(classes[n, t]), (counts[n, t], 5), np.float32)
        run = numba.carray(simd.pointer(runs[n, t]), (signed(table[-1, 4]), 3), np.uint16)
        left, right, xs = output_edges(
            maps[n, t, 0], rects[n, t, 0], rects[n, t, 2], shapes[n, t, 0]
        )
        top, bottom, ys = output_edges(
            maps[n, t, 1], rects[n, t, 1], rects[n, t, 3], shapes[n, t, 1]
        )
        for row in range(len(table)):
            x1, y1, x2, y2 = table[row, 0], table[row, 1], table[row, 2], table[row, 3]
            if not (x1 < right and x2 > left and y1 < bottom and y2 > top):
                continue
            area = (
                (np.float64(x2) - x1)
                * (np.float64(y2) - y1)
                / abs(maps[n, t, 0, 0] * maps[n, t, 1, 0])
            )
            start, u1, v1, u2, v2 = end, _MOST, _MOST, 0, 0
            for each in range(signed(table[row - 1, 4]) if row else 0, signed(table[row, 4])):
                y = signed(run[each, 0]) - top
                if not 0 <= y < bottom - top:
                    continue
                a = xs[min(max(signed(run[each, 1]), left), right) - left]
                b = xs[min(max(signed(run[each, 2]), left), right) - left]
                a, b, first, stop = (
                    min(a, b),
                    max(a, b),
                    min(ys[y], ys[y + 1]),
                    max(ys[y], ys[y + 1]),
                )
                if a < b and first < stop:
                    u1, v1, u2, v2 = min(u1, a), min(v1, first), max(u2, b), max(v2, stop)
                    for v in range(first, stop):
                        moved[end], end = kept[n] | v << 16 | a << 32 | b << 48, end + 1
            if stays(float(u2 - u1), float(v2 - v1), area, min_side, min_area):
                boxes[at, 0], boxes[at, 1], boxes[at, 2], boxes[at, 3] = u1, v1, u2, v2
                boxes[at, 4], origins[at, 0], origins[at, 1] = box[row, 4], t, row
                kept[n], lengths[n], at = kept[n] + 1, lengths[n] + end - start, at + 1
            else:
                end = start
    masks, end = np.zeros((len(counts), 1 + lengths.max()), np.int64), 0
    for n in range(len(counts)):
        for each in range(lengths[n]):
            masks[n, 1 + each] = moved[end + each]
        end += lengths[n]
    return boxes, origins, kept, masks.view(np.int16).reshape(len(counts), masks.shape[1], 4)
