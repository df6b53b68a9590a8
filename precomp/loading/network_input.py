"""Turn a batch's bytes into a network's floats, on the batch's own device."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal, TypeVar, cast

import numpy as np

from precomp.errors import UsageError, check_choice, whole_number
from precomp_schemas.recipe import IGNORE

Images = TypeVar("Images")

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def normalize(
    images: Images,
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
    *,
    gain: float = 0.0,
    generator: Any = None,
) -> Images:
    """Convert uint8 `(B, 3, H, W)` or `(B, H, W, 3)` to float32 `(images / 255 - mean) / std`.

    With a `gain`, each channel of each image is first multiplied by a draw from 1 ± gain, and
    clipped to white. `generator` is a torch or NumPy one, for those draws.
    """
    pixels: Any = images
    kind, shape = str(getattr(pixels, "dtype", type(pixels))), tuple(getattr(pixels, "shape", ()))
    if not kind.endswith("uint8") or len(shape) < 3 or 3 not in (shape[-3], shape[-1]):
        raise UsageError(f'normalize takes batch["image"], uint8 (B, 3, H, W), not {kind} {shape}.')
    if len(mean) != 3 or len(std) != 3 or not all(value > 0 for value in std):
        raise UsageError("normalize takes three means, and three standard deviations above 0.")
    if not 0 <= gain <= 1:
        raise UsageError(f"gain must be from 0 to 1, not {gain}.")
    if not hasattr(pixels, "detach"):
        pixels = np.asarray(pixels)
    device = None if isinstance(pixels, np.ndarray) else pixels.device
    channels = (3, 1, 1) if shape[-3] == 3 else (1, 1, 3)
    # Every step works in place, since mapping a fresh array costs more than the arithmetic.
    result = pixels.astype(np.float32) if device is None else pixels.float()
    if gain:
        draws = _uniform((*shape[:-3], *channels), device, generator)
        result *= draws * (2 * gain) + (1 - gain)
        result = result.clip(0, 255, out=result) if device is None else result.clamp_(0, 255)
    scale, shift = _coefficients(tuple(map(float, mean)), tuple(map(float, std)), device)
    result *= scale.reshape(channels)
    result += shift.reshape(channels)
    return cast(Images, result)


def _uniform(shape: tuple[int, ...], device: Any, generator: Any) -> Any:
    if device is None:
        return (generator or np.random).random(shape).astype(np.float32)
    import torch

    place = device if generator is None else generator.device
    return torch.rand(shape, generator=generator, device=place).to(device)


@lru_cache(maxsize=32)
def _coefficients(mean: tuple[float, ...], std: tuple[float, ...], device: Any) -> Any:
    """Return the scale and shift. They are cached, since the host waits for a copy to a GPU."""
    values = np.array([np.divide(1 / 255, std), -np.divide(mean, std)], np.float32)
    if device is None:
        return tuple(values)
    import torch

    with torch.inference_mode(False):
        return tuple(torch.from_numpy(part).to(device) for part in values)


def one_hot(ids: Images, classes: int, layout: Literal["nchw", "nhwc"] = "nchw") -> Images:
    """Expand class ids to float32, with all zeros for ignore.

    The classes come before the last two axes, as in `(B, cameras, classes, H, W)`, or with
    `layout="nhwc"` after all of them.
    """
    values: Any = ids
    check_choice("layout", layout, ("nchw", "nhwc"))
    classes = whole_number("classes", classes, 1, IGNORE)
    kind, shape = str(getattr(values, "dtype", type(ids))), tuple(getattr(values, "shape", ()))
    if "int" not in kind or len(shape) < 2:
        raise UsageError(f"one_hot takes label maps of whole numbers, not {kind} {shape}.")
    last = layout == "nhwc"
    spread = values[..., None] if last else values[..., None, :, :]
    along = (classes,) if last else (classes, 1, 1)
    if not hasattr(values, "detach"):
        each = np.arange(classes, dtype=np.uint8).reshape(along)
        return cast(Images, (np.asarray(spread) == each).astype(np.float32))
    import torch

    numbers = torch.arange(classes, dtype=torch.uint8, device=values.device).reshape(along)
    return cast(Images, (spread == numbers).float())
