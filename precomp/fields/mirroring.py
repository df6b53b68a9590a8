"""Several kinds of field share these parts of their flip rules."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from precomp.errors import UsageError


def check_order(name: str, what: str, order: Sequence[int] | None, length: int) -> None:
    """Raise ValueError unless `order` is None, or a permutation of `length` things."""
    if order is not None and (len(order) != length or sorted(order) != list(range(length))):
        raise ValueError(f"the flip rule of {name} must give each {what} its own place")


def mirror_maps(
    name: str, maps: Any, last: bool, axis: str, channels: Sequence[int], signs: Sequence[int] = ()
) -> Any:
    """Reverse `axis` of a batch of maps, and move channel `c` to `channels[c]`, times `signs[c]`.

    `maps` is an array or a tensor, and `last` says whether its channels are last.
    """
    if maps.ndim != 4 or maps.shape[3 if last else 1] != len(channels):
        raise UsageError(
            f"{name} must be {maps_text(len(channels), last)}, not {tuple(maps.shape)}."
        )
    origins = np.argsort(channels).tolist()
    moved = maps[..., origins] if last else maps[:, origins]
    if negated := [to for to, sign in zip(channels, signs, strict=False) if sign < 0]:
        moved[(..., negated) if last else (slice(None), negated)] *= -1
    along = (3 if axis == "x" else 2) - last
    return moved.flip(along) if hasattr(moved, "detach") else np.flip(moved, along).copy()


def maps_text(channels: object, last: bool) -> str:
    """Describe the shape of a batch of maps, for an error."""
    shape = f"rows, columns, {channels}" if last else f"{channels}, rows, columns"
    return f"(batch, {shape}), in the loader's layout"
