"""This process's place among the ranks of a training job."""

import os
import sys
from types import ModuleType

from precomp.errors import UsageError, whole_number
from precomp.machine import usable_cores


def joined_distributed() -> ModuleType | None:
    """torch.distributed, if this process has initialised it. This never imports torch."""
    distributed = sys.modules.get("torch.distributed")
    joined = distributed and distributed.is_available() and distributed.is_initialized()
    return distributed if joined else None


class UnknownRank(UsageError):
    """It may become known, when torch.distributed is initialised."""


def find_rank(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """What is given, else what torch.distributed says, else torchrun's variables."""
    if distributed := joined_distributed():
        found, size = distributed.get_rank(), distributed.get_world_size()
    else:
        found, size = variable("RANK"), variable("WORLD_SIZE") or 1
    world_size = whole_number("world_size", size if world_size is None else world_size, 1)
    if rank is None:
        rank = found if world_size > 1 else 0
    if rank is None:
        raise UnknownRank(
            f"There are {world_size} ranks, and nothing says which this is. Pass rank=, or "
            "initialise torch.distributed first."
        )
    return whole_number(f"With world_size={world_size}, rank", rank, 0, world_size - 1), world_size


def variable(name: str) -> int | None:
    text = os.environ.get(name, "").strip()
    if text and not text.isdecimal():
        raise UsageError(f"The environment variable {name} must be a whole number, not {text!r}.")
    return int(text) if text else None


def default_threads(decodes: bool, world_size: int) -> int:
    """This rank's share of the cores.

    Copying is bound by memory, so it takes a few threads at most, and leaves the trainer a core.
    """
    cores, machine = usable_cores(), os.cpu_count() or 1
    # A launcher may have bound each rank to its own share already.
    share = min(cores, machine // local_ranks(world_size))
    if variable("LOCAL_WORLD_SIZE"):  # torchrun binds none, so all share what the job was given.
        share = cores // local_ranks(world_size)
    return max(1, min(share, 16) if decodes else min(share - 1, 4))


def local_ranks(world_size: int) -> int:
    for name in ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_NTASKS_PER_NODE"):
        if (text := os.environ.get(name, "").strip()).isdecimal() and int(text):
            return int(text)
    # Spawned ranks are told nothing. There is one for each GPU, or else all are here.
    torch = sys.modules.get("torch")
    return min(world_size, (torch and torch.cuda.device_count()) or world_size)
