"""A remote dataset is ordered so that a rank needs only a few shards at a time.

The order depends on the seed, the epoch, the shards and the ranks, and not on the cache or timing.
"""

import numpy as np

from precomp.arrays import Ints
from precomp.draws import bits_at, random_bits
from precomp.loading.order.sampler import Order, Picks

MOST_WINDOW = 8


def window(shards: int, order: Order) -> int:
    """Return how many shards a rank mixes at a time: an eighth of its own, from 2 to 8."""
    return min(max(shards // order.world_size // 8, 2), MOST_WINDOW) if order.shuffle else 1


def remote_epoch(order: Order, starts: Ints, epoch: int, position: int) -> Picks:
    """Return a rank's rows. `starts` has each shard's first sample, and then the total."""
    each, extra = divmod(order.length, order.world_size)
    first, count = order.rank * each + min(order.rank, extra), each + (order.rank < extra)
    shards = starts.searchsorted(order.rows.index, side="right")
    edges = np.flatnonzero(np.diff(shards, prepend=-1, append=-1))
    # A rank that has no row pads with another's.
    runs = _runs(order, edges, epoch, min(first, order.length - 1), max(count, 1))
    rows, lengths = np.concatenate(runs), np.array([len(run) for run in runs])
    own, turns = order.rows.index[rows], np.repeat(np.arange(len(runs)), lengths)
    if order.shuffle:
        # The window slides: a shard's samples are spread from its turn over the next few turns.
        delays = bits_at(rows, "window", order.seed, epoch) % (window(len(edges) - 1, order) << 32)
        mixed = np.argsort((turns << 32) + delays.astype(np.int64), kind="stable")
        rows, turns = rows[mixed], turns[mixed]
    places = position // order.world_size + np.arange(order.rows_left(position))
    at, ends = places.clip(max=len(rows) - 1), np.cumsum(lengths)
    # A mosaic's other images come from the shards that have begun and not yet ended.
    low = (ends - lengths)[np.minimum.accumulate(turns[::-1])[::-1][at]]
    high = ends[np.maximum.accumulate(turns)[at]]
    return order.pick(epoch, order.rows.keys[rows[at]], places < count, (own, low, high - low))


def _runs(order: Order, starts: Ints, epoch: int, first: int, count: int) -> list[Ints]:
    """Return the rows, shard by shard, of a range of the shuffled shards laid end to end."""
    shards = np.arange(len(starts) - 1)
    if order.shuffle:
        shards = np.argsort(random_bits(len(shards), "shards", order.seed, epoch))
    runs, at = [], -first
    for start, stop in zip(starts[shards].tolist(), starts[shards + 1].tolist(), strict=True):
        if -(stop - start) < at < count:
            samples = np.arange(start, stop)
            if order.shuffle:  # Where two ranks share a shard, they get other parts each epoch.
                samples = samples[np.argsort(bits_at(samples, "order", order.seed, epoch))]
            runs.append(samples[max(-at, 0) : count - at])
        at += stop - start
    return runs
