"""Batches as torch tensors or NumPy arrays. torch is imported only when it is asked for."""

import importlib.util
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeVar, cast

import numpy as np

from precomp.errors import UsageError, check_choice
from precomp.loading.ranks import variable

Batch = dict[str, Any]
Images = TypeVar("Images")

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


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

    place = _torch_device("cpu" if device is None else device)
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


def normalize(
    images: Images, mean: Sequence[float] = IMAGENET_MEAN, std: Sequence[float] = IMAGENET_STD
) -> Images:
    """uint8 `(..., 3, H, W)` to float32 `(images / 255 - mean) / std`, where the images lie."""
    pixels: Any = images
    kind, shape = str(getattr(pixels, "dtype", type(pixels))), tuple(getattr(pixels, "shape", ()))
    if not kind.endswith("uint8") or shape[-3:-2] != (3,):
        raise UsageError(f'normalize takes batch["image"], uint8 (B, 3, H, W), not {kind} {shape}.')
    if len(mean) != 3 or len(std) != 3 or not all(value > 0 for value in std):
        raise UsageError("normalize takes three means, and three standard deviations above 0.")
    device = None if isinstance(pixels, np.ndarray) else pixels.device
    scale, shift = _coefficients(tuple(map(float, mean)), tuple(map(float, std)), device)
    result = pixels * scale
    result += shift
    return cast(Images, result)


@lru_cache(maxsize=32)
def _coefficients(mean: tuple[float, ...], std: tuple[float, ...], device: Any) -> Any:
    """Kept, because a copy to a GPU makes the host wait for it."""
    values = np.array([np.divide(1 / 255, std), -np.divide(mean, std)], np.float32)[..., None, None]
    if device is None:
        return tuple(values)
    import torch

    with torch.inference_mode(False):
        return tuple(torch.from_numpy(part).to(device) for part in values)
