"""A network's outputs for one batch are checked here, before a target decodes them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from precomp.arrays import Array, Doubles, Flags, Ints, as_array, checked_numbers
from precomp.errors import UsageError

FINISHED = frozenset(("keypoints", "boxes", "masks", "class_id"))
"""These outputs are results already. They count only without a raw output, such as heatmaps."""
_LISTED = FINISHED - {"class_id"}
"""These may be a list, with any number of objects for each image."""


@dataclass(frozen=True)
class Window:
    """This is a part of a large image. Rectangles are left, top, right, bottom in its pixels."""

    number: int
    """An image's windows are counted in reading order."""
    source_size: tuple[int, int]
    bounds: tuple[int, ...]
    core: tuple[int, ...]
    """The cores of an image's windows meet in the middle of the overlaps, and cover it once."""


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
    windows: Sequence[Window] = ()
    """Where images are cut into windows, this has each row's."""

    def rows_by_image(self) -> list[list[int]]:
        """Return the rows that show each image, by rising `index`."""
        return [np.flatnonzero(self.index == n).tolist() for n in np.unique(self.index)]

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


def checked_output(key: str, value: Any, rows: int) -> Any:
    """Return an array or tensor with the batch's `rows`, or a list of each image's objects."""
    if key in _LISTED and isinstance(value, list | tuple):
        if len(value) == rows:
            return list(value)
        what = f"has {len(value)} entries"
    else:
        value = value if hasattr(value, "detach") else checked_numbers(key, value)
        if value.shape[:1] == (rows,):
            return value
        what = f"is {tuple(value.shape)}"
    raise UsageError(
        f"{key} {what}, and the batch has {rows} rows. Pass the output for the whole batch and, of "
        "a network with several stages, the last."
    )


def take_outputs(
    batch: Any,
    outputs: Any,
    wanted: Sequence[Sequence[str]],
    size: tuple[int, int],
    channels_last: bool,
    source_size: Callable[[int], tuple[int, int]],
    optional: Sequence[str] = (),
) -> tuple[Outputs, list[int]]:
    """Return the checked outputs, and which targets they serve, given the keys that each needs.

    The `optional` keys may come with finished results.
    """
    if not (
        isinstance(batch, Mapping) and {"index", "valid", "flipped", "to_source"} <= set(batch)
    ):
        raise UsageError(
            "update(batch, outputs) takes the loader's batch first, with its index, valid, flipped "
            "and to_source."
        )
    mosaics = "tile_index" in batch and (as_array(batch["tile_index"])[:, 1:] >= 0).any()
    if (
        mosaics
        or as_array(batch["flipped"]).any()
        or (as_array(batch["to_source"])[:, 1, 1] < 0).any()
    ):
        raise UsageError(
            f"This batch has {'mosaics' if mosaics else 'mirrored samples'}. Make the Loader with "
            "augment=False, and use flip_back for test-time flipping."
        )
    raw = [n for n, keys in enumerate(wanted) if not FINISHED.issuperset(keys)]
    if not isinstance(outputs, Mapping):
        keys = [key for n in raw or range(len(wanted)) for key in wanted[n]]
        outputs = {keys[0]: outputs} if len(set(keys)) == 1 else {}
    served = [n for n, keys in enumerate(wanted) if set(keys) <= set(outputs)]
    served = [n for n in served if n in raw] or served
    if not served:
        choices = ", or ".join(" and ".join(map(repr, keys)) for keys in wanted)
        raise UsageError(f"outputs must be a dict with {choices}.")

    valid = as_array(batch["valid"]).astype(np.bool_)
    keys = [key for n in served for key in wanted[n]]
    keys += [key for key in optional if key in outputs and served[0] not in raw]
    arrays = {key: checked_output(key, outputs[key], len(valid)) for key in keys}
    index = as_array(batch["index"]).astype(np.int64)
    to_source = as_array(batch["to_source"]).astype(np.float64)
    taken = Outputs(arrays, valid, index[valid], to_source[valid], size, channels_last, source_size)
    return taken, served
