"""Make a batch of arrays from samples that have been located."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from precomp.arrays import Array
from precomp.errors import check_choice
from precomp.fields.filling import Filler, FillerSetup, PartialBatch
from precomp.kernels.crop_labels import chain_matrices
from precomp.loading.batches.buffers import Allocate, Buffers, pageable
from precomp.loading.order.sampler import Picks
from precomp.loading.shards.addresses import Addresses
from precomp.store.keys import ALWAYS, batch_keys
from precomp.store.members import TO_SOURCE
from precomp_schemas.manifest import Layout

Batch = dict[str, Any]


def chosen_keys(layout: Layout, fields: Iterable[str] | None) -> list[str]:
    keys = list(batch_keys(layout))
    names = keys if fields is None else [fields] if isinstance(fields, str) else list(fields)
    for name in names:
        check_choice("field", name, keys)
    return [key for key in keys if key in names or key in ALWAYS]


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
        self._keys = keys
        self._buffers: list[Buffers] = []

        def pool(shape: tuple[int, ...], dtype: str) -> Callable[[int], Array]:
            self._buffers.append(Buffers(shape, dtype, keep, allocate))
            return self._buffers[-1].take

        axis = "xy".index(layout.flip_axis)
        self._flip = axis, layout.size[axis]
        self._to_source = layout.members.index(TO_SOURCE)
        self._fillers: list[tuple[str, Filler]] = []
        self.columns: list[int] = []
        """These are the members that are read."""
        needed = set(keys)
        for field in reversed(layout.fields):
            needed.update(field.needs if field.name in needed else ())
        for field in (field for field in layout.fields if field.name in needed):
            columns = [layout.members.index(each.name) for each in field.members(layout.canvas)]
            self.columns += columns
            shape = tuple(field.shape(layout))
            last = channels_last and field.planar and len(shape) > 2
            setup = FillerSetup(layout, columns, shape, field.dtype, last, to_device, pool)
            self._fillers.append((field.name, field.filler(setup)))
        self.columns.append(self._to_source)

    def __call__(self, at: Addresses, picks: Picks) -> Batch:
        batch = PartialBatch(at, picks.crops, picks.valid, picks.padded, {})
        for name, make in self._fillers:
            batch.arrays[name] = make(batch)
        rows, stored = len(picks.index), at.addresses[self._to_source]
        to_source, flipped = np.empty((rows, 2, 3), np.float32), np.empty(rows, bool)
        chain_matrices(stored, picks.crops, *self._flip, to_source, flipped)
        at.check_whole()
        return {name: value for name, value in batch.arrays.items() if name in self._keys} | {
            "index": picks.index,
            "valid": picks.valid,
            "flipped": flipped,
            "to_source": to_source,
        }

    def release(self) -> None:
        for buffers in self._buffers:
            buffers.release()
