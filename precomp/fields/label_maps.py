"""A label map has a class id for each pixel."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from msgspec import Meta, Struct

from precomp.arrays import Array, Bytes
from precomp.errors import UsageError
from precomp.fields.field import Field, Info, Size
from precomp.fields.filling import Filler, FillerSetup, PartialBatch
from precomp.fields.members import ANY_ROWS, Member, array_member, rows_member
from precomp.fields.mirroring import check_order, maps_text, mirror_maps
from precomp_schemas.manifest import Count, Layout
from precomp_schemas.recipe import IGNORE

if TYPE_CHECKING:
    from precomp.reports.pictures.panels import Panel


class LabelsFlip(Struct, frozen=True):
    """A mirrored sample reverses `axis`, moves plane `p` to `planes[p]`, and turns class `c` into
    `classes[c]`."""

    axis: Literal["x", "y"]
    planes: tuple[Count, ...]
    classes: tuple[Count, ...]


@dataclass(frozen=True)
class LabelsField(Field):
    """This has a class id for each pixel, as `(H, W)` or as `(planes, H, W)`.

    Rows that only pad a batch are all ignore, whatever `weighs_loss` says.
    """

    classes: Annotated[int, Meta(ge=1, le=IGNORE)]
    flip: LabelsFlip | None
    planes: Annotated[int, Meta(ge=1, le=255)] | None = None
    weighs_loss: bool = False

    kind = "label_maps"
    dtype = "uint8"
    planar = True

    def shape(self, layout: Layout) -> tuple[int, ...]:
        return self.members(layout.size)[0].shape

    def members(self, canvas: Size) -> tuple[Member, ...]:
        planes = {f"{self.name}_plane": self.planes} if self.planes else {}
        meaning = f"Class numbers below {self.classes}, and {IGNORE} for ignore."
        return (array_member(self.name, "u1", planes | {"y": canvas[1], "x": canvas[0]}, meaning),)

    def tile_members(self) -> tuple[Member, ...]:
        if self.planes:
            return super().tile_members()
        rows = "Row y of the label map has the runs from rows[y] up to rows[y + 1]."
        runs = f"256 * the column after a run's last + its class, with {IGNORE} for ignore."
        return (
            rows_member(f"{self.name}.rows", "u4", ANY_ROWS, {}, rows),
            rows_member(f"{self.name}.runs", "u4", ANY_ROWS, {}, runs),
        )

    @property
    def class_partners(self) -> tuple[int, ...]:
        return self.flip.classes if self.flip else ()

    def with_flip(self, axis: Literal["x", "y"]) -> Self:
        """Follow the photo's axis. Beside a view from above, a map may show either axis."""
        flip = super().with_flip("x").flip
        assert flip
        return (
            replace(self, flip=LabelsFlip("x", flip.planes, flip.classes)) if axis == "x" else self
        )

    def check(self, layout: Layout) -> None:
        if self.flip:
            check_order(self.name, "plane", self.flip.planes, self.planes or 1)
            check_order(self.name, "class", self.flip.classes, self.classes)

    def check_value(self, value: Array, canvas: Size) -> None:
        shape = self.members(canvas)[0].shape
        if value.shape != shape or not np.isin(value, [*range(self.classes), IGNORE]).all():
            raise ValueError(f"{shape}, with ids below {self.classes} or {IGNORE}")

    def encode_tile(self, value: Array) -> tuple[Array | bytes, ...]:
        from precomp.tiles.stored import encode_labels

        return encode_labels(value)

    def filler(self, setup: FillerSetup) -> Filler:
        from precomp.kernels.crop_labels import swap_classes
        from precomp.kernels.crop_pixels import crop_planes

        (column,), canvas = setup.columns, setup.layout.canvas
        flip = self.flip or LabelsFlip("x", tuple(range(self.planes or 1)), ())
        origins = np.argsort(flip.planes)
        table = np.array([*flip.classes, *range(len(flip.classes), 256)], np.uint8)
        swaps = (table != np.arange(256)).any()

        def fill(batch: PartialBatch, out: Bytes) -> None:
            stored, planes = (
                batch.stored.addresses[column],
                out.reshape(len(out), -1, *out.shape[-2:]),
            )
            crop_planes(stored, canvas, batch.crops, origins, flip.axis == "y", planes)
            if swaps:
                swap_classes(out.reshape(len(out), -1), batch.crops, table)

        return setup.filler(fill, padding=IGNORE)

    def tile_filler(self, setup: FillerSetup) -> Filler:
        from precomp.tiles.label_maps import place_labels

        partners = np.array(self.flip.classes, np.uint8) if self.flip else None

        def fill(batch: PartialBatch, out: Bytes) -> None:
            rows, runs = map(batch.buffers, setup.columns)
            place_labels(batch.tiles, rows, runs, self.classes, partners, out)

        return setup.filler(fill)

    def flip_back(self, output: Any, info: Info) -> Any:
        """Mirror class ids or, for a field without planes, class scores."""
        name, flip, last = self.name, self.flip, info["layout"] == "nhwc"
        assert flip
        if self.planes:
            ids = mirror_maps(name, output, last, flip.axis, flip.planes)
        elif output.ndim == 3:
            ids = mirror_maps(name, output[:, None], False, flip.axis, [0])[:, 0]
        else:
            return mirror_maps(name, output, last, flip.axis, flip.classes)
        if "int" not in str(ids.dtype):
            raise UsageError(f"{name} of the shape {tuple(ids.shape)} must be integer class ids.")
        for place, new in [(ids == old, new) for old, new in enumerate(flip.classes) if old != new]:
            ids[place] = new
        return ids

    def prediction(self, output: Array, info: Info) -> Array:
        """Take class ids or class scores, at any stride."""
        planes = (self.planes,) if self.planes else ()
        if output.shape[1:-2] == (self.classes,) and not planes:
            output = output.argmax(axis=1)
        if output.ndim < 3 or output.shape[1:-2] != planes or output.dtype.kind not in "biu":
            scores = maps_text(self.classes, info["layout"] == "nhwc")
            raise ValueError(
                "integer ids like its target" + f", or scores as {scores}" * (not planes)
            )
        return output.astype(np.uint8)

    def draw(self, value: Array, panel: "Panel") -> None:
        name, planes = self.name, value.reshape(-1, *value.shape[-2:])
        if name == "inputs" and len(planes) == len(panel.info["cameras"]):
            for camera, ids in zip(panel.info["cameras"], planes, strict=True):
                panel.add_apart(camera, name, panel.labels(ids, panel.names("input_classes")))
            return
        names = panel.names("classes")
        if name != "labels" or len(names) != self.classes:
            names = [f"{name} {number}" for number in range(IGNORE)]
        for n, ids in enumerate(planes):
            panel.add(name if len(planes) == 1 else f"{name} {n}", panel.labels(ids, names))
