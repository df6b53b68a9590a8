"""Make a batch: find its samples, and fill each key."""

from collections.abc import Collection

import numpy as np

from precomp.arrays import Array
from precomp.loading import labels
from precomp.loading.buffers import Buffers
from precomp.loading.fillers import Filler, Making, filler
from precomp.loading.order import Picks
from precomp.loading.split import StoredSplit
from precomp.store.keys import field_key
from precomp.store.members import TO_SOURCE, field_members
from precomp_schemas.manifest import DerivedField, Layout


class BatchMaker:
    """Safe to call from many threads."""

    def __init__(
        self,
        split: StoredSplit,
        layout: Layout,
        keys: Collection[str],
        batch_size: int,
        keep: int,
        channels_last: bool,
        verify: bool,
    ) -> None:
        self._split, self._keys = split, keys
        axis = "xy".index(layout.flip_axis)
        self._flip = axis, layout.size[axis]
        self._to_source = split.column(TO_SOURCE)
        self._fields: list[tuple[str, Buffers, Filler]] = []
        read = [self._to_source]
        behind = {f.of for f in layout.fields if isinstance(f, DerivedField) and f.name in keys}
        for field in layout.fields:
            if field.name in keys or field.name in behind:
                columns = [split.column(m.name) for m in field_members(field, layout.canvas)]
                read += columns
                shape, dtype = field_key(field, layout, channels_last)
                buffers = Buffers((batch_size, *shape), dtype, keep)
                fill = filler(field, layout, columns, channels_last, batch_size)
                self._fields.append((field.name, buffers, fill))
        self._verify = read if verify else []

    def __call__(self, picks: Picks) -> dict[str, Array]:
        making = Making(self._split.locate(picks.view, picks.index, self._verify), picks, {})
        for name, buffers, fill in self._fields:
            making.batch[name] = buffers.take(len(picks.index))
            fill(making, making.batch[name])
        to_source = np.empty((len(picks.index), 2, 3), np.float32)
        matrices = making.at.addresses[self._to_source]
        labels.chain_matrices(matrices, picks.crops, *self._flip, to_source)
        return {name: value for name, value in making.batch.items() if name in self._keys} | {
            "index": picks.index,
            "valid": picks.valid,
            "flipped": picks.crops[:, 2] == 1,
            "to_source": to_source,
        }

    def release(self) -> None:
        for _, buffers, _ in self._fields:
            buffers.release()
