"""A class id labels a whole image."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
from msgspec import Meta

from precomp.arrays import Array
from precomp.fields.field import Field
from precomp.fields.filling import Filler, FillerSetup, PartialBatch
from precomp.fields.members import Member, array_member
from precomp.fields.mirroring import check_order
from precomp.tiles.stored import refuse
from precomp_schemas.manifest import Count, Layout

if TYPE_CHECKING:
    from precomp.reports.pictures.panels import Panel


@dataclass(frozen=True)
class ClassField(Field):
    """This is one number below `classes`. In a mirror, class `c` is `flip[c]`."""

    classes: Annotated[int, Meta(ge=1, le=2**20)]
    flip: tuple[Count, ...] | None

    kind = "class"
    dtype = "int64"
    padding = -1

    def shape(self, layout: Layout) -> tuple[int, ...]:
        return ()

    def tile_members(self) -> tuple[Member, ...]:
        return (array_member(self.name, "i8", {}, f"The image's class, below {self.classes}."),)

    @property
    def class_partners(self) -> tuple[int, ...]:
        return self.flip or ()

    def check(self, layout: Layout) -> None:
        check_order(self.name, "class", self.flip, self.classes)

    def tile_filler(self, setup: FillerSetup) -> Filler:
        from precomp.tiles.objects import gather

        partners = np.array(self.flip or range(self.classes), np.int64)

        def make(batch: PartialBatch) -> Array:
            ids = gather(batch.stored.addresses[setup.columns[0]], 8).view(np.int64)
            refuse(ids.view(np.uint64) >= self.classes, self.name, "is no known class")
            seen = np.where(batch.tiles.mirrored, partners[ids[:, 0]], ids[:, 0])
            return np.where(batch.valid, seen, -1)

        return make

    def for_tiles(self, tiles: int) -> Self:
        if tiles > 1:
            raise ValueError(f"a mosaic of several images has no one {self.name}")
        return self

    def draw(self, value: Array, panel: "Panel") -> None:
        panel.add(self.name, panel.image_class(int(value)))
