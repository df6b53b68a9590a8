"""Which members hold each kind of field, and their shapes."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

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
from precomp_schemas.recipe import BLOCK, IGNORE

TO_SOURCE = "to_source.npy"
SOURCE = "source.json"
ANNOTATIONS = "annotations.json"
SOURCE_LABELS = "source_labels.png"


@dataclass(frozen=True)
class Member:
    """An array of `shape`. With `most_rows`, it is any number of those, up to that many.

    `axes` names what a shard has many of, and then each axis of `shape`. Two axes of one name have
    one length. With `meaning`, they are for those who read a shard without precomp.
    """

    name: str
    dtype: str
    shape: tuple[int, ...]
    axes: tuple[str, ...]
    meaning: str
    most_rows: int | None = None

    @cached_property
    def unit(self) -> int:
        """The bytes of one array of `shape`."""
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


def _array(name: str, dtype: str, axes: dict[str, int], meaning: str) -> Member:
    return Member(f"{name}.npy", dtype, tuple(axes.values()), ("sample", *axes), meaning)


def _rows(name: str, dtype: str, most: int, axes: dict[str, int], meaning: str) -> Member:
    names = tuple(f"{name}_{axis}" for axis in ("row", *axes))
    return Member(f"{name}.npy", dtype, tuple(axes.values()), names, meaning, most)


def _byte_run(name: str, meaning: str) -> Member:
    return Member(name, "u1", (), (f"{name.replace('.', '_')}_byte",), meaning, 2**32)


_NOTES = {
    SOURCE: "UTF-8 JSON: the source image's file, image_id and size.",
    ANNOTATIONS: "UTF-8 JSON: the source's own annotations, with COCO's keys.",
    SOURCE_LABELS: "A PNG file: the class numbers at the source's size.",
}


def field_members(field: Field, canvas: tuple[int, int]) -> tuple[Member, ...]:
    name, (width, height) = field.name, canvas
    pixels = {"y": height, "x": width}
    match field:
        case PixelsField(storage="raw"):
            return (_array(name, "u1", {"rgb": 3} | pixels, "The canvas's pixels."),)
        case PixelsField(storage="packed"):
            blocks = {"rgb": 3, "block_y": height // BLOCK, "block_x": width // BLOCK}
            pairs = {"y": height, "x_pair": width // 2}
            rule = f"In each block of {BLOCK}x{BLOCK}, pixel = base + index * step."
            nibbles = "An index has four bits, and the left pixel's are the low ones."
            return (
                _array(f"{name}.base", "u1", blocks, rule),
                _array(f"{name}.step", "i1", blocks, rule),
                _array(f"{name}.index", "u1", pairs, f"{rule} {nibbles}"),
            )
        case PixelsField():
            return (_byte_run(f"{name}.jpg", "A JPEG file: the canvas's pixels."),)
        case MapsField():
            maps = len(field.fill), height // field.stride, width // field.stride
            meaning = (
                f"Maps of shape {maps} at stride {field.stride}, as the cells that differ from "
                "their channel's fill value: channel, row, column, and the bits of a float16."
            )
            return (_rows(name, "u2", math.prod(maps), {"part": 4}, meaning),)
        case PointsField():
            meaning = "x, y, v on the canvas, and zeros where unlabelled."
            return (_rows(name, "f4", field.rows, {"joint": field.joints, "part": 3}, meaning),)
        case LabelsField():
            planes = {f"{name}_plane": field.planes} if field.planes else {}
            meaning = f"Class numbers below {field.classes}, and {IGNORE} for ignore."
            return (_array(name, "u1", planes | pixels, meaning),)
        case BoxesField():
            meaning = "x1, y1, x2, y2, class on the canvas, not clipped to it."
            return (_rows(name, "f4", field.rows, {"part": 5}, meaning),)
        case WeightsField() | GridField():
            return ()


def sample_members(
    fields: tuple[Field, ...], canvas: tuple[int, int], for_scoring: Collection[str]
) -> tuple[Member, ...]:
    """A sample's members, in the order that they are stored."""
    members = [member for field in fields for member in field_members(field, canvas)]
    meaning = "The affine from the canvas's x, y, 1 to the source image's x, y."
    to_source = _array(TO_SOURCE.removesuffix(".npy"), "f8", {"xy": 2, "xy1": 3}, meaning)
    notes = [name for name in _NOTES if name == SOURCE or name in for_scoring]
    return (*members, to_source, *(_byte_run(name, _NOTES[name]) for name in notes))


def layout_members(layout: Layout) -> tuple[Member, ...]:
    return sample_members(layout.fields, layout.canvas, layout.members)


def member_axes(layout: Layout) -> dict[str, int]:
    """Each member's name and its number of axes in a shard, which decide a shard's file names."""
    return {member.name: len(member.axes) for member in layout_members(layout)}
