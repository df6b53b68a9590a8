"""The checks that a network's maps, and other numbers from users, pass before a kernel."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from precomp.arrays import Array, Floats, as_array
from precomp.errors import UsageError


def checked_numbers(name: str, value: Any, dtype: DTypeLike | None = None) -> Array:
    """A contiguous array, from anything like an array or a tensor."""
    try:
        array = as_array(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"{name} must be one array of numbers ({error}).") from None
    if array.dtype.kind not in "biufV" or array.dtype.names:  # JAX's bfloat16 is of kind V.
        raise UsageError(f"{name} must be an array of numbers, not of {array.dtype}.")
    return np.asarray(array, dtype, order="C")


def checked_maps(name: str, value: Any) -> Floats:
    """A batch of maps, `(B, C, H, W)`."""
    maps = checked_numbers(name, value, np.float32)
    if maps.ndim != 4 or 0 in maps.shape[1:]:
        hint = f" For one image, pass {name}[None]." if maps.ndim == 3 else ""
        raise UsageError(
            f"{name} must be (batch, channels, rows, columns), not {maps.shape}.{hint}"
        )
    return maps
