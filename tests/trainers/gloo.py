"""Run a function on gloo ranks, which are forked from one server that has done the slow imports."""

import multiprocessing
import os
import sys
from datetime import timedelta
from multiprocessing.connection import wait

import torch

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["precomp.integrations.transformers", "torchvision", "numba"])


def _one_rank(function, arguments, folder, rank, count):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    os.environ |= dict.fromkeys(["RANK", "LOCAL_RANK"], str(rank))
    os.environ |= dict.fromkeys(["WORLD_SIZE", "LOCAL_WORLD_SIZE"], str(count))
    os.environ |= {"MASTER_ADDR": "127.0.0.1", "OMP_NUM_THREADS": "1"}
    torch.set_num_threads(1)
    meeting, timeout = f"file://{folder}/meet", timedelta(seconds=120)
    torch.distributed.init_process_group("gloo", meeting, timeout, rank=rank, world_size=count)
    torch.save(function(*arguments), folder / f"rank{rank}.pt")
    torch.distributed.destroy_process_group()


def on_ranks(count, folder, function, *arguments):
    """Return what `function(*arguments)` gives on each rank."""
    ranks = [
        _CONTEXT.Process(target=_one_rank, args=(function, arguments, folder, rank, count))
        for rank in range(count)
    ]
    for rank in ranks:
        rank.start()
    try:
        while running := [rank.sentinel for rank in ranks if rank.is_alive()]:
            assert wait(running, 300)
            assert not any(rank.exitcode for rank in ranks)
    finally:
        for rank in ranks:
            rank.kill()
    assert not any(rank.exitcode for rank in ranks)
    return [torch.load(folder / f"rank{rank}.pt", weights_only=False) for rank in range(count)]
