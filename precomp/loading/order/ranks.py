"""This module finds this process's place among the ranks of a training job."""

import inspect
import os
import sys
import traceback
import warnings
from contextlib import nullcontext
from types import ModuleType
from typing import Any, TypeVar

from precomp.errors import UsageError, whole_number
from precomp.kernels.cores import usable_cores

T = TypeVar("T")

_TASK_VARIABLES = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),  # SLURM_NTASKS is set in a lone batch script too.
)
"""mpirun and srun give each task its number and the count of tasks in these."""
_SHARDING_WRAPPERS = "DataLoaderDispatcher.", "IterableDatasetShard."
"""These classes of accelerate share what they read among the ranks."""


def joined_distributed() -> ModuleType | None:
    """Return torch.distributed if this process has initialised it. This never imports torch."""
    distributed = sys.modules.get("torch.distributed")
    joined = distributed and distributed.is_available() and distributed.is_initialized()
    return distributed if joined else None


class UnknownRank(UsageError):
    """The rank is unknown now, and may become known when torch.distributed is initialised."""


def find_rank(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """Return the rank and world size: as given, else torch.distributed's, else the launcher's."""
    if distributed := joined_distributed():
        found, size = distributed.get_rank(), distributed.get_world_size()
    elif names := _task_variables():
        found, size = variable(names[0]), variable(names[1])
    else:
        found, size = variable("RANK"), variable("WORLD_SIZE") or 1
    world_size = whole_number("world_size", size if world_size is None else world_size, 1)
    if rank is None:
        rank = found if world_size > 1 else 0
    if rank is None:
        raise UnknownRank(
            f"There are {world_size} ranks, and this process's rank is unknown. Pass rank=, or "
            "initialise torch.distributed first."
        )
    return whole_number(f"With world_size={world_size}, rank", rank, 0, world_size - 1), world_size


def group_rank(group: Any) -> tuple[int, int]:
    """Return this process's rank in a process group, and the group's size."""
    distributed = joined_distributed()
    if not (distributed and isinstance(group, distributed.ProcessGroup)):
        raise UsageError(
            "process_group must be a torch.distributed group that this rank belongs to, such as "
            f'mesh.get_group("dp"), not {group!r}.'
        )
    return group.rank(), group.size()


def _task_variables() -> tuple[str, str] | None:
    """Return the variables of mpirun or srun that give the rank, if nothing else gives it."""
    interactive = "SLURM_PTY_PORT" in os.environ  # A script in `srun --pty bash` runs alone.
    if joined_distributed() or variable("WORLD_SIZE"):
        return None
    launchers = _TASK_VARIABLES[:-1] if interactive else _TASK_VARIABLES
    return next((names for names in launchers if variable(names[1])), None)


def check_sharing(world_size: int, detected: bool) -> None:
    """Check, as a pass begins, that it is right to share it among `world_size` ranks."""
    if world_size == 1:
        return
    # accelerate tells a dataset nothing about being wrapped, so only the call stack shows it.
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        in_accelerate = frame.f_globals.get("__name__") == "accelerate.data_loader"
        if in_accelerate and frame.f_code.co_qualname.startswith(_SHARDING_WRAPPERS):
            raise UsageError(
                f"precomp shares each epoch among {world_size} ranks, and accelerate would share "
                "one rank's part out again, so most samples would never be seen. Do not give "
                "accelerator.prepare() a DataLoader around it. Give the Loader itself to the "
                "prepare() of precomp.integrations.accelerate.Accelerator."
            )
    if detected and (names := _task_variables()):
        warnings.warn(
            f"{names[1]} is {world_size}, so precomp shares each epoch among that many tasks. Pass "
            f"world_size={world_size} to confirm that, or world_size=1 if each task trains a model "
            "of its own.",
            stacklevel=3,
        )


def gather_objects(value: T, device: Any = None, group: Any = None) -> list[T]:
    """Return `value` from every rank of `group`. NCCL uses `device`, or else the rank's GPU."""
    import torch

    distributed = torch.distributed
    values: list[Any] = [None] * distributed.get_world_size(group)
    # A group that was initialised without a backend names the one it got only in its config.
    over_nccl = "nccl" in distributed.get_backend(
        group
    ) or "nccl" in distributed.get_backend_config(group)
    with torch.cuda.device(_collective_gpu(device)) if over_nccl else nullcontext():
        distributed.all_gather_object(values, value, group)
    return values


def _collective_gpu(device: object) -> int:
    """Return the GPU for this rank's part in an NCCL collective, which no other rank may use."""
    import torch

    for place in (device, getattr(torch.distributed.group.WORLD, "bound_device_id", None)):
        if isinstance(place, torch.device) and place.type == "cuda" and place.index is not None:
            return place.index
    return torch.cuda.current_device() or local_gpu()


def local_gpu() -> int:
    """Return LOCAL_RANK's GPU. A launcher may show each rank only its own."""
    import torch

    return (variable("LOCAL_RANK") or 0) % max(torch.cuda.device_count(), 1)


def variable(name: str) -> int | None:
    """Return an environment variable as a whole number, or None if it is empty."""
    text = os.environ.get(name, "").strip()
    if text and not text.isdecimal():
        raise UsageError(f"The environment variable {name} must be a whole number, not {text!r}.")
    return int(text) if text else None


def default_threads(decodes: bool, world_size: int) -> int:
    """Return the number of loader threads for this rank's share of the cores.

    Copying is bound by memory, so it takes a few threads at most, and leaves the trainer a core.
    """
    cores, machine = usable_cores(), os.cpu_count() or 1
    # A launcher may have bound each rank to its own share already.
    share = min(cores, machine // local_ranks(world_size))
    if variable("LOCAL_WORLD_SIZE"):  # torchrun binds none, so all share what the job was given.
        share = cores // local_ranks(world_size)
    return max(1, min(share, 16) if decodes else min(share - 1, 4))


def local_ranks(world_size: int) -> int:
    """Return the number of ranks on this machine."""
    for name in ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_NTASKS_PER_NODE"):
        if (text := os.environ.get(name, "").strip()).isdecimal() and int(text):
            return int(text)
    # Spawned ranks are told nothing. There is one for each GPU, or else all are here.
    torch = sys.modules.get("torch")
    if distributed := joined_distributed():  # A loader may serve only one group of them.
        world_size = distributed.get_world_size()
    return min(world_size, (torch and torch.cuda.device_count()) or world_size)
