"""The taps and weights of a triangle filter along one axis of a tile, for `resampling`."""

import numpy as np

from precomp.arrays import Array
from precomp.kernels.jit import kernel


@kernel
def triangle_filter(
    step: float, origin: float, start: int, count: int, size: int, length: int
) -> tuple[Array, Array]:
    """Return the first tap and `(pairs, length)` weights of `count` pixels, the last repeated."""
    support = max(abs(step), 1.0)
    pairs = int(np.ceil(support))
    pairs += pairs & 1 if pairs > 2 else 0
    firsts, weights = np.empty(length, np.int32), np.empty((pairs, length), np.uint16)
    offsets, totals, sums = (
        np.empty(length, np.float32),
        np.empty(length, np.float32),
        np.empty(length, np.float32),
    )
    zero, one, slope = np.float32(0), np.float32(1), np.float32(1 / support)
    for x in range(length):
        centre = origin + step * (np.int32(start + min(x, count - 1)) + 0.5)
        first = min(max(np.floor(centre - support + 0.5), 0.0), size - 1.0)
        firsts[x], offsets[x], totals[x], sums[x] = np.int32(first), first + 0.5 - centre, 0, 0
    for tap in range(2 * pairs):
        distance, limit = np.float32(tap), np.int32(size - tap)
        for x in range(length):
            weight = max(one - abs(offsets[x] + distance) * slope, zero)
            totals[x] += weight if firsts[x] < limit else zero
    for x in range(length):
        totals[x] = np.float32(-128) / totals[x]
    # Rounding the running sum keeps the total exact, however many taps there are.
    for pair in range(pairs):
        distance, limit, words = np.float32(2 * pair), np.int32(size - 2 * pair), weights[pair]
        for x in range(length):
            near = max(one - abs(offsets[x] + distance) * slope, zero)
            far = max(one - abs(offsets[x] + (distance + one)) * slope, zero)
            before = sums[x]
            between = before + (near if firsts[x] < limit else zero)
            after = between + (far if firsts[x] < np.int32(limit - 1) else zero)
            sums[x] = after
            a, b = np.int32(np.rint(before * totals[x])), np.int32(np.rint(between * totals[x]))
            words[x] = (b - a) & 255 | (np.int32(np.rint(after * totals[x])) - b) << 8
    return firsts, weights


@kernel
def column_tables(firsts: Array, left: int, pairs: int) -> tuple[Array, Array, bool]:
    """Return the tables of `shuffle_columns` and True, or else those of `gather_columns`."""
    starts, orders = np.empty(len(firsts), np.int32), np.empty(len(firsts), np.uint16)
    spread = 0
    for group in range(len(firsts) // 8):
        ends = firsts[8 * group], firsts[8 * group + 7]
        starts[group], spread = min(ends) - left, max(spread, max(ends) - min(ends))
        for x in range(8):
            at = np.uint64(8 * group + x)
            orders[at] = (firsts[at] - min(ends)) * 257 + 256
    shuffled = pairs <= 2 and spread <= 14
    if not shuffled:
        for x in range(len(firsts)):
            starts[x] = firsts[x] - left
    return starts, orders, shuffled
