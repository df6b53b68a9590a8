"""For each kind of field, the function that fills its array in a batch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import simplejpeg

from precomp.arrays import Array, Bytes, Floats, Ints
from precomp.kernels import crop_labels as labels
from precomp.kernels import crop_maps as maps
from precomp.kernels import crop_pixels as pixels
from precomp.loading.batches.buffers import Buffers
from precomp.loading.batches.cells import Cells
from precomp.loading.order.sampler import Picks
from precomp.loading.shards.addresses import Addresses
from precomp.store.keys import field_key
from precomp.targets.yolo import fill_grid
from precomp_schemas.manifest import (
    BoxesField,
    Field,
    GridField,
    LabelsField,
    LabelsFlip,
    Layout,
    MapsField,
    PixelsField,
    PointsField,
    WeightsField,
)
from precomp_schemas.recipe import IGNORE


@dataclass(frozen=True)
class PartialBatch:
    """A batch, as far as it is made."""

    at: Addresses
    picks: Picks
    batch: dict[str, Any]
    padded: bool
    """Some rows only pad this rank, and every field leaves those empty."""

    def cells(self, column: int) -> tuple[Array, Array, Array]:
        """Return what a kernel takes for a member that varies in length. Padding has length 0."""
        sizes, picks = self.at.sizes[column], self.picks
        return self.at.addresses[column], sizes * picks.valid if self.padded else sizes, picks.crops


Filler = Callable[[PartialBatch], Array | Cells]
_Fill = Callable[[PartialBatch, Array], None]
_NewBuffers = Callable[[tuple[int, ...], str], Buffers]


def filler(
    field: Field,
    layout: Layout,
    columns: list[int],
    buffers: _NewBuffers,
    channels_last: bool,
    as_cells: bool,
) -> Filler:
    match field:
        case MapsField() if as_cells:
            return _cells(field, layout, columns[0], channels_last, buffers)
        case MapsField():
            fill = _maps(field, layout, columns[0], channels_last)
        case PointsField():
            fill = _points(field, layout, columns[0])
        case BoxesField():
            fill = _boxes(field, layout, columns[0])
        case WeightsField():
            fill = _weights(field, layout)
        case GridField():
            fill = _grid(field)
        case LabelsField():
            fill = _label_maps(field, layout, columns[0])
        case PixelsField(storage="jpeg"):
            fill = _jpeg(layout, columns[0])
        case PixelsField():
            fill = _pixels(layout, columns)
    shape, dtype = field_key(field, layout)
    if channels_last and len(shape) > 2 and not isinstance(field, MapsField | PointsField):
        fill = _moved_last(fill, buffers(shape, dtype))
    arrays = buffers(*field_key(field, layout, channels_last))

    def make(making: PartialBatch) -> Array:
        out = arrays.take(len(making.picks.index))
        fill(making, out)
        return out

    return make


def _moved_last(fill: _Fill, scratch: Buffers) -> _Fill:
    def fill_last(making: PartialBatch, out: Array) -> None:
        planes = scratch.take(len(out))
        fill(making, planes)
        if out.dtype == np.uint8:
            pixels.interleave(planes.reshape(*planes.shape[:2], -1), out.reshape(len(out), -1))
        else:
            out[:] = np.moveaxis(planes, (-2, -1), (1, 2))

    return fill_last


def _pixels(layout: Layout, columns: list[int]) -> _Fill:
    colours = np.arange(3)

    def fill(making: PartialBatch, out: Bytes) -> None:
        at, crops = making.at.addresses, making.picks.crops
        if len(columns) == 1:
            pixels.crop_planes(at[columns[0]], layout.canvas, crops, colours, False, out)
        else:
            base, step, index = columns
            pixels.crop_packed(at[base], at[step], at[index], layout.canvas, crops, out)
        if making.padded:
            out[~making.picks.valid] = 0

    return fill


def _jpeg(layout: Layout, column: int) -> _Fill:
    width, height = layout.canvas

    def fill(making: PartialBatch, out: Bytes) -> None:
        scratch = np.empty((height, width, 4), np.uint8)
        words = scratch.view(np.uint32).reshape(height, width)
        for n in range(len(out)):
            try:
                decoded = simplejpeg.decode_jpeg(making.at.read(n, column), "RGBX", buffer=scratch)
            except ValueError as error:
                raise making.at.damage(n, column, f"cannot be decoded ({error})") from error
            if decoded.shape != scratch.shape:
                raise making.at.damage(n, column, "has the wrong size")
            pixels.crop_decoded(words, making.picks.crops[n], out[n])
        if making.padded:
            out[~making.picks.valid] = 0

    return fill


def _label_maps(field: LabelsField, layout: Layout, column: int) -> _Fill:
    flip = field.flip or LabelsFlip("x", tuple(range(field.planes or 1)), ())
    origins = np.argsort(flip.planes)
    table = np.array([*flip.classes, *range(len(flip.classes), 256)], np.uint8)
    swaps = (table != np.arange(256)).any()

    def fill(making: PartialBatch, out: Bytes) -> None:
        crops, planes = making.picks.crops, out.reshape(len(out), -1, *out.shape[-2:])
        stored = making.at.addresses[column]
        pixels.crop_planes(stored, layout.canvas, crops, origins, flip.axis == "y", planes)
        if swaps:
            labels.swap_classes(out.reshape(len(out), -1), crops, table)
        if making.padded:
            out[~making.picks.valid] = IGNORE

    return fill


def _map_settings(
    field: MapsField, layout: Layout, channels_last: bool
) -> tuple[int, tuple[int, int], Floats, Ints, Array, bool]:
    usual = np.array(field.fill, np.float32)
    channels = np.array(field.flip.channels if field.flip else range(len(usual)), np.int64)
    signs = (np.array(field.flip.signs if field.flip else [1] * len(usual)) < 0) * np.int64(2**31)
    return field.stride, layout.canvas, usual, channels, signs, channels_last


def _cells(
    field: MapsField, layout: Layout, column: int, channels_last: bool, buffers: _NewBuffers
) -> Filler:
    settings = _map_settings(field, layout, channels_last)
    shape = field_key(field, layout, channels_last)[0]
    all_places, all_values = buffers((), "int64"), buffers((), "float32")

    def make(making: PartialBatch) -> Cells:
        addresses, sizes, crops = making.cells(column)
        room = 1 << int(sizes.sum() // 8).bit_length()  # Few sizes, so buffers fit again.
        places, values = all_places.take(room), all_values.take(room)
        bad, count = maps.list_cells(
            addresses, sizes, crops, *settings, layout.size, places, values.view(np.uint32)
        )
        if bad >= 0:
            raise making.at.damage(bad, column, "has a cell outside its maps")
        return Cells(field, (len(crops), *shape), channels_last, places[:count], values[:count])

    return make


def _maps(field: MapsField, layout: Layout, column: int, channels_last: bool) -> _Fill:
    settings = _map_settings(field, layout, channels_last)

    def fill(making: PartialBatch, out: Floats) -> None:
        addresses, sizes, crops = making.cells(column)
        if (bad := maps.scatter_maps(addresses, sizes, crops, *settings, out)) >= 0:
            raise making.at.damage(bad, column, "has a cell outside its maps")
        if field.weighs_loss and making.padded:
            out[~making.picks.valid] = 0

    return fill


def _points(field: PointsField, layout: Layout, column: int) -> _Fill:
    partners = np.array(field.flip or range(field.joints), np.int64)

    def fill(making: PartialBatch, out: Floats) -> None:
        labels.move_points(*making.cells(column), layout.size[0], partners, out)

    return fill


def _weights(field: WeightsField, layout: Layout) -> _Fill:
    def fill(making: PartialBatch, out: Floats) -> None:
        points = making.batch[field.of]
        labels.weigh_joints(points, layout.size, field.occluded, making.picks.valid, out)

    return fill


def _boxes(field: BoxesField, layout: Layout, column: int) -> _Fill:
    settings = layout.size, field.min_area, np.array(field.flip or range(field.classes), np.int64)

    def fill(making: PartialBatch, out: Floats) -> None:
        if (bad := labels.clip_boxes(*making.cells(column), *settings, out)) >= 0:
            raise making.at.damage(bad, column, "has a box of no known class")

    return fill


def _grid(field: GridField) -> _Fill:
    anchors = np.array(field.anchors, np.float64)

    def fill(making: PartialBatch, out: Floats) -> None:
        out.fill(0)
        fill_grid(making.batch[field.of], anchors, field.stride, out)

    return fill
