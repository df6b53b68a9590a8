"""The kernel that resizes tiles straight from stored pixels into a batch.

It is an antialiased bilinear resize at every scale. Each output row is put together in cache, from
a small ring of unpacked rows for each tile, and then written once, past the caches.
"""

from typing import Any

import numba
import numpy as np

from precomp.arrays import Array, Bytes, Doubles, Ints
from precomp.kernels import simd
from precomp.kernels.simd import LINE
from precomp.kernels.vectors import VECTOR
from precomp.tiles import resampling
from precomp.tiles.colour import HOLE, fixed_point, recolour_run
from precomp.tiles.filters import column_tables, triangle_filter
from precomp.tiles.jit import kernel
from precomp.tiles.nearest import signed
from precomp.tiles.stored import CELL_BYTES, CELL_HEIGHT, CELL_WIDTH, STRIP, Buffers, refuse
from precomp.tiles.tiling import Tiles

_PACKED, _DECODED = CELL_BYTES["packed"], 0
_ROWS = 4
"""Output rows that are sent at once, so that few cache lines are written in part."""
_AHEAD = 2
"""Bands, which are rows of cells, between a prefetch and its use."""
_PLAN = np.dtype(
    [
        (name, np.int64)
        for names in (
            "image cell width height",  # The stored image.
            "left top right bottom length",  # The tile, and its width in whole vectors.
            "x_pairs x_weights shuffled starts orders",  # The horizontal filter.
            "y_pairs y_weights firsts",  # The vertical filter.
            "ring rows column span",  # The unpacked rows, and the stored columns that they hold.
            "band way",  # The next band to unpack, and the step to the one after it.
        )
        for name in names.split()
    ],
    align=True,
)


def place_pixels(
    tiles: Tiles,
    images: Buffers,
    storage: str,
    padding: tuple[int, int, int],
    out: Bytes,
    colours: Doubles | None = None,
) -> None:
    """Fill `(B, 3, H, W)` from "raw" or "packed" cells, or from "decoded" `(h, w, 4)` RGBX bytes.

    `colours` is from `draw_colours`. The padding keeps its colour, which also fills erased holes.
    """
    if storage == "decoded":
        cell, sizes = _DECODED, 4 * tiles.shapes.prod(axis=-1)
    else:
        cell = CELL_BYTES[storage]
        sizes = cell * (-(-tiles.shapes // (CELL_WIDTH, CELL_HEIGHT))).prod(axis=-1)
    refuse(tiles.shown & (images.sizes != sizes), "pixels", "does not match the image's size")
    order = np.argsort(tiles.rects[..., 0], axis=1)
    changes, addresses = fixed_point(colours, len(out), tiles.size), images.addresses.copy()
    geometry = tiles.shapes, tiles.rects, tiles.maps
    with tiles.writing(out, 3) as words:
        _place(addresses, cell, *geometry, order, padding, changes, words)


@kernel
def _load_band(to: int, plan: Any) -> None:
    """Write the four rows of the plan's next band."""
    band, span, cell = plan.band, plan.span, plan.cell
    if cell == _DECODED:
        for y in range(min(CELL_HEIGHT, plan.height - CELL_HEIGHT * band)):
            words = plan.image + 4 * ((CELL_HEIGHT * band + y) * plan.width + plan.column)
            count = min(span, plan.width - plan.column)
            resampling.split_words(to + 3 * span * y, span, words, count)
        return
    columns, bands = -(-plan.width // CELL_WIDTH), -(-plan.height // CELL_HEIGHT)
    column, stop = plan.column // CELL_WIDTH, (plan.column + span) // CELL_WIDTH
    while column < stop:
        strip = column - column % STRIP
        across = min(STRIP, columns - strip)
        cells = plan.image + cell * (strip * bands + band * across + column - strip)
        count, ahead = min(stop, strip + across) - column, plan.way * _AHEAD * across * cell
        if cell == _PACKED:
            resampling.unpack_cells(to, span, cells, count, ahead)
        else:
            resampling.copy_cells(to, span, cells, count, ahead)
        to, column = to + CELL_WIDTH * count, column + count


@kernel
def _prepare(
    plan: Any, image: int, cell: int, shape: Ints, rect: Ints, maps: Doubles
) -> tuple[Array, ...]:
    """Fill a record of `_PLAN`, and return the arrays that it points into."""
    plan.image, plan.cell, plan.width, plan.height = image, cell, shape[0], shape[1]
    plan.left, plan.top, plan.right, plan.bottom = rect[0], rect[1], rect[2], rect[3]
    width, height = rect[2] - rect[0], rect[3] - rect[1]
    plan.length = width + -width % VECTOR
    xs, x_weights = triangle_filter(maps[0, 0], maps[0, 1], rect[0], width, shape[0], plan.length)
    ys, y_weights = triangle_filter(maps[1, 0], maps[1, 1], rect[1], height, shape[1], height)
    plan.x_pairs, plan.x_weights = len(x_weights), simd.address(x_weights)
    plan.y_pairs, plan.y_weights = len(y_weights), simd.address(y_weights)

    plan.column = min(xs[0], xs[-1]) & -CELL_WIDTH
    span = min(max(xs[0], xs[-1]) + 2 * plan.x_pairs, shape[0]) - plan.column
    plan.span = span + -span % CELL_WIDTH
    starts, orders, plan.shuffled = column_tables(xs, plan.column, plan.x_pairs)
    plan.starts, plan.orders, plan.firsts = (
        simd.address(starts),
        simd.address(orders),
        simd.address(ys),
    )

    plan.rows = 2 * CELL_HEIGHT
    while plan.rows < 2 * plan.y_pairs + CELL_HEIGHT:
        plan.rows *= 2
    # Taps of no weight may lie past the end of the blended row, which follows the ring.
    ring = np.empty(3 * plan.span * (plan.rows + 1) + 2 * plan.x_pairs + 2 * LINE, np.uint8)
    plan.ring = simd.address(ring) + -simd.address(ring) % LINE
    plan.way = 1 if maps[1, 0] > 0 else -1
    plan.band = _last_band(plan, ys[0], -plan.way)
    return ys, y_weights, x_weights, starts, orders, ring


@kernel
def _last_band(plan: Any, first: int, way: int) -> int:
    """Return the lowest band of the taps from row `first` on, or the highest if `way` is -1."""
    return int(min(first + 2 * plan.y_pairs, plan.height) - 1 if way > 0 else first) // CELL_HEIGHT


@kernel
def _resize_row(to: int, plane: int, plan: Any, y: int) -> None:
    """Write the tile's row `y`, whose channels are `plane` bytes apart. Rows come in order."""
    first = signed(numba.carray(simd.pointer(plan.firsts + 4 * y), 1, np.int32)[0])
    length, mask = 3 * plan.span, plan.rows - 1
    while (_last_band(plan, first, plan.way) - plan.band) * plan.way >= 0:
        _load_band(plan.ring + (CELL_HEIGHT * plan.band & mask) * length, plan)
        plan.band += plan.way
    weights, pitch, pairs = plan.y_weights + 2 * y, 2 * (plan.bottom - plan.top), plan.y_pairs
    if pairs == 2 and not numba.carray(simd.pointer(weights + pitch), 1, np.uint16)[0]:
        pairs = 1
    row = plan.ring + plan.rows * length
    resampling.blend_rows(row, length, plan.ring, mask, first, weights, pitch, pairs)
    common = to, plane, plan.length, row, plan.span, plan.starts
    if plan.shuffled:
        resampling.shuffle_columns(*common, plan.orders, plan.x_weights, plan.x_pairs)
    else:
        resampling.gather_columns(*common, plan.x_weights, plan.x_pairs)


@kernel
def _place(
    images: Ints,
    cell: int,
    shapes: Ints,
    rects: Ints,
    maps: Doubles,
    order: Ints,
    padding: tuple[int, int, int],
    colours: Ints,
    out: Bytes,
) -> None:
    """Tiles go from left to right, because each write may run up to a cache line past its end."""
    height, width = out.shape[2:]
    plane = (_ROWS * width + 2 * LINE) & -LINE
    block, plans = np.empty(3 * plane + LINE, np.uint8), np.empty(order.shape[1], _PLAN)
    for n in range(len(out)):
        shown = [t for t in order[n] if rects[n, t, 2]]
        tables = [
            _prepare(plans[slot], images[n, t], cell, shapes[n, t], rects[n, t], maps[n, t])
            for slot, t in enumerate(shown)
        ]
        colour = simd.address(colours) + n * colours.strides[0]
        for y in range(height):
            start, waiting = simd.address(block) + -simd.address(block) % LINE, y % _ROWS
            to, done = start + waiting * width, 0
            for slot in range(len(tables)):  # This also keeps the tables alive.
                plan = plans[slot]
                if plan.top <= y < plan.bottom:
                    for channel in range(3):
                        at = to + channel * plane
                        resampling.fill(at + done, at + plan.left, padding[channel])
                    _resize_row(to + plan.left, plane, plan, y - plan.top)
                    recolour_run(to + plan.left, plane, plan.right - plan.left, colour)
                    done = plan.right
            for channel in range(3):
                at = to + channel * plane
                resampling.fill(at + done, at + width, padding[channel])
                if colours[n, HOLE + 1] <= y < colours[n, HOLE + 3]:
                    left, right = at + colours[n, HOLE], at + colours[n, HOLE + 2]
                    resampling.fill_exactly(left, right, padding[channel])
                if waiting == _ROWS - 1 or y == height - 1:
                    at = simd.address(out) + ((3 * n + channel) * height + y - waiting) * width
                    simd.stream(at, start + channel * plane, (waiting + 1) * width)
    simd.fence()
