"""Maps, such as heatmaps and PAFs, are stored as the cells that differ from a fill value."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct

from precomp.arrays import Array, Flags, Floats, Ints
from precomp.fields.field import Field, Info, Size
from precomp.fields.filling import Filler, FillerSetup, PartialBatch
from precomp.fields.members import Member, rows_member
from precomp.fields.mirroring import check_order, maps_text, mirror_maps
from precomp_schemas.manifest import Count, Layout, Positive

if TYPE_CHECKING:
    from precomp.reports.pictures.panels import Panel

_FLOAT16_MAX, _FLOAT32_MAX = 65504, float(np.finfo(np.float32).max)
_OUTSIDE = "has a cell outside its maps"


class MapsFlip(Struct, frozen=True):
    """In a mirrored sample, channel `c` moves to `channels[c]`, times `signs[c]`."""

    channels: tuple[Count, ...]
    signs: tuple[Literal[-1, 1], ...]


@dataclass(frozen=True)
class MapsField(Field):
    """Maps are stored as the cells that differ from their channel's fill value.

    A map that `weighs_loss` is zero on rows that only pad a batch, and not its fill value.
    """

    stride: Positive
    fill: Annotated[tuple[float, ...], Meta(min_length=1, max_length=65535)]
    flip: MapsFlip | None
    weighs_loss: bool = False

    kind = "sparse_maps"
    planar = True

    def shape(self, layout: Layout) -> tuple[int, ...]:
        return self._shape(layout.size)

    def _shape(self, size: Size) -> tuple[int, int, int]:
        return len(self.fill), size[1] // self.stride, size[0] // self.stride

    def members(self, canvas: Size) -> tuple[Member, ...]:
        maps = self._shape(canvas)
        meaning = (
            f"Maps of shape {maps} at stride {self.stride}, as the cells that differ from "
            "their channel's fill value: channel, row, column, and the bits of a float16."
        )
        return (rows_member(self.name, "u2", math.prod(maps), {"part": 4}, meaning),)

    @property
    def crop_step(self) -> int:
        return self.stride

    def check(self, layout: Layout) -> None:
        fill, flip = self.fill, self.flip
        if not all(abs(value) <= _FLOAT32_MAX for value in fill):
            raise ValueError(f"the fill values of {self.name} do not fit a float32")
        if flip:
            check_order(self.name, "channel", flip.channels, len(fill))
            moves = zip(fill, flip.signs, flip.channels, strict=False)
            if len(flip.signs) != len(fill) or any(v * sign != fill[to] for v, sign, to in moves):
                raise ValueError(
                    f"the flip rule of {self.name} must have a sign for each channel, and leave "
                    "the fill values as they are"
                )

    def describe(self) -> dict[str, Any]:
        return {"fill": self.fill}

    def check_value(self, value: Array, canvas: Size) -> None:
        if value.shape != self._shape(canvas) or abs(value.astype(np.float32)).max() > _FLOAT16_MAX:
            raise ValueError(f"{self._shape(canvas)}, with values that a float16 holds")

    def encode(self, value: Array) -> tuple[Array | bytes, ...]:
        from precomp.kernels.sparse import sparse_cells

        return (sparse_cells(value, self.fill),)

    def filler(self, setup: FillerSetup) -> Filler:
        from precomp.kernels.crop_maps import list_cells, scatter_maps

        (column,), layout, fill = setup.columns, setup.layout, np.array(self.fill, np.float32)
        flip = self.flip or MapsFlip(tuple(range(len(fill))), tuple(1 for _ in fill))
        channels, signs = np.array(flip.channels, np.int64), (np.array(flip.signs) < 0) * 2**31
        settings = self.stride, layout.canvas, fill, channels, signs, setup.channels_last

        def scatter(batch: PartialBatch, out: Floats) -> None:
            addresses, sizes, crops = batch.rows(column)
            if (bad := scatter_maps(addresses, sizes, crops, *settings, out)) >= 0:
                raise batch.stored.damage(bad, column, _OUTSIDE)

        if not setup.to_device:
            return setup.filler(scatter, 0 if self.weighs_loss else None, any_layout=True)
        take_places, take_values = setup.pool((), "int64"), setup.pool((), "float32")
        shape, fills = setup.batch_shape, fill if setup.channels_last else fill[:, None, None]

        def gather(batch: PartialBatch) -> _Cells:
            addresses, sizes, crops = batch.rows(column)
            room = 1 << int(sizes.sum() // 8).bit_length()  # With few sizes, buffers fit again.
            places, values = take_places(room), take_values(room)
            bad, count = list_cells(
                addresses, sizes, crops, *settings, layout.size, places, values.view(np.uint32)
            )
            if bad >= 0:
                raise batch.stored.damage(bad, column, _OUTSIDE)
            zeroed = ~batch.valid if self.weighs_loss and batch.padded else None
            return _Cells((len(crops), *shape), fills, places[:count], values[:count], zeroed)

        return gather

    def flip_back(self, output: Any, info: Info) -> Any:
        assert self.flip
        last = info["layout"] == "nhwc"
        return mirror_maps(self.name, output, last, "x", self.flip.channels, self.flip.signs)

    def prediction(self, output: Array, info: Info) -> Array:
        joints = len(info["joints"])
        counts = (joints, joints + 1) if self._is_heatmaps(info) else (len(self.fill),)
        if output.ndim != 4 or output.shape[1] not in counts:
            raise ValueError(maps_text(" or ".join(map(str, counts)), info["layout"] == "nhwc"))
        return output.astype(np.float32)

    def _is_heatmaps(self, info: Info) -> bool:
        joints = len(info["joints"])
        return self.name == "heatmaps" and 0 < joints <= len(self.fill) <= joints + 1

    def draw(self, value: Array, panel: "Panel") -> None:
        if self._is_heatmaps(panel.info):
            layer = panel.maps(value, panel.joint_colours[0])
        elif self.name == "pafs" and len(value) == 2 * len(panel.info["limbs"]):
            layer = panel.pafs(value)
        elif self.name == "loss_mask" and len(value) == 1:
            layer = panel.loss_mask(value)
        else:
            layer = panel.channels(self.name, abs(value - np.reshape(self.fill, (-1, 1, 1))))
        panel.add(self.name, layer)


@dataclass(frozen=True)
class _Cells:
    """Only these cells of a batch of maps need to cross the bus to a GPU."""

    shape: tuple[int, ...]
    fill: Floats
    places: Ints
    """These are indices into the flattened batch, after the crop and flip."""
    values: Floats
    zeroed: Flags | None

    def expand(self, copy: Callable[[Array], Any]) -> Any:
        fill = copy(self.fill)
        maps = fill.new_empty(self.shape).copy_(fill)
        maps.view(-1).index_copy_(0, copy(self.places), copy(self.values))
        if self.zeroed is not None:
            maps.masked_fill_(copy(self.zeroed)[:, None, None, None], 0)
        return maps
