"""Boxes are stored unclipped, and each crop clips them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import numpy as np
from msgspec import UNSET, Meta, UnsetType

from precomp.arrays import Array, Floats
from precomp.fields.field import Field, Size
from precomp.fields.filling import Filler, FillerSetup, PartialBatch
from precomp.fields.members import Member, rows_member
from precomp.fields.mirroring import check_order
from precomp_schemas.manifest import Axis, Count, Layout
from precomp_schemas.recipe import Share

if TYPE_CHECKING:
    from precomp.reports.pictures.panels import Panel


@dataclass(frozen=True)
class BoxesField(Field):
    """This has up to `rows` of `x1, y1, x2, y2, class`. In a mirror, class `c` is `flip[c]`.

    A crop clips them, and drops those that keep under `min_area` of their area. With `keep_rows`,
    a dropped box stays in place with the class -1, so that row `n` of every field is one object.
    """

    rows: Axis
    classes: Annotated[int, Meta(ge=1, le=2**20)]
    flip: tuple[Count, ...] | None
    min_area: Share = 0.25
    keep_rows: bool | UnsetType = UNSET

    kind = "boxes"

    def shape(self, layout: Layout) -> tuple[int, ...]:
        return self.rows, 5

    def members(self, canvas: Size) -> tuple[Member, ...]:
        meaning = "x1, y1, x2, y2, class on the canvas, not clipped to it."
        return (rows_member(self.name, "f4", self.rows, {"part": 5}, meaning),)

    def tile_members(self) -> tuple[Member, ...]:
        meaning = "x1, y1, x2, y2, class in the stored image."
        return (rows_member(self.name, "f4", self.rows, {"part": 5}, meaning),)

    @property
    def class_partners(self) -> tuple[int, ...]:
        return self.flip or ()

    @property
    def most_objects(self) -> int:
        return self.rows

    def check(self, layout: Layout) -> None:
        check_order(self.name, "class", self.flip, self.classes)

    def check_value(self, value: Array, canvas: Size) -> None:
        fits = value.shape[1:] == (5,) and len(value) <= self.rows
        if not (fits and np.isin(value[:, 4], range(self.classes)).all()):
            raise ValueError(f"up to {self.rows} boxes of classes below {self.classes}")

    def filler(self, setup: FillerSetup) -> Filler:
        from precomp.kernels.crop_labels import clip_boxes

        (column,), partners = setup.columns, np.array(self.flip or range(self.classes), np.int64)
        settings = setup.layout.size, self.min_area, bool(self.keep_rows), partners

        def fill(batch: PartialBatch, out: Floats) -> None:
            addresses, sizes, crops = batch.rows(column)
            if (bad := clip_boxes(addresses, sizes, crops, *settings, out)) >= 0:
                raise batch.stored.damage(bad, column, "has a box of no known class")

        return setup.filler(fill)

    def draw(self, value: Array, panel: "Panel") -> None:
        names = panel.names("classes")
        named = self.name == "boxes" and self.classes == len(names)
        panel.add(self.name, panel.boxes(value, names if named else ()))
