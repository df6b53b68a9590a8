"""Boxes are stored unclipped, and each crop clips them."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
from msgspec import UNSET, Meta, UnsetType

from precomp.arrays import Array, Floats
from precomp.fields.field import Field, Size
from precomp.fields.filling import Filler, FillerSetup, PartialBatch
from precomp.fields.members import Member, rows_member
from precomp.fields.mirroring import check_order
from precomp_schemas.manifest import MAX_AXIS, Axis, Count, Layout
from precomp_schemas.recipe import Share

if TYPE_CHECKING:
    from precomp.reports.pictures.panels import Panel


@dataclass(frozen=True)
class BoxesField(Field):
    """This has up to `rows` of `x1, y1, x2, y2, class`. In a mirror, class `c` is `flip[c]`.

    A crop clips them, and drops those that keep under `min_area` of their area. With `keep_rows`,
    a dropped box stays in place with the class -1, so that row `n` of every field is one object.
    Where images are stored once, the crop decides in training, unless the boxes are `ignored`.
    """

    rows: Axis
    classes: Annotated[int, Meta(ge=1, le=2**20)]
    flip: tuple[Count, ...] | None
    min_area: Share = 0.25
    keep_rows: bool | UnsetType = UNSET
    ignored: bool | UnsetType = UNSET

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

    @property
    def origins(self) -> str:
        """Return the key that has each row's tile, and its row among that image's stored boxes."""
        return f"{self.name.removesuffix('es')}_origins"

    def for_tiles(self, tiles: int) -> Self:
        return replace(self, rows=min(self.rows * tiles, MAX_AXIS))

    def tile_keys(self) -> dict[str, tuple[tuple[int, ...], str]]:
        return {} if self.ignored else {self.origins: ((self.rows, 2), "int32")}

    def tile_filler(self, setup: FillerSetup) -> Filler:
        """With masks, a box is the bounds of what is left of its mask, so this moves them too."""
        from precomp.tiles.masks import place_masks
        from precomp.tiles.objects import Keep, place_boxes

        partners = np.array(self.flip or range(self.classes), np.int64)
        masks = [f for f in setup.layout.fields if f.kind == "masks" and self.name in f.needs]
        columns = setup.columns + [setup.column(m.name) for f in masks for m in f.tile_members()]

        def make(batch: PartialBatch) -> Floats:
            assert batch.placing
            crop, (boxes, *runs) = batch.placing.crop, map(batch.buffers, columns)
            drops = batch.placing.augment and not self.ignored
            rules = partners, Keep(crop.min_side, crop.min_area) if drops else Keep(), self.rows
            if masks:
                placed, moved = place_masks(batch.tiles, boxes, runs[0], runs[1], *rules)
                batch.arrays[masks[0].name] = moved
            else:
                placed = place_boxes(batch.tiles, boxes, *rules)
            batch.arrays[self.origins] = placed.origins
            return placed.boxes

        return make

    def draw(self, value: Array, panel: "Panel") -> None:
        if self.name == "ignore_boxes":
            panel.add(self.name, replace(panel.ignored_boxes(value), joins="boxes"))
            return
        names = panel.names("classes")
        named = self.name == "boxes" and self.classes == len(names)
        panel.add(self.name, panel.boxes(value, names if named else ()))
