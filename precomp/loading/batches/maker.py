"""Make a batch of arrays from samples that have been located."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from precomp.arrays import Array
from precomp.errors import DataError, check_choice
from precomp.fields import Field
from precomp.fields.filling import Filler, FillerSetup, PartialBatch, Placing
from precomp.kernels.crop_labels import chain_matrices
from precomp.loading.batches.buffers import Allocate, Buffers, pageable
from precomp.loading.batches.tiles import batch_tiles, tile_keys, tiles_to_source, window_tiles
from precomp.loading.order.sampler import Picks
from precomp.loading.shards.addresses import Addresses
from precomp.store.keys import ALWAYS, ALWAYS_ONCE, batch_keys, batch_layout
from precomp.store.members import SIZES, TO_SOURCE
from precomp.tiles.colour import draw_colours
from precomp.tiles.stored import BadTileError
from precomp.tiles.tiling import Size
from precomp_schemas.manifest import Layout
from precomp_schemas.recipe import CropSettings

Batch = dict[str, Any]


def chosen_keys(layout: Layout, fields: Iterable[str] | None) -> list[str]:
    keys = list(batch_keys(layout))
    names = keys if fields is None else [fields] if isinstance(fields, str) else list(fields)
    for name in names:
        check_choice("field", name, keys)
    return [key for key in keys if key in names or key in ALWAYS | ALWAYS_ONCE]


class BatchMaker:
    """Many threads may call this at once. With `to_device`, fields may be left `Compact`."""

    def __init__(
        self,
        layout: Layout,
        keys: list[str],
        channels_last: bool,
        keep: int,
        allocate: Allocate = pageable,
        to_device: bool = False,
    ) -> None:
        self._layout, self._keys = layout, keys
        self._channels_last, self._to_device = channels_last, to_device
        # All sizes of multi-scale training share each field's memory.
        self._buffers: dict[tuple[str, int], Buffers] = defaultdict(
            partial(Buffers, keep, allocate)
        )
        axis = "xy".index(layout.flip_axis)
        self._flip = axis, layout.size[axis]
        self.columns: list[int] = []
        """These are the members that are read."""
        self._fillers = {(layout.size, 1): self._make_fillers(layout)}
        self._sizes = self._column(SIZES) if layout.once else -1
        self._to_source = self._column(TO_SOURCE)

    def _column(self, member: str) -> int:
        if (column := self._layout.members.index(member)) not in self.columns:
            self.columns.append(column)
        return column

    def _make_fillers(self, layout: Layout) -> list[tuple[str, Filler]]:
        needed = set(self._keys)
        for field in reversed(layout.fields):
            if field.name in needed or (layout.once and needed & field.tile_keys().keys()):
                needed.update((field.name, *field.needs))
        return [(f.name, self._filler(f, layout)) for f in layout.fields if f.name in needed]

    def _filler(self, field: Field, layout: Layout) -> Filler:
        pools = count()

        def pool(shape: tuple[int, ...], dtype: str) -> Callable[[int], Array]:
            return partial(self._buffers[field.name, next(pools)].take, shape, np.dtype(dtype))

        columns = [self._column(member.name) for member in field.stored_members(layout)]
        shape = tuple(field.shape(layout))
        last = self._channels_last and field.planar and len(shape) > 2
        setup = FillerSetup(
            layout, columns, shape, field.dtype, last, self._to_device, pool, self._column
        )
        return field.tile_filler(setup) if layout.once else field.filler(setup)

    def __call__(self, at: Addresses, picks: Picks) -> Batch:
        order, colours = picks.order, None
        if order.colour and "image" in self._keys:
            colours = draw_colours(order.colour, picks.size, order.seed, picks.epoch, picks.keys)
        batch = PartialBatch(at, picks.crops, picks.valid, picks.padded, {}, colours)
        make = self._place if self._layout.once else self._zoom if self._layout.zoom else self._crop
        arrays = make(batch, picks)
        at.check_whole()
        arrays |= {"index": picks.index, "valid": picks.valid}
        return {key: arrays[key] for key in self._keys}

    def _crop(self, batch: PartialBatch, picks: Picks) -> Batch:
        for name, make in self._fillers[picks.size, 1]:
            batch.arrays[name] = make(batch)
        rows, stored = len(picks.index), batch.stored.addresses[self._to_source]
        to_source, flipped = np.empty((rows, 2, 3), np.float32), np.empty(rows, bool)
        chain_matrices(stored, picks.crops, *self._flip, to_source, flipped)
        return batch.arrays | {"flipped": flipped, "to_source": to_source}

    def _place(self, batch: PartialBatch, picks: Picks) -> Batch:
        order, stored = picks.order, batch.stored
        assert order.cropping
        try:
            tiles = batch_tiles(picks, stored.addresses[self._sizes])
        except BadTileError as error:
            raise self._damage(batch, picks, SIZES, error) from None
        arrays = self._fill_tiles(batch, picks, Placing(tiles, order.cropping.crop, order.augment))
        return arrays | tile_keys(picks, tiles, stored.addresses[self._to_source])

    def _zoom(self, batch: PartialBatch, picks: Picks) -> Batch:
        order, tiles = picks.order, window_tiles(picks)
        assert order.zooming
        crop = CropSettings(padding=order.zooming.view.padding)
        arrays = self._fill_tiles(batch, picks, Placing(tiles, crop, order.augment))
        to_source = tiles_to_source(tiles, batch.stored.addresses[self._to_source])
        return arrays | {"flipped": tiles.mirrored, "to_source": to_source[:, 0].astype(np.float32)}

    def _fill_tiles(self, batch: PartialBatch, picks: Picks, placing: Placing) -> Batch:
        batch = replace(batch, placing=placing)
        for name, make in self._tile_fillers(picks.size, picks.images.shape[1]):
            try:
                batch.arrays[name] = make(batch)
            except BadTileError as error:
                raise self._damage(batch, picks, name, error) from None
        return batch.arrays

    def _damage(
        self, batch: PartialBatch, picks: Picks, field: str, bad: BadTileError
    ) -> DataError:
        row, column = bad.sample * picks.images.shape[1], self._damaged_column(field, bad.member)
        return batch.stored.damage(row + bad.tile, column, bad.cause)

    def _tile_fillers(self, size: Size, tiles: int) -> list[tuple[str, Filler]]:
        if (size, tiles) not in self._fillers:
            self._fillers[size, tiles] = self._make_fillers(batch_layout(self._layout, size, tiles))
        return self._fillers[size, tiles]

    def _damaged_column(self, field: str, part: str) -> int:
        """Return the member that a kernel calls `part`, or else the first of the field's."""
        names = self._layout.members
        found = [n for n, name in enumerate(names) if name.endswith(f".{part}.npy")]
        return (found + [n for n, name in enumerate(names) if name.startswith(f"{field}.")])[0]

    def release(self) -> None:
        for buffers in self._buffers.values():
            buffers.release()
