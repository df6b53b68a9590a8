"""Users' maps and keypoints pass these checks before they reach a kernel."""

from typing import Any

import numpy as np

from precomp.arrays import Array, Floats, checked_numbers
from precomp.errors import UsageError


def checked_maps(name: str, value: Any) -> Floats:
    """Return a batch of maps as float32 `(B, C, H, W)`."""
    maps = checked_numbers(name, value, np.float32)
    if maps.ndim != 4 or 0 in maps.shape[1:]:
        hint = f" For one image, pass {name}[None]." if maps.ndim == 3 else ""
        raise UsageError(
            f"{name} must be (batch, channels, rows, columns), not {maps.shape}.{hint}"
        )
    return maps


def checked_keypoints(keypoints: Array) -> Floats:
    """Return finite float32 `(people, joints, 3)` keypoints."""
    people = np.ascontiguousarray(keypoints, np.float32)
    if people.ndim != 3 or people.shape[2] != 3:
        raise UsageError(f"keypoints must be (people, joints, 3), not {people.shape}.")
    if not np.isfinite(people).all():
        raise UsageError("keypoints must be finite. Give unlabelled joints as 0, 0, 0.")
    return people


def map_shape(size: tuple[int, int], stride: int) -> tuple[int, int]:
    """Return the rows and columns of cells in an image of (width, height)."""
    if stride < 1 or size[0] % stride or size[1] % stride:
        raise UsageError(f"The size {size} must be a multiple of the stride, {stride}.")
    return size[1] // stride, size[0] // stride
