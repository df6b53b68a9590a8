import threading
import time

import numpy as np
import pytest

from precomp import UsageError
from precomp.loading.batches import waits
from precomp.loading.batches.prefetch import Prefetch
from precomp.loading.order import ranks
from tests.datasets import loader
from tests.loading.test_order import rows
from tests.threads import still_running


def watch_fetches(batches, monkeypatch):
    fetched, fetch = [], batches._shards.fetch

    def watched(picks, *rest):
        fetched.append((picks.epoch, picks.start))
        return fetch(picks, *rest)

    monkeypatch.setattr(batches._shards, "fetch", watched)
    return fetched


def test_the_next_epoch_is_made_ahead_and_kept_through_a_validation_pass(built, monkeypatch):
    batches = loader(built["raw"], batch_size=10, threads=2)
    fetched, epoch = watch_fetches(batches, monkeypatch), iter(batches)
    for _ in range(len(batches)):  # As Lightning does, never past the end.
        next(epoch)
    del epoch
    assert len(rows(loader(built["raw"], "val"))) == 5
    assert not still_running("precomp")
    assert sorted(fetched)[7:] == [(1, 0), (1, 10), (1, 20)]

    batches.set_epoch(1)
    fresh = loader(built["raw"])
    fresh.set_epoch(1)
    assert rows(batches) == rows(fresh)
    assert len(set(fetched)) == len(fetched)


def test_what_was_made_ahead_is_dropped_when_another_epoch_is_asked_for(built):
    batches = loader(built["raw"], batch_size=10)
    first = rows(batches)
    epoch = iter(batches)
    batches.set_epoch(0)
    assert rows(epoch) == first


def test_stats_tell_the_waiting_from_the_training(built, monkeypatch):
    clock = [100.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    add = waits.Waits.add

    def after_a_second(self, asked):
        clock[0] += 1
        add(self, asked)

    monkeypatch.setattr(waits.Waits, "add", after_a_second)
    batches = loader(built["raw"], batch_size=35)
    nothing = batches.stats()
    for _ in (batch for _ in range(2) for batch in batches):
        clock[0] += 4
    expected = {"batches": 4, "seconds": 16, "wait_seconds": 4, "wait_share": 0.25}
    assert batches.stats() == batches.stats(reset=True) == expected
    assert batches.stats() == nothing == dict.fromkeys(expected, 0)


def test_a_transform_sees_each_batch_once_in_order_on_the_callers_thread(built):
    threads = []

    def darken(batch):
        threads.append(threading.current_thread())
        return batch | {"image": batch["image"] // 2, "step": len(threads)}

    found = list(loader(built["raw"], batch_size=30, transform=darken))
    assert [batch["step"] for batch in found] == [1, 2, 3]
    assert threads == [threading.current_thread()] * 3
    for dark, plain in zip(found, loader(built["raw"], batch_size=30), strict=True):
        np.testing.assert_array_equal(dark["image"], plain["image"] // 2)


@pytest.mark.parametrize(
    ("transform", "error"),
    [(lambda _: None, UsageError), (lambda _: next(iter(())), RuntimeError), (int, TypeError)],
)
def test_a_failing_transform_raises_and_its_batch_is_not_counted(built, transform, error):
    batches = loader(built["raw"], batch_size=10, transform=transform)
    with pytest.raises(error):
        list(batches)
    assert batches.state_dict()["position"] == 0


@pytest.mark.parametrize(
    ("cores", "machine", "variables", "world_size", "expected"),
    [
        (8, 8, {}, 1, (4, 8)),
        (64, 64, {}, 1, (4, 16)),
        (24, 24, {"LOCAL_WORLD_SIZE": "8"}, 16, (2, 3)),
        (16, 128, {"LOCAL_WORLD_SIZE": "8"}, 8, (1, 2)),
        (6, 48, {"SLURM_NTASKS_PER_NODE": "8"}, 32, (4, 6)),
        (12, 12, {}, 4, (2, 3)),
        (2, 2, {"LOCAL_WORLD_SIZE": "8"}, 8, (1, 1)),
    ],
)
def test_local_ranks_share_the_cores(monkeypatch, cores, machine, variables, world_size, expected):
    monkeypatch.setattr(ranks, "usable_cores", lambda: cores)
    monkeypatch.setattr("os.cpu_count", lambda: machine)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert tuple(ranks.default_threads(jpeg, world_size) for jpeg in (False, True)) == expected


def test_a_slow_readers_queue_is_filled_by_another_thread():
    fillers, made = [], [threading.Event() for _ in range(6)]

    def jobs():
        for event in made:
            fillers.append(threading.current_thread().name)
            yield event.set

    ahead = Prefetch(jobs(), 1)
    for step in range(3):
        assert made[step + 1].wait(30)
        while len(ahead._queue) < 2:
            made[step + 2].wait(0.001)
        ahead._queue[-1].result()
        ahead.take()
    assert made[4].wait(30)
    assert fillers[2:5] == ["precomp-pacer"] * 3
    del ahead
    assert not still_running("precomp")
