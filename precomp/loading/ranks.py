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
        raise UsageError(
            f"There are {world_size} ranks, and nothing says which this is. Pass rank=, or make "
            "the Loader after torch.distributed has been initialised."
        )
    return whole_number(f"With world_size={world_size}, rank", rank, 0, world_size - 1), world_size


def variable(name: str) -> int | None:
    text = os.environ.get(name, "").strip()
    if text and not text.isdecimal():
        raise UsageError(f"The environment variable {name} must be a whole number, not {text!r}.")
    return int(text) if text else None


def default_threads(decodes: bool) -> int:
    """This rank's share of the cores. Copying is bound by memory, so a few threads are enough."""
    share = usable_cores() // (variable("LOCAL_WORLD_SIZE") or 1)
    return max(1, min(share, 16 if decodes else 4))
