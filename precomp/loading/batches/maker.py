"""Make a batch of arrays from samples that have been located."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from precomp.errors import check_choice
from precomp.kernels import crop_labels as labels
from precomp.loading.batches.buffers import Allocate, Buffers, pageable
from precomp.loading.batches.fillers import Filler, PartialBatch, filler
from precomp.loading.order.sampler import Picks
from precomp.loading.shards.addresses import Addresses
from precomp.store.keys import ALWAYS, batch_keys
from precomp.store.members import TO_SOURCE, field_members
from precomp_schemas.manifest import DerivedField, Layout

Batch = dict[str, Any]


def chosen_keys(layout: Layout, fields: Iterable[str] | None) -> list[str]:
    keys = list(batch_keys(layout))
    names = keys if fields is None else [fields] if isinstance(fields, str) else list(fields)
    for name in names:
        check_choice("field", name, keys)
    return [key for key in keys if key in names or key in ALWAYS]


class BatchMaker:
    """Safe to call from many threads. With `as_cells`, maps are left as `Cells`."""

    def __init__(
        self,
        layout: Layout,
        keys: list[str],
        channels_last: bool,
        keep: int,
        allocate: Allocate = pageable,
        as_cells: bool = False,
    ) -> None:
        self._keys = keys
        self._buffers: list[Buffers] = []

        def buffers(shape: tuple[int, ...], dtype: str) -> Buffers:
            self._buffers.append(Buffers(shape, dtype, keep, allocate))
            return self._buffers[-1]

        axis = "xy".index(layout.flip_axis)
        self._flip = axis, layout.size[axis]
        self._to_source = layout.members.index(TO_SOURCE)
        self._fields: list[tuple[str, Filler]] = []
        self.columns: list[int] = []
        """The members that are read."""
        behind = {f.of for f in layout.fields if isinstance(f, DerivedField) and f.name in keys}
        for field in layout.fields:
            if field.name in keys or field.name in behind:
                members = field_members(field, layout.canvas)
                columns = [layout.members.index(member.name) for member in members]
                self.columns += columns
                make = filler(field, layout, columns, buffers, channels_last, as_cells)
                self._fields.append((field.name, make))
        self.columns.append(self._to_source)

    def __call__(self, at: Addresses, picks: Picks) -> Batch:
        making = PartialBatch(at, picks, {}, picks.padded)
        for name, make in self._fields:
            making.batch[name] = make(making)
        rows, stored = len(picks.index), at.addresses[self._to_source]
        to_source, flipped = np.empty((rows, 2, 3), np.float32), np.empty(rows, bool)
        labels.chain_matrices(stored, picks.crops, *self._flip, to_source, flipped)
        at.check_whole()
        return {name: value for name, value in making.batch.items() if name in self._keys} | {
            "index": picks.index,
            "valid": picks.valid,
            "flipped": flipped,
            "to_source": to_source,
        }

    def release(self) -> None:
        for buffers in self._buffers:
            buffers.release()
