"""A network's outputs for one batch are checked here, before a target decodes them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from precomp.arrays import Array, Doubles, Flags, Ints, as_array, checked_numbers
from precomp.errors import UsageError


@dataclass(frozen=True)
class Outputs:
    """`index` and `to_source`, and all that the methods give, are without the padding rows."""

    arrays: dict[str, Any]
    """Tensors stay on their device, where class scores shrink to ids before they are copied."""
    valid: Flags
    index: Ints
    to_source: Doubles
    size: tuple[int, int]
    channels_last: bool
    source_size: Callable[[int], tuple[int, int]]
    """This gives the width and height of the source image, for a value of `index`."""

    def maps(self, key: str, *channels: int) -> tuple[Any, int]:
        """Return `(B, C, rows, columns)` maps, whose C must be in `channels`, and their stride."""
        maps = self.arrays[key]
        if maps.ndim == 4 and self.channels_last:
            maps = maps.swapaxes(1, 3).swapaxes(2, 3)
        if maps.ndim != 4 or maps.shape[1] not in channels:
            count = " or ".join(map(str, channels))
            shape = f"rows, columns, {count}" if self.channels_last else f"{count}, rows, columns"
            raise UsageError(
                f"{key} must be (batch, {shape}), in the loader's layout, not "
                f"{tuple(self.arrays[key].shape)}."
            )
        return self.unpadded(maps), self.stride(key, maps.shape[2:])

    def stride(self, key: str, cells: Sequence[int]) -> int:
        (width, height), (rows, columns) = self.size, cells
        stride = width // max(columns, 1)
        if (columns * stride, rows * stride) != self.size:
            raise UsageError(
                f"{key} has {columns}x{rows} cells, which cover the batch's {width}x{height} "
                "pixels at no whole stride. Resize it to the size of its target."
            )
        return stride

    def unpadded(self, array: Any) -> Any:
        return array if self.valid.all() else array[np.flatnonzero(self.valid).tolist()]

    def in_source(self, row: int, points: Array) -> Doubles:
        """Return a sample's `(..., 2)` points of the input, moved into its source image."""
        moved: Doubles = points @ self.to_source[row, :, :2].T + self.to_source[row, :, 2]
        return moved


def is_half(values: Any) -> bool:
    """Say whether an array has 16-bit floats, which are too coarse for a photo's coordinates."""
    return str(getattr(values, "dtype", "")).endswith("float16")


def take_outputs(
    batch: Any,
    outputs: Any,
    wanted: Sequence[Sequence[str]],
    size: tuple[int, int],
    channels_last: bool,
    source_size: Callable[[int], tuple[int, int]],
) -> tuple[Outputs, list[int]]:
    """Return the checked outputs, and which targets they serve, given the keys of each."""
    if not (
        isinstance(batch, Mapping) and {"index", "valid", "flipped", "to_source"} <= set(batch)
    ):
        raise UsageError(
            "update(batch, outputs) takes the loader's batch first, with its index, valid, flipped "
            "and to_source."
        )
    if as_array(batch["flipped"]).any():
        raise UsageError(
            "This batch has mirrored samples. Make the Loader with augment=False, and use "
            "flip_back for test-time flipping."
        )
    if not isinstance(outputs, Mapping):
        outputs = {wanted[0][0]: outputs} if sum(map(len, wanted)) == 1 else {}
    served = [n for n, keys in enumerate(wanted) if set(keys) <= set(outputs)]
    if not served:
        choices = ", or ".join(" and ".join(map(repr, keys)) for keys in wanted)
        raise UsageError(f"outputs must be a dict with {choices}.")

    valid = as_array(batch["valid"]).astype(np.bool_)
    arrays = {
        key: outputs[key] if hasattr(outputs[key], "detach") else checked_numbers(key, outputs[key])
        for n in served
        for key in wanted[n]
    }
    for key, array in arrays.items():
        if array.shape[:1] != valid.shape:
            raise UsageError(
                f"{key} is {tuple(array.shape)}, and the batch has {len(valid)} rows. Pass the "
                "output for the whole batch and, of a network with several stages, the last."
            )
    index = as_array(batch["index"]).astype(np.int64)
    to_source = as_array(batch["to_source"]).astype(np.float64)
    taken = Outputs(arrays, valid, index[valid], to_source[valid], size, channels_last, source_size)
    return taken, served
