import json
import os
import sys
from datetime import timedelta
from itertools import islice

import pytest
import torch
import torch.distributed as distributed

from precomp import Loader, UsageError, normalize
from precomp.loading.order import agreement
from precomp.loading.order.ranks import gather_objects
from tests.datasets import build, loader
from tests.loading.spawning import run_ranks


def train(batches, wrap=lambda model: model):
    torch.manual_seed(0)
    model = torch.nn.Conv2d(3, 6, 8, 8)
    shared, optimizer = wrap(model), torch.optim.SGD(model.parameters(), 0.005)
    for batch in (batch for _ in range(2) for batch in batches):
        error = (shared(normalize(batch["image"])) - batch["heatmaps"]).square()
        loss = (error * batch["loss_mask"]).mean(dim=(1, 2, 3)).sum() / batches.batch_size
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return model.weight.detach()


def attempt(batches, in_step=False):
    """Return how many batches a pass gave, and its error."""
    count = 0
    try:
        for _ in batches:
            count += 1
            if in_step:
                distributed.barrier()
    except UsageError as error:
        return count, str(error)
    return count, None


def disagreements(folder, rank):
    def opened(name="shards", epoch=0, position=0, **options):
        batches = loader(folder / name, **{"batch_size": 4} | options)
        batches.load_state_dict(batches.state_dict() | {"epoch": epoch, "position": position})
        return batches

    odd = {
        "seed": {"seed": 1},
        "batch_size": {"batch_size": 8},
        "dataset": {"name": "other"},
        "epoch": {"epoch": 3},
        "position": {"position": 8},
        "drop_last": {"drop_last": True},
    }
    for name, options in odd.items():
        yield name, attempt(opened(**options if rank else {}), in_step=True)
    yield "corrected", attempt(opened(), in_step=True)


def lone_passes(folder, rank):
    batches = loader(folder / "shards", batch_size=4, seed=7)
    for epoch, (name, count) in enumerate({"a look": 1, "three": 3, "a whole pass": None}.items()):
        if rank == 0:
            list(islice(batches, count))
        distributed.barrier()
        batches.set_epoch(2 * epoch + 10)
        yield f"{name}, then set_epoch", attempt(batches, in_step=True)

    next(iter(batches))
    yield "a look on all ranks", attempt(batches, in_step=True)
    if rank == 0:
        next(iter(loader(folder / "shards", batch_size=2)))
    yield "a look at another loader", attempt(batches, in_step=True)
    looking = (rank or next(iter(batches)) for _ in batches)
    yield "looks within a pass", attempt(islice(looking, 3), in_step=True)
    batches.set_epoch(30)
    yield "many epochs at any pace", attempt(b for _ in range(20) for b in batches)
    if rank == 0:
        next(iter(batches))
    yield "a look without set_epoch", attempt(batches)


def restart(folder, rank):
    """Leave a pass open as a killed rank does, and resume as a new process on the same store."""
    batches = loader(folder / "shards", batch_size=4, seed=9)
    killed = iter(batches)
    next(killed)
    state = batches.state_dict()
    distributed.barrier()
    agreement.LEDGER.reset()
    resumed = loader(folder / "shards", batch_size=4)
    resumed.load_state_dict(state)
    if rank:
        distributed.barrier()  # So rank 0 finds only what rank 1 posted before the restart.
    result = attempt(resumed)
    if not rank:
        distributed.barrier()
    yield "restart", result


def one_rank(batches, rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    torch.set_num_threads(1)
    meeting, timeout = f"file://{folder}/meet", timedelta(seconds=60)
    distributed.init_process_group("gloo", meeting, timeout, rank=rank, world_size=2)
    torch.save(train(batches, torch.nn.parallel.DistributedDataParallel), folder / f"{rank}.pt")
    agreement.WAIT_SECONDS, results = 1.0, {}
    for cases in (restart, disagreements, lone_passes):
        for name, result in cases(folder, rank):
            results[name] = gather_objects(result)
    if rank == 0:
        (folder / "results.json").write_text(json.dumps(results))
    distributed.destroy_process_group()


@pytest.fixture(scope="module")
def job(source, tmp_path_factory):
    """Run two ranks on an odd number of samples, with a loader made before they met."""
    folder = tmp_path_factory.mktemp("job")
    for name, seed in (("shards", 0), ("other", 1)):
        build(source, folder / name, limit=37, views=2, split="train", seed=seed)
    batches = Loader(folder / "shards", batch_size=4)
    run_ranks(one_rank, [(batches, n, folder) for n in range(2)])
    return folder, json.loads((folder / "results.json").read_text())


@pytest.mark.slow
def test_two_ranks_reach_the_weights_of_one_with_the_doubled_batch(job):
    folder, _ = job
    expected = train(Loader(folder / "shards", batch_size=8))
    for n in range(2):
        torch.testing.assert_close(torch.load(folder / f"{n}.pt"), expected, rtol=0, atol=1e-6)
    assert (train(Loader(folder / "shards", batch_size=8, seed=1)) - expected).abs().max() > 1e-4


@pytest.mark.parametrize(
    "name", ["seed", "batch_size", "dataset", "epoch", "position", "drop_last"]
)
def test_ranks_that_disagree_both_raise_before_their_first_batch(job, name):
    for count, error in job[1][name]:
        assert count == 0
        assert f"disagree on the {name} (" in error


def test_a_look_that_leaves_one_rank_an_epoch_ahead_raises(job):
    results = job[1]["a look without set_epoch"]
    assert any("disagree on the epoch" in str(error) for _, error in results)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("corrected", 5),
        ("a look, then set_epoch", 5),
        ("three, then set_epoch", 5),
        ("a whole pass, then set_epoch", 5),
        ("a look on all ranks", 5),
        ("a look at another loader", 5),
        ("looks within a pass", 3),
        ("many epochs at any pace", 100),
        ("restart", 4),
    ],
)
def test_ranks_that_agree_go_on(job, name, count):
    assert job[1][name] == [[count, None]] * 2
