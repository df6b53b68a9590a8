"""Make a batch: one kernel call for each field, by its kind."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import simplejpeg

from precomp.arrays import Array, Bytes
from precomp.loading import labels, pixels
from precomp.loading.buffers import Buffers
from precomp.loading.order import Picks
from precomp.loading.split import Located, StoredSplit
from precomp.store.keys import field_key
from precomp.store.members import TO_SOURCE, field_members
from precomp_schemas.manifest import Field, Layout, MapsField, PixelsField, PointsField

Filler = Callable[[Located, Picks, Array], None]


class BatchMaker:
    """Safe to call from many threads."""

    def __init__(
        self,
        split: StoredSplit,
        layout: Layout,
        fields: Sequence[Field],
        batch_size: int,
        keep: int,
        verify: bool,
    ) -> None:
        self._split = split
        self._width = layout.size[0]
        self._to_source = split.column(TO_SOURCE)
        self._fields: list[tuple[str, Buffers, Filler]] = []
        read = [self._to_source]
        for field in fields:
            columns = [split.column(m.name) for m in field_members(field, layout.canvas)]
            read += columns
            shape, dtype = field_key(field, layout)
            buffers = Buffers((batch_size, *shape), dtype, keep)
            self._fields.append((field.name, buffers, _filler(field, layout, columns)))
        self._verify = read if verify else []

    def __call__(self, picks: Picks) -> dict[str, Array]:
        located = self._split.locate(picks.view, picks.index, self._verify)
        batch = {}
        for name, buffers, fill in self._fields:
            batch[name] = buffers.take(len(picks.index))
            fill(located, picks, batch[name])
        to_source = np.empty((len(picks.index), 2, 3), np.float32)
        matrices = located.addresses[self._to_source]
        labels.chain_matrices(matrices, picks.crops, self._width, to_source)
        return batch | {
            "index": picks.index,
            "valid": picks.valid,
            "flipped": picks.crops[:, 2] == 1,
            "to_source": to_source,
        }

    def release(self) -> None:
        for _, buffers, _ in self._fields:
            buffers.release()


def _filler(field: Field, layout: Layout, columns: list[int]) -> Filler:
    match field:
        case PixelsField(storage="raw"):
            return partial(_fill_raw, layout, columns[0])
        case PixelsField(storage="packed"):
            return partial(_fill_packed, layout, columns)
        case PixelsField():
            return partial(_fill_jpeg, layout, columns[0])
        case MapsField():
            return _maps_filler(field, layout, columns[0])
        case PointsField():
            partners = np.array(field.flip or range(field.joints), np.int64)
            return partial(_fill_points, layout, columns[0], partners)


def _fill_raw(layout: Layout, column: int, at: Located, picks: Picks, out: Bytes) -> None:
    pixels.crop_raw(at.addresses[column], layout.canvas, picks.crops, out)


def _fill_packed(layout: Layout, columns: list[int], at: Located, picks: Picks, out: Bytes) -> None:
    base, step, index = at.addresses[columns]
    pixels.crop_packed(base, step, index, layout.canvas, picks.crops, out)


def _fill_jpeg(layout: Layout, column: int, at: Located, picks: Picks, out: Bytes) -> None:
    width, height = layout.canvas
    scratch = np.empty((height, width, 4), np.uint8)
    words = scratch.view(np.uint32).reshape(height, width)
    for n in range(len(out)):
        try:
            decoded = simplejpeg.decode_jpeg(at.read(n, column), "RGBX", buffer=scratch)
        except ValueError as error:
            raise at.damage(n, column, f"cannot be decoded ({error})") from error
        if decoded.shape != scratch.shape:
            raise at.damage(n, column, "has the wrong size")
        pixels.crop_decoded(words, picks.crops[n], out[n])


def _maps_filler(field: MapsField, layout: Layout, column: int) -> Filler:
    fill = np.array(field.fill, np.float32)
    channels = np.array(field.flip.channels if field.flip else range(len(fill)), np.int64)
    signs = (np.array(field.flip.signs if field.flip else [1] * len(fill)) < 0) * np.int64(2**31)

    def fill_maps(at: Located, picks: Picks, out: Array) -> None:
        cells = at.addresses[column], at.sizes[column]
        bad = labels.scatter_maps(
            *cells, picks.crops, field.stride, layout.canvas, fill, channels, signs, out
        )
        if bad >= 0:
            raise at.damage(bad, column, "has a cell outside its maps")
        if field.weighs_loss:
            out[~picks.valid] = 0

    return fill_maps


def _fill_points(
    layout: Layout, column: int, partners: Array, at: Located, picks: Picks, out: Array
) -> None:
    out.fill(0)
    labels.move_points(
        at.addresses[column], at.sizes[column], picks.crops, layout.size[0], partners, out
    )
