"""Points, such as keypoints, come in sets that each have the same joints."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from msgspec import UNSET, UnsetType

from precomp.arrays import Array
from precomp.errors import UsageError
from precomp.fields.boxes import BoxesField
from precomp.fields.field import Field, Info, Size
from precomp.fields.filling import Filler, FillerSetup, PartialBatch
from precomp.fields.members import Member, rows_member
from precomp.fields.mirroring import check_order
from precomp_schemas.manifest import MAX_AXIS, Axis, Count, Layout, Name

if TYPE_CHECKING:
    from precomp.reports.pictures.panels import Panel


@dataclass(frozen=True)
class PointsField(Field):
    """This has up to `rows` sets of `x, y, v`. In a mirror, joint `j` moves to `flip[j]`.

    Where images are stored once, set `n` belongs to row `n` of the boxes field `of`.
    """

    rows: Axis
    joints: Axis
    flip: tuple[Count, ...] | None
    of: Name | UnsetType = UNSET

    kind = "points"
    can_zoom = True

    def shape(self, layout: Layout) -> tuple[int, ...]:
        return self.rows, self.joints, 3

    def members(self, canvas: Size) -> tuple[Member, ...]:
        meaning = "x, y, v on the canvas, and zeros where unlabelled."
        axes = {"joint": self.joints, "part": 3}
        return (rows_member(self.name, "f4", self.rows, axes, meaning),)

    def tile_members(self) -> tuple[Member, ...]:
        if not self.of:
            return super().tile_members()
        meaning = "For each box: x, y, v in the stored image, and zeros where unlabelled."
        axes = {"joint": self.joints, "part": 3}
        return (rows_member(self.name, "f4", self.rows, axes, meaning),)

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.of,) if self.of else ()

    @property
    def most_objects(self) -> int:
        return self.rows

    def check(self, layout: Layout) -> None:
        check_order(self.name, "joint", self.flip, self.joints)
        if self.of and not any(
            f.name == self.of and isinstance(f, BoxesField) for f in layout.fields
        ):
            raise ValueError(f"{self.name} belongs to {self.of}, which must be a BoxesField")

    def check_value(self, value: Array, canvas: Size) -> None:
        if value.shape[1:] != (self.joints, 3) or len(value) > self.rows:
            raise ValueError(f"up to {self.rows} of {(self.joints, 3)}")

    def filler(self, setup: FillerSetup) -> Filler:
        from precomp.kernels.crop_labels import move_points, zoom_points

        (column,), width = setup.columns, setup.layout.size[0]
        partners = np.array(self.flip or range(self.joints), np.int64)
        if setup.layout.zoom:
            return setup.filler(
                lambda batch, out: zoom_points(*batch.rows(column), batch.tiles.maps, partners, out)
            )
        return setup.filler(
            lambda batch, out: move_points(*batch.rows(column), width, partners, out)
        )

    def for_tiles(self, tiles: int) -> Self:
        return replace(self, rows=min(self.rows * tiles, MAX_AXIS))

    def tile_filler(self, setup: FillerSetup) -> Filler:
        from precomp.tiles.objects import place_points

        (owner,) = (
            f for f in setup.layout.fields if f.name == self.of and isinstance(f, BoxesField)
        )
        points, boxes = setup.columns[0], setup.column(owner.tile_members()[0].name)
        partners = np.array(self.flip or range(self.joints), np.int64)

        def make(batch: PartialBatch) -> Array:
            stored, origins = (
                (batch.buffers(points), batch.buffers(boxes)),
                batch.arrays[owner.origins],
            )
            return place_points(batch.tiles, *stored, origins, partners)

        return make

    def flip_back(self, output: Any, info: Info) -> Any:
        """Mirror `(B, joints, 2 or 3)` or `(B, sets, joints, 2 or 3)`, in input pixels."""
        assert self.flip
        if not self._fits(output):
            raise UsageError(f"{self.name} must be {self._shapes}, not {tuple(output.shape)}.")
        points = output[..., np.argsort(self.flip).tolist(), :]
        points[..., 0] = info["size"][0] - points[..., 0]
        if points.shape[-1] == 3:
            points[points[..., 2] == 0] = 0
        return points

    def prediction(self, output: Array, info: Info) -> Array:
        if not self._fits(output):
            raise ValueError(self._shapes)
        sets = output if output.ndim == 4 else output[:, None]
        points = np.ones((*sets.shape[:3], 3), np.float32)
        points[..., : sets.shape[3]] = np.nan_to_num(sets)
        return points

    def _fits(self, output: Any) -> bool:
        return (
            output.ndim in (3, 4) and output.shape[-2] == self.joints and output.shape[-1] in (2, 3)
        )

    @property
    def _shapes(self) -> str:
        return f"(batch, {self.joints}, 2 or 3) or (batch, objects, {self.joints}, 2 or 3)"

    def draw(self, value: Array, panel: "Panel") -> None:
        named = self.name == "keypoints" and self.joints == len(panel.info["joints"])
        layer = panel.people(value) if named else panel.skeletons(value)
        panel.add(self.name, replace(layer, joins=self.of or ""))
