import copy
import json
import pickle

import numpy as np
import pytest

from precomp import UsageError
from tests.datasets import build, loader
from tests.loading.test_order import rows

TINY = {"size": "16x16", "margin": 16}


@pytest.fixture(scope="module")
def sizes(source, tmp_path_factory):
    root = tmp_path_factory.mktemp("sizes")
    return {
        n: build(source, root / str(n), split="train", limit=n, views=2, set=TINY)
        for n in (1, 2, 7, 24, 37, 70)
    }


def job(path, batch_size, world_size, state=None, **options):
    ranks = [
        loader(path, batch_size=batch_size, rank=rank, world_size=world_size, threads=1, **options)
        for rank in range(world_size)
    ]
    for rank in ranks if state else ():
        rank.load_state_dict(json.loads(json.dumps(state)))
    return ranks


def run(ranks, steps=None):
    """The valid rows of a pass, in the order of the ranks' turns."""
    found = []
    for step, batches in enumerate(zip(*ranks, strict=True) if steps != 0 else ()):
        each = [rows([batch]) for batch in batches]
        found += [row for turn in zip(*each, strict=True) for row in turn if row[1]]
        if step + 1 == steps:
            break
    return found


@pytest.mark.parametrize("trial", range(60))
def test_an_epoch_stopped_and_resumed_on_any_ranks_and_batches_is_the_same_epoch(sizes, trial):
    random = np.random.default_rng(trial)
    samples, epoch = int(random.choice(list(sizes))), int(random.integers(5))
    (alone,) = job(sizes[samples], 1000, 1, seed=trial)
    alone.set_epoch(epoch)
    whole, following = rows(alone), rows(alone)
    assert sorted(index for index, _, _ in whole) == list(range(samples))

    found, state = [], alone.state_dict() | {"epoch": epoch}
    while state["epoch"] == epoch:
        batch_size, world_size = random.integers(1, (9, 6)).tolist()
        ranks = job(sizes[samples], batch_size, world_size, state)
        assert {len(rank) for rank in ranks} == {-(-samples // (batch_size * world_size))}
        found += run(ranks, int(random.integers(len(ranks[0]) + 1)))
        state, *others = (rank.state_dict() for rank in ranks)
        assert all(other == state for other in others)
    assert found == whole
    assert run(ranks) == run(job(sizes[samples], 3, 2, state)) == following


@pytest.mark.parametrize("drop_last", [False, True])
def test_the_state_at_every_step_gives_the_same_batches_from_there(sizes, drop_last):
    def opened():
        return loader(sizes[37], batch_size=5, rank=1, world_size=2, threads=3, drop_last=drop_last)

    first = opened()
    seen = [(batch, first.state_dict()) for _ in range(3) for batch in first]
    for step, (_, state) in enumerate(seen, 1):
        second = opened()
        second.load_state_dict(state)
        rest = []
        for epoch in range(state["epoch"], 3):
            second.set_epoch(epoch)
            rest += second
        for found, (expected, _) in zip(rest, seen[step:], strict=True):
            assert all(np.array_equal(found[key], expected[key]) for key in expected)
    assert len(json.dumps(seen[-1][1])) < 200


def test_a_resume_reads_nothing_of_what_went_before(sizes, monkeypatch):
    batches = loader(sizes[70], batch_size=10, shuffle=False)
    batches.load_state_dict(batches.state_dict() | {"position": 20})
    fetched, fetch = [], batches._shards.fetch
    monkeypatch.setattr(
        batches._shards, "fetch", lambda picks, *rest: fetched.append(picks) or fetch(picks, *rest)
    )
    assert next(iter(batches))["index"][0] == 20
    assert min(picks.index.min() for picks in fetched if picks.epoch == 0) == 20


def test_a_rest_too_short_for_a_whole_batch_is_an_empty_pass(sizes):
    first = loader(sizes[7], batch_size=4)
    next(iter(first))
    second = loader(sizes[7], batch_size=5, drop_last=True)
    second.load_state_dict(first.state_dict())
    assert rows(second) == []
    assert rows(second) == rows(first)[:5]


def test_a_foreign_state_is_refused_or_else_starts_the_next_epoch(sizes, built):
    first = loader(sizes[24], batch_size=4, seed=5)
    first.set_epoch(3)
    at_start = first.state_dict()
    next(iter(first))
    rebuilt = loader(sizes[37])
    with pytest.raises(UsageError, match=r"another dataset.*strict=False"):
        rebuilt.load_state_dict(first.state_dict())
    assert rebuilt.state_dict() == loader(sizes[37]).state_dict()
    for state, epoch in ((at_start, 3), (first.state_dict(), 4)):
        expected = loader(sizes[37], seed=5)
        expected.set_epoch(epoch)
        rebuilt.load_state_dict(state, strict=False)
        assert rows(rebuilt) == rows(expected)

    same = loader(sizes[24])
    same.load_state_dict(first.state_dict(), strict=False)
    assert len(rows(same)) == 20
    with pytest.raises(UsageError, match="shuffle=True"):
        loader(sizes[24], shuffle=False).load_state_dict(first.state_dict())
    with pytest.raises(UsageError, match="from the split train"):
        loader(built["raw"], "val").load_state_dict(loader(built["raw"]).state_dict())


@pytest.mark.parametrize("change", [{"epoch": -1}, {"position": "3"}, {"seed": None}, None])
def test_what_is_no_state_is_refused(sizes, change):
    batches = loader(sizes[7])
    with pytest.raises(UsageError, match="state_dict"):
        batches.load_state_dict(change and batches.state_dict() | change, strict=False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_stands_where_the_loader_did(sizes, duplicate):
    batches = loader(sizes[24], batch_size=5, seed=2)
    batches.load_state_dict(batches.state_dict() | {"epoch": 2, "position": 10})
    assert rows(duplicate(batches)) == rows(batches)
    assert rows(duplicate(batches)) == rows(batches)


def test_a_state_loaded_after_iter_counts_in_full(sizes):
    first = loader(sizes[24], batch_size=4, seed=5)
    rest = iter(first)
    next(rest)
    second = loader(sizes[24], batch_size=4)
    early = iter(second)
    second.load_state_dict(first.state_dict())
    assert rows(early) == rows(rest)


def test_a_look_at_a_batch_within_a_pass_changes_nothing(sizes):
    plain, looked = (loader(sizes[24], batch_size=10) for _ in range(2))
    for _ in range(2):
        for expected, batch in zip(plain, looked, strict=True):
            assert rows([batch]) == rows([expected])
            assert looked.state_dict() == plain.state_dict()
            if len(batch["index"]) == 10:
                next(iter(looked))
