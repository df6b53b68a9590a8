"""The kernel that paints tiles of label maps from their runs, by the nearest pixel."""

import numba
import numpy as np

from precomp.arrays import Bytes, Doubles, Flags, Ints
from precomp.kernels import simd
from precomp.kernels.vectors import VECTOR
from precomp.tiles.jit import kernel
from precomp.tiles.nearest import nearest, output_edges, signed, stored_range
from precomp.tiles.resampling import fill
from precomp.tiles.stored import Buffers, refuse
from precomp.tiles.tiling import Tiles
from precomp_schemas.recipe import IGNORE

_ROWS = 4
"""Output rows that are sent at once."""


def place_labels(
    tiles: Tiles, rows: Buffers, runs: Buffers, classes: int, partners: Bytes | None, out: Bytes
) -> None:
    """Fill `(B, H, W)` from the members of `encode_labels`. Padding is `IGNORE`.

    `partners` has the class that each becomes in a mirror. The rows that are shown are checked.
    """
    short = rows.sizes != 4 * (tiles.shapes[..., 1] + 1)
    refuse(tiles.shown & short, "rows", "does not match the image's height")
    geometry = tiles.shapes, tiles.rects, tiles.maps
    bad = _malformed(rows.addresses, runs.addresses, runs.sizes, *geometry, classes)
    refuse(bad, "runs", "has a bad offset, run or class")
    tables = np.tile(np.arange(256, dtype=np.uint8), (len(out), 1))
    if partners is not None:
        tables[tiles.mirrored, : len(partners)] = partners
    order = np.argsort(tiles.rects[..., 0], axis=1)
    with tiles.writing(out) as words:
        _paint(rows.addresses, runs.addresses, *geometry, order, tables, words)


@kernel
def _malformed(
    rows: Ints, runs: Ints, sizes: Ints, shapes: Ints, rects: Ints, maps: Doubles, classes: int
) -> Flags:
    bad = np.zeros(rows.shape, np.bool_)
    for n, t in np.ndindex(rows.shape):
        if not rects[n, t, 2]:
            continue
        width, height = shapes[n, t, 0], shapes[n, t, 1]
        starts = numba.carray(simd.pointer(rows[n, t]), height + 1, np.uint32)
        words = numba.carray(simd.pointer(runs[n, t]), sizes[n, t] // 4, np.uint32)
        low, high = stored_range(maps[n, t, 1], rects[n, t, 1], rects[n, t, 3], height)
        wrong = False
        for y in range(low, high):
            if not starts[y] < starts[y + 1] <= len(words):
                wrong = True
                break
            end = 0
            for at in range(starts[y], starts[y + 1]):
                word = signed(words[at])
                wrong |= (word >> 8 <= end) | ((word & 255 >= classes) & (word & 255 != IGNORE))
                end = word >> 8
            wrong |= end != width
        bad[n, t] = wrong
    return bad


@kernel
def _paint_row(to: int, runs: int, count: int, low: int, high: int, edges: int, table: int) -> None:
    """Paint the stored columns from `low` to `high`, whose `output_edges` are at `edges`."""
    words = numba.carray(simd.pointer(runs), count, np.int32)
    places = numba.carray(simd.pointer(edges), high - low + 1, np.int64)
    classes = numba.carray(simd.pointer(table), 256, np.uint8)
    forwards = places[0] < places[high - low]
    column, at = low if forwards else high - 1, 0
    while count > 1:
        half = count >> 1
        at, count = at + half * (words[at + half - 1] >> 8 <= column), count - half
    done, end = min(places[0], places[high - low]), max(places[0], places[high - low])
    while done < end:
        edge = words[at] >> 8 if forwards else words[at - 1] >> 8 if at else 0
        stop = places[min(max(edge, low), high) - low]
        fill(to + done, to + stop, classes[words[at] & 255])
        at, done = at + 1 if forwards else at - 1, stop


@kernel
def _paint(
    rows: Ints,
    runs: Ints,
    shapes: Ints,
    rects: Ints,
    maps: Doubles,
    order: Ints,
    tables: Bytes,
    out: Bytes,
) -> None:
    """Runs go from left to right, because each write may run up to a vector past its end."""
    height, width = out.shape[1:]
    block = np.empty(_ROWS * width + VECTOR, np.uint8)
    ranges = np.empty((order.shape[1], 3), np.int64)
    for n in range(len(out)):
        shown = [t for t in order[n] if rects[n, t, 2]]
        columns = [
            output_edges(maps[n, t, 0], rects[n, t, 0], rects[n, t, 2], shapes[n, t, 0])
            for t in shown
        ]
        for slot, (low, high, edges) in enumerate(columns):
            # Plain numbers spare each row the counting of references to arrays.
            ranges[slot, 0], ranges[slot, 1], ranges[slot, 2] = low, high, simd.address(edges)
        table = simd.address(tables) + 256 * n
        for y in range(height):
            to, done = simd.address(block) + y % _ROWS * width, 0
            for slot in range(len(columns)):  # This also keeps the edges alive.
                t = shown[slot]
                if rects[n, t, 1] <= y < rects[n, t, 3]:
                    fill(to + done, to + rects[n, t, 0], IGNORE)
                    row = nearest(maps[n, t, 1, 0], maps[n, t, 1, 1], y, shapes[n, t, 1])
                    starts = numba.carray(simd.pointer(rows[n, t] + 4 * row), 2, np.uint32)
                    first, count = signed(starts[0]), signed(starts[1] - starts[0])
                    window = ranges[slot, 0], ranges[slot, 1], ranges[slot, 2]
                    _paint_row(to, runs[n, t] + 4 * first, count, *window, table)
                    done = rects[n, t, 2]
            fill(to + done, to + width, IGNORE)
            if y % _ROWS == _ROWS - 1 or y == height - 1:
                to = simd.address(out) + (n * height + y - y % _ROWS) * width
                simd.stream(to, simd.address(block), (y % _ROWS + 1) * width)
    simd.fence()
