"""The checks that a network's maps, and other numbers from users, pass before a kernel."""

from typing import Any

import numpy as np

from precomp.arrays import Floats
from precomp.arrays import checked_numbers as checked_numbers
from precomp.errors import UsageError


def checked_maps(name: str, value: Any) -> Floats:
    """A batch of maps, `(B, C, H, W)`."""
    maps = checked_numbers(name, value, np.float32)
    if maps.ndim != 4 or 0 in maps.shape[1:]:
        hint = f" For one image, pass {name}[None]." if maps.ndim == 3 else ""
        raise UsageError(
            f"{name} must be (batch, channels, rows, columns), not {maps.shape}.{hint}"
        )
    return maps
