"""A class id labels a whole image."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from precomp.fields.field import Field
from precomp.fields.members import Member, array_member
from precomp.fields.mirroring import check_order
from precomp_schemas.manifest import Count, Layout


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
