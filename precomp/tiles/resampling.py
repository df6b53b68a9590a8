"""Vector code that unpacks cells, and resizes planar rows with a triangle filter.

A row in cache is its three channels, each `span` bytes long. Weights are bytes that add up to -128,
since 128 does not fit a signed one, and a 16-bit word holds those of two neighbouring taps.
"""

import numpy as np

from precomp.kernels import simd
from precomp.kernels.lanes import Lanes, vector_code
from precomp.kernels.simd import LINE
from precomp.kernels.vectors import (
    VECTOR,
    dot_pairs,
    interleave,
    multiply_rounded,
    narrow,
    repeat,
    shuffle,
    sum_terms,
)
from precomp.tiles.stored import CELL_BYTES


@vector_code
def fill(start: Lanes, stop: Lanes, value: Lanes) -> None:
    """Set the bytes between two addresses, and up to a vector's worth after them."""
    values = repeat(value, np.uint8)
    for at in start.until(stop, VECTOR):
        at.store(values)


@vector_code
def fill_exactly(start: Lanes, stop: Lanes, value: Lanes) -> None:
    for at in start.until(stop, 1):
        at.store(value.astype(np.uint8))


def _prefetch(start: Lanes, size: int) -> None:
    for at in range(0, size, LINE):
        simd.emit_prefetch(start.builder, (start + at).value)


@vector_code
def unpack_cells(to: Lanes, span: Lanes, cells: Lanes, count: Lanes, ahead: Lanes) -> None:
    """Write the four rows of packed cells, and prefetch the cells `ahead` bytes further on."""
    for n in (count * 0).until(count, 1):
        cell = cells + n * CELL_BYTES["packed"]
        _prefetch(cell + ahead, CELL_BYTES["packed"])
        bases, steps = [], []
        for channel in range(3):
            bases.append((cell + 8 * channel).load(np.uint8, 8).take(x // 4 for x in range(32)))
            step = (cell + 24 + 8 * channel).load(np.int8, 8).take(x // 2 for x in range(16))
            steps.append(step.astype(np.uint16))
        for y in range(4):
            pairs = (cell + 48 + 16 * y).load(np.uint8, 16).astype(np.uint16)
            levels = (pairs | pairs << 4) & 0x0F0F
            for channel, (base, step) in enumerate(zip(bases, steps, strict=True)):
                # Every pixel is within 0..255, so no byte carries into the next.
                pixels = base.view(np.uint16) + levels * step
                (to + span * (3 * y + channel) + n * VECTOR).store(pixels)


@vector_code
def copy_cells(to: Lanes, span: Lanes, cells: Lanes, count: Lanes, ahead: Lanes) -> None:
    """Write the four rows of raw cells, and prefetch the cells `ahead` bytes further on."""
    for n in (count * 0).until(count, 1):
        cell = cells + n * CELL_BYTES["raw"]
        _prefetch(cell + ahead, CELL_BYTES["raw"])
        for part in range(12):
            (to + span * part + n * VECTOR).store((cell + VECTOR * part).load(np.uint8, VECTOR))


@vector_code
def split_words(to: Lanes, span: Lanes, words: Lanes, count: Lanes) -> None:
    """Write one row of `count` RGBX pixels."""
    whole = count & -VECTOR
    for start, stop, step in ((count * 0, whole, VECTOR), (whole, count, 1)):
        for x in start.until(stop, step):
            pixels = (words + x * 4).load(np.uint32, step)
            for channel in range(3):
                (to + span * channel + x).store((pixels >> 8 * channel).astype(np.uint8))


def _to_bytes(sums: list[Lanes]) -> Lanes:
    return narrow(*(multiply_rounded(each, each.constant([-256] * 16)) for each in sums))


@vector_code
def blend_rows(
    to: Lanes,
    length: Lanes,
    ring: Lanes,
    mask: Lanes,
    first: Lanes,
    weights: Lanes,
    pitch: Lanes,
    pairs: Lanes,
) -> None:
    """Filter vertically, from row `first` on. Row `y` is the `y & mask`th of `length` in `ring`."""

    def taps(pair: Lanes) -> tuple[Lanes, Lanes, Lanes]:
        upper, lower = (ring + (first + pair * 2 + n & mask) * length for n in (0, 1))
        return upper, lower, repeat((weights + pair * pitch).load(np.uint16, 1), np.uint16)

    def term(x: Lanes, upper: Lanes, lower: Lanes, weight: Lanes) -> list[Lanes]:
        rows = ((row + x).load(np.uint8, VECTOR) for row in (upper, lower))
        return [dot_pairs(half, weight) for half in interleave(*rows)]

    zero = length * 0
    for many in (pairs - 1).branches():
        near = taps(zero)
        if not many:
            for x in zero.until(length, VECTOR):
                (to + x).store(_to_bytes(term(x, *near)))
            continue
        for more in (pairs - 2).branches():
            far = taps(zero + 1)
            for x in zero.until(length, VECTOR):
                if more:
                    sums = sum_terms(pairs, lambda pair, x=x: term(x, *taps(pair)))  # type: ignore[misc]
                else:
                    sums = [a + b for a, b in zip(term(x, *near), term(x, *far), strict=True)]
                (to + x).store(_to_bytes(sums))


@vector_code
def shuffle_columns(
    to: Lanes,
    plane: Lanes,
    count: Lanes,
    row: Lanes,
    span: Lanes,
    starts: Lanes,
    orders: Lanes,
    weights: Lanes,
    pairs: Lanes,
) -> None:
    """Filter horizontally with one or two pairs of taps, where 16 bytes hold a pair of 8 pixels.

    `starts` has the column of those bytes for each 8 pixels, and `orders` each pair's place there.
    """

    def groups(table: Lanes, half: int) -> Lanes:
        return (table + 32 * half).load(np.uint8, VECTOR)

    for two in (pairs - 1).branches():
        for x in (count * 0).until(count, VECTOR):
            columns = [(starts + (x >> 1) + 4 * n).load(np.uint32, 1) for n in range(4)]
            order = [groups(orders + x * 2, half) for half in (0, 1)]
            tables = [weights + (count * pair + x) * 2 for pair in range(1 + two)]
            weight = [[groups(table, half) for table in tables] for half in (0, 1)]
            for channel in range(3):
                sums = []
                for half in (0, 1):
                    ats = [
                        row + span * channel + columns[2 * half + n].astype(np.int64)
                        for n in (0, 1)
                    ]
                    terms = []
                    for pair, each in enumerate(weight[half]):
                        low, high = ((at + 2 * pair).load(np.uint8, 16) for at in ats)
                        terms.append(
                            dot_pairs(shuffle(low.take(range(32), high), order[half]), each)
                        )
                    sums.append(sum(terms[1:], terms[0]))
                (to + plane * channel + x).store(_to_bytes(sums).view(np.uint64).take([0, 2, 1, 3]))


@vector_code
def gather_columns(
    to: Lanes,
    plane: Lanes,
    count: Lanes,
    row: Lanes,
    span: Lanes,
    starts: Lanes,
    weights: Lanes,
    pairs: Lanes,
) -> None:
    """Filter horizontally with any even number of pairs of taps, from each pixel's `starts`."""
    for x in (count * 0).until(count, 8):
        columns = [(starts + (x + n) * 4).load(np.uint32, 1) for n in range(8)]

        def term(quad: Lanes, x: Lanes = x, columns: list[Lanes] = columns) -> list[Lanes]:
            a, b = ((weights + (count * (quad * 2 + n) + x) * 2).load(np.uint16, 8) for n in (0, 1))
            weight = a.take((n // 2 + n % 2 * 8 for n in range(16)), b)
            taps = [(row + span * n + quad * 4).gather(np.uint32, columns) for n in range(3)]
            return [dot_pairs(each.view(np.uint8), weight) for each in taps]

        for channel, sums in enumerate(sum_terms(pairs >> 1, term)):
            words = sums.view(np.int32)
            total = (words >> 16) + (words << 16 >> 16)
            (to + plane * channel + x).store((total * -1 + 64 >> 7).astype(np.uint8))
