"""Which members hold each kind of field, and their shapes."""

import math
from collections.abc import Collection
from dataclasses import dataclass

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
from precomp_schemas.recipe import BLOCK

TO_SOURCE = "to_source.npy"
SOURCE = "source.json"
ANNOTATIONS = "annotations.json"
SOURCE_LABELS = "source_labels.png"


@dataclass(frozen=True)
class Member:
    """An array of `shape`. With `most_rows`, it is any number of those, up to that many."""

    name: str
    dtype: str = "u1"
    shape: tuple[int, ...] = ()
    most_rows: int | None = None

    @property
    def unit(self) -> int:
        """The bytes of one array of `shape`."""
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


def _byte_run(name: str) -> Member:
    return Member(name, most_rows=2**32)


def field_members(field: Field, canvas: tuple[int, int]) -> tuple[Member, ...]:
    width, height = canvas
    match field:
        case PixelsField(storage="raw"):
            return (Member(f"{field.name}.npy", "u1", (3, height, width)),)
        case PixelsField(storage="packed"):
            blocks = (3, height // BLOCK, width // BLOCK)
            return (
                Member(f"{field.name}.base.npy", "u1", blocks),
                Member(f"{field.name}.step.npy", "i1", blocks),
                Member(f"{field.name}.index.npy", "u1", (height, width // 2)),
            )
        case PixelsField():
            return (_byte_run(f"{field.name}.jpg"),)
        case MapsField():
            cells = len(field.fill) * (height // field.stride) * (width // field.stride)
            return (Member(f"{field.name}.npy", "u2", (4,), cells),)
        case PointsField():
            return (Member(f"{field.name}.npy", "f4", (field.joints, 3), field.rows),)
        case LabelsField():
            planes = (field.planes,) if field.planes else ()
            return (Member(f"{field.name}.npy", "u1", (*planes, height, width)),)
        case BoxesField():
            return (Member(f"{field.name}.npy", "f4", (5,), field.rows),)
        case WeightsField() | GridField():
            return ()


def sample_members(
    fields: tuple[Field, ...], canvas: tuple[int, int], for_scoring: Collection[str]
) -> tuple[Member, ...]:
    """A sample's members, in the order that they are stored."""
    members = [member for field in fields for member in field_members(field, canvas)]
    notes = [SOURCE, *(name for name in (ANNOTATIONS, SOURCE_LABELS) if name in for_scoring)]
    return (*members, Member(TO_SOURCE, "f8", (2, 3)), *map(_byte_run, notes))


def layout_members(layout: Layout) -> tuple[Member, ...]:
    return sample_members(layout.fields, layout.canvas, layout.members)
