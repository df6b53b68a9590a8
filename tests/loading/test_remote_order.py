import itertools

import numpy as np
import pytest

from precomp.loading.order.remote import remote_epoch, window
from precomp.loading.order.sampler import Order
from precomp_schemas.manifest import Layout

LAYOUT = Layout((64, 64), (96, 80), 4, True, "x", (), ())


def ranks(sizes, world_size, seed=0, shuffle=True):
    starts = np.cumsum([0, *sizes])
    orders = [
        Order(int(starts[-1]), 3, LAYOUT, seed, shuffle, True, rank, world_size)
        for rank in range(world_size)
    ]
    return starts, orders


@pytest.mark.parametrize("seed", range(40))
def test_each_sample_comes_once_with_its_local_crop_and_any_position_resumes(seed):
    random = np.random.default_rng(seed)
    sizes = random.integers(1, random.choice([3, 30]), random.integers(1, random.choice([3, 60])))
    starts, orders = ranks(sizes, int(random.integers(1, 7)), seed, shuffle=seed % 4 > 0)
    seen, crops, local_crops = [], {}, {}
    for order in orders:
        picks, local = remote_epoch(order, starts, 5, 0), order.epoch(5)
        assert picks.view == local.view
        assert picks.valid.tolist() == local.valid.tolist()
        seen += picks.index[picks.valid].tolist()
        crops |= zip(picks.index.tolist(), picks.crops.tolist(), strict=True)
        local_crops |= zip(local.index.tolist(), local.crops.tolist(), strict=True)
        row = int(random.integers(len(picks.index)))
        rest = remote_epoch(order, starts, 5, row * len(orders))
        assert rest.index.tolist() == picks.index[row:].tolist()
        assert rest.valid.tolist() == picks.valid[row:].tolist()

        shards = np.searchsorted(starts, picks.index[picks.valid], side="right")
        for cut in range(len(shards)):
            assert len(set(shards[:cut]) & set(shards[cut:])) <= window(len(sizes), order)
    assert (sorted(seen) if orders[0].shuffle else seen) == list(range(starts[-1]))
    assert crops == local_crops


def test_a_rank_touches_at_most_one_shard_beyond_its_share():
    starts, orders = ranks([50] * 33, 4)
    for order, epoch in itertools.product(orders, range(10)):
        assert len(set(remote_epoch(order, starts, epoch, 0).index // 50)) <= 9


def test_batches_mix_a_window_of_shards_and_change_with_epoch_and_seed():
    starts, (order,) = ranks([200] * 64, 1)
    index = remote_epoch(order, starts, 1, 0).index
    assert np.mean([len(set(batch // 200)) for batch in index.reshape(-1, 64)]) > 7
    other_seed = remote_epoch(ranks([200] * 64, 1, seed=1)[1][0], starts, 0, 0).index
    for other in (remote_epoch(order, starts, 0, 0).index, other_seed):
        assert (other // 200 == index // 200).mean() < 0.1
