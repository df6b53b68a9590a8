"""Hand batches over as tensors or NumPy arrays. torch is imported only when it is asked for."""

import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from precomp.arrays import Array, Bytes
from precomp.errors import UsageError, check_choice
from precomp.loading.batches.buffers import pageable
from precomp.loading.batches.maker import Batch


class Destination(Protocol):
    @property
    def is_device(self) -> bool:
        """Say whether batches are copied to a device, so that `send` takes `Compact` fields."""

    @property
    def place(self) -> Any:
        """Return the `torch.device` of the batches, or None for NumPy arrays."""

    @property
    def outdated(self) -> bool:
        """Return whether the caller has chosen another device since this one was opened."""

    def allocate(self, size: int) -> Bytes:
        """Return memory to make a batch in."""

    def send(self, arrays: Batch) -> Batch:
        """Start to hand a batch over, on the thread that made it."""

    def hand_over(self, batch: Batch) -> Batch:
        """Finish what `send` returned, on the caller's thread."""


@dataclass(frozen=True)
class _Host:
    wrap: Callable[[Array], Any]
    place: Any = None
    is_device = outdated = False

    def allocate(self, size: int) -> Bytes:
        return pageable(size)

    def send(self, arrays: Batch) -> Batch:
        return {key: self.wrap(array) for key, array in arrays.items()}

    def hand_over(self, batch: Batch) -> Batch:
        return batch


def destination(tensors: str | None, device: object) -> Destination:
    has_torch = importlib.util.find_spec("torch") is not None
    on_host = device is None or str(device) == "cpu"
    if tensors is None:
        tensors = "torch" if has_torch or not on_host else "numpy"
    check_choice("kind of tensors", tensors, ("torch", "numpy"))
    if tensors == "numpy":
        if not on_host:
            raise UsageError(f'device={device!r} needs tensors="torch".')
        return _Host(np.asarray)
    if not has_torch:
        raise UsageError('torch is not installed. Install it, or pass tensors="numpy".')
    import torch

    from precomp.loading.batches.device import open_device

    return _Host(torch.from_numpy, torch.device("cpu")) if on_host else open_device(device)
