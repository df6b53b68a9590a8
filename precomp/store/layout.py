"""Kernels trust a layout, so it is checked when it is made and again when it is read."""

import math
import re

import numpy as np

from precomp.fields import Field
from precomp.store.keys import ALWAYS, ALWAYS_ONCE, TILES, batch_keys, batch_layout
from precomp.store.members import layout_members
from precomp.text.formatting import size_text
from precomp_schemas.manifest import Layout
from precomp_schemas.recipe import BLOCK

MAX_SAMPLE_BYTES = 10**9
"""This limits a sample in a batch, where sparse and padded fields are far larger than on disk."""
_RESERVED = (*ALWAYS, "source", "annotations", "source_labels")


def check_layout(layout: Layout) -> None:
    """Raise ValueError, with the cause, if the layout breaks a rule."""
    step = layout.crop_step
    if step % BLOCK or any(side % step for side in layout.size + layout.canvas):
        raise ValueError(f"the size and margin must be multiples of {step}, for the maps' strides")
    if layout.size[0] > layout.canvas[0] or layout.size[1] > layout.canvas[1]:
        raise ValueError("the size exceeds the canvas")
    if layout.once and layout.size != layout.canvas:
        raise ValueError("images that are stored once have no margin")
    earlier: set[str] = set()
    for field in layout.fields:
        if field.name in (*earlier, *_RESERVED, *(ALWAYS_ONCE | TILES if layout.once else ())):
            raise ValueError(f"the name {field.name} is taken")
        if not earlier.issuperset(field.needs):
            raise ValueError(f"{field.name} must come after {', '.join(field.needs)}")
        if step % field.crop_step:
            raise ValueError(f"the crop's step is not a multiple of the stride of {field.name}")
        if layout.zoom and not field.can_zoom:
            raise ValueError(
                f"{field.name} cannot follow a scale that the loader draws, so add --set "
                "view.fresh=false, and --set margin=32 for a random crop in its place"
            )
        field.check(layout)
        if layout.flip:
            field.with_flip(layout.flip_axis)
        _check_members(field, layout)
        earlier.add(field.name)
    if tuple(member.name for member in layout_members(layout)) != layout.members:
        raise ValueError("the members are not those of the fields")
    keys = batch_keys(layout).values()
    size = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in keys)
    if size > MAX_SAMPLE_BYTES:
        raise ValueError(
            f"one sample would take {size_text(size)} of a batch, and the limit is "
            f"{size_text(MAX_SAMPLE_BYTES)}, so choose a smaller size or a larger stride"
        )


def check_crop(layout: Layout, size: tuple[int, int], tiles: int) -> None:
    """Raise ValueError if images that are stored once cannot fill so many tiles of this size."""
    shown = batch_layout(layout, size, tiles)
    for field in shown.fields:
        field.check(shown)


def _check_members(field: Field, layout: Layout) -> None:
    members = field.stored_members(layout)
    names = {m.name for m in members if re.fullmatch(rf"{field.name}(\.[a-z]+)+", m.name)}
    if len(names) < len(members):
        raise ValueError(
            f"each member of {field.name} needs its own name, such as {field.name}.npy or "
            f"{field.name}.part.npy"
        )
    for member in members:
        if len(member.axes) > 4 or np.dtype(member.dtype).kind not in "iuf" or not member.unit:
            raise ValueError(f"{member.name} must hold numbers, on at most three axes, none empty")
