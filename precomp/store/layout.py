"""What kernels take on trust about a layout, checked when it is made and when it is read."""

import math
from collections.abc import Sequence

import numpy as np

from precomp.store.keys import ALWAYS, batch_keys
from precomp.store.members import layout_members
from precomp.text.formatting import size_text
from precomp_schemas.manifest import (
    BoxesField,
    Field,
    GridField,
    LabelsField,
    Layout,
    MapsField,
    PixelsField,
    PointsField,
    WeightsField,
)
from precomp_schemas.recipe import BLOCK

MAX_SAMPLE_BYTES = 10**9
"""In a batch. Sparse and padded fields take memory out of all proportion to their files."""
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_RESERVED = (*ALWAYS, "source", "annotations", "source_labels")


def check_layout(layout: Layout) -> None:
    """Raises ValueError, with the cause."""
    step = layout.crop_step
    if step % BLOCK or any(side % step for side in layout.size + layout.canvas):
        raise ValueError(f"the size and margin must be multiples of {step}, for the maps' strides")
    if layout.size[0] > layout.canvas[0] or layout.size[1] > layout.canvas[1]:
        raise ValueError("the size exceeds the canvas")
    earlier: dict[str, Field] = {}
    for field in layout.fields:
        if field.name in earlier or field.name in _RESERVED:
            raise ValueError(f"the name {field.name} is taken")
        if not _fits(field, layout, earlier):
            raise ValueError(
                f"{field.name} does not fit the size, a float32, or the field that it is made of"
            )
        if not _flip_is_whole(field, layout.flip):
            raise ValueError(
                f"the flip rule of {field.name} must give each channel, joint or class its own "
                "place, and leave the fill values as they are"
            )
        earlier[field.name] = field
    if tuple(member.name for member in layout_members(layout)) != layout.members:
        raise ValueError("the members are not those of the fields")
    keys = batch_keys(layout).values()
    size = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in keys)
    if size > MAX_SAMPLE_BYTES:
        raise ValueError(
            f"one sample would take {size_text(size)} of a batch, and the limit is "
            f"{size_text(MAX_SAMPLE_BYTES)}, so choose a smaller size or a larger stride"
        )


def _fits(field: Field, layout: Layout, earlier: dict[str, Field]) -> bool:
    match field:
        case MapsField():
            return (
                layout.crop_step % field.stride == 0 and max(map(abs, field.fill)) <= _FLOAT32_MAX
            )
        case WeightsField():
            return isinstance(earlier.get(field.of), PointsField)
        case GridField():
            whole = all(side % field.stride == 0 for side in layout.size)
            return whole and isinstance(earlier.get(field.of), BoxesField)
    return True


def _flip_is_whole(field: Field, flipping: bool) -> bool:
    if isinstance(field, PixelsField | WeightsField | GridField):
        return True
    if field.flip is None:
        return not flipping
    match field:
        case MapsField(flip=flip, fill=fill) if flip:
            if len(flip.signs) != len(fill) or not _reorders(flip.channels, len(fill)):
                return False
            moves = zip(fill, flip.signs, flip.channels, strict=True)
            return all(value * sign == fill[to] for value, sign, to in moves)
        case LabelsField(flip=flip) if flip:
            return _reorders(flip.planes, field.planes or 1) and _reorders(
                flip.classes, field.classes
            )
        case PointsField(flip=order) if order:
            return _reorders(order, field.joints)
        case BoxesField(flip=order) if order:
            return _reorders(order, field.classes)
    return False


def _reorders(order: Sequence[int], length: int) -> bool:
    return len(order) == length and sorted(order) == list(range(length))
