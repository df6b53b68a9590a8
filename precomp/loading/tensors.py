"""Batches as torch tensors or NumPy arrays. torch is imported only when it is asked for."""

import importlib.util
from collections.abc import Callable
from typing import Any

from precomp.errors import UsageError, check_choice
from precomp.loading.ranks import variable

Batch = dict[str, Any]


def converter(tensors: str | None, device: Any) -> Callable[[Batch], Batch]:
    """The function that turns a batch of arrays into what the caller asked for."""
    has_torch = importlib.util.find_spec("torch") is not None
    on_host = device is None or str(device) == "cpu"
    if tensors is None:
        tensors = "torch" if has_torch or not on_host else "numpy"
    check_choice("kind of tensors", tensors, ("torch", "numpy"))
    if tensors == "numpy":
        if not on_host:
            raise UsageError(f'device={device!r} needs tensors="torch".')
        return dict
    if not has_torch:
        raise UsageError('torch is not installed. Install it, or pass tensors="numpy".')
    import torch

    if on_host:
        return lambda batch: {key: torch.from_numpy(array) for key, array in batch.items()}
    place = _torch_device(device)
    return lambda batch: {key: torch.from_numpy(array).to(place) for key, array in batch.items()}


def _torch_device(device: Any) -> Any:
    import torch

    try:
        if str(device) == "cuda" and (local := variable("LOCAL_RANK")) is not None:
            # A launcher may show each rank only its own GPU.
            device = f"cuda:{local if torch.cuda.device_count() > 1 else 0}"
        return torch.empty(0, device=device).device
    except (AssertionError, RuntimeError, TypeError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise UsageError(f'torch cannot use device={device!r}: {cause}. Try "cpu".') from error
