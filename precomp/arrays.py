"""Modules share these array types, and convert users' arrays and tensors here."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from precomp.errors import UsageError

Array = NDArray[Any]
Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]


def as_array(value: Any) -> Array:
    """Return a NumPy array for anything like one, or for a torch tensor on any device."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        if str(value.dtype) == "torch.bfloat16":  # NumPy lacks this type.
            value = value.float()
    return np.asarray(value)


def checked_numbers(name: str, value: Any, dtype: DTypeLike | None = None) -> Array:
    """Return a user's array or tensor as a contiguous array, or raise UsageError about `name`."""
    try:
        array = as_array(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"{name} must be one array of numbers ({error}).") from None
    if array.dtype.kind not in "biufV" or array.dtype.names:  # JAX's bfloat16 is of kind V.
        raise UsageError(f"{name} must be an array of numbers, not of {array.dtype}.")
    return np.asarray(array, dtype, order="C")
