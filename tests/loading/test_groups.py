"""Four gloo ranks hold two replicas of a model, each split over two tensor-parallel ranks."""

import json
import os
import pickle
import sys
from datetime import timedelta

import pytest
import torch.distributed as distributed
from torch.distributed.device_mesh import init_device_mesh

from precomp import Evaluator, UsageError
from precomp.loading.order import agreement
from tests.datasets import build, loader
from tests.loading.spawning import run_ranks


def rows(batches):
    return [[b["index"][b["valid"]].tolist(), int(b["image"].sum())] for b in batches]


def score(batches, **options):
    evaluator = Evaluator(batches, sigmas=0.1, **options)
    for batch in batches:
        evaluator.update(batch, batch)
    return json.dumps(evaluator.compute())


def error_of(call):
    try:
        call()
    except UsageError as error:
        return str(error)
    return ""


def one_rank(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    meeting, shards = f"file://{folder}/meet", folder / "shards"
    distributed.init_process_group("gloo", meeting, timedelta(seconds=90), rank=rank, world_size=4)
    group = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp")).get_group("dp")
    first_two, agreement.WAIT_SECONDS = distributed.new_group([0, 1]), 1.0

    def opened(split="train", **options):
        return loader(shards, split, 2, **{"process_group": group} | options)

    def in_step(batches):
        for _ in batches:
            distributed.barrier(group)

    by_number = opened("val", process_group=None, rank=rank // 2, world_size=2)
    found = {
        "rows": rows(opened()),
        "score": score(opened("val")),
        "score by number": score(by_number, process_group=group),
        "a seed for each group": error_of(lambda: in_step(opened(seed=1 + rank % 2))),
        "outsider": error_of(lambda: opened(process_group=first_two)),
        "both": error_of(lambda: opened(rank=0)),
        "other size": error_of(
            lambda: score(opened("val", process_group=None), process_group=group)
        ),
        "copy": error_of(lambda: pickle.dumps(opened())),
    }
    distributed.barrier()
    found["a seed for each rank"] = error_of(lambda: in_step(opened(seed=10 + rank)))
    (folder / f"{rank}.json").write_text(json.dumps(found))
    distributed.barrier()
    distributed.destroy_process_group()


@pytest.fixture(scope="module")
def job(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("groups")
    shards = build(source, folder / "shards", limit=11, views=1)
    score(loader(shards, "val"))  # The ranks then find the kernels compiled.
    run_ranks(one_rank, [(n, folder) for n in range(4)])
    return shards, [json.loads((folder / f"{n}.json").read_text()) for n in range(4)]


pytestmark = pytest.mark.slow


def test_the_ranks_of_one_model_get_the_same_batches_and_the_models_share_the_epoch(job):
    shards, ranks = job
    for n, found in enumerate(ranks):
        assert found["rows"] == rows(loader(shards, "train", 2, rank=n // 2, world_size=2))
    assert sorted(i for found in ranks[::2] for index, _ in found["rows"] for i in index) == [
        *range(11)
    ]


def test_every_rank_gets_the_score_of_one_process(job):
    shards, ranks = job
    expected = score(loader(shards, "val"))
    assert {found[key] for found in ranks for key in ("score", "score by number")} == {expected}


def test_ranks_are_compared_within_their_group(job):
    for n, found in enumerate(job[1]):
        assert found["a seed for each group"] == ""
        assert f"Ranks {n} and {n ^ 2} disagree on the seed" in found["a seed for each rank"]


def test_a_group_that_cannot_serve_is_refused(job):
    for n, found in enumerate(job[1]):
        assert ("this rank belongs to" in found["outsider"]) == (n >= 2)
        assert "either process_group, or rank" in found["both"]
        assert "has 2 ranks, and the Loader shares each pass among 4" in found["other size"]
        assert "Make it in each rank" in found["copy"]
