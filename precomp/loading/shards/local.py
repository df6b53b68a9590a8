"""Local shards are mapped on first use, and mapped again if their files change."""

import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import msgspec
import numpy as np

from precomp.arrays import Ints
from precomp.errors import whole_number
from precomp.loading.order.sampler import Order, Picks
from precomp.loading.shards.addresses import Addresses, locate
from precomp.loading.shards.readahead import ReadAhead
from precomp.store.disk import guard
from precomp.store.disk.shard import MappedShard
from precomp.store.formats import STORES
from precomp.store.manifest import check_files
from precomp.store.members import SOURCE, layout_members
from precomp_schemas.manifest import Manifest

_MOST_MAPS = 24_000
"""Linux allows a process 65,530, and a trainer has two loaders."""
_SECONDS_BETWEEN_CHECKS = 2.0
"""On a network file system, each check of a shard's files may be a round trip."""


class ShardSource(Protocol):
    """A source supplies a loader's samples. Its methods are called from many threads."""

    any_world_size: bool
    """Whether a position within an epoch means the same samples for any number of ranks."""
    across_epochs: bool
    """Whether an epoch's first batches are made before it is known that they are wanted."""

    def plan(self, order: Order, epoch: int, position: int) -> Picks:
        """Return this rank's `order.rows_left(position)` rows, which are about to be fetched."""

    def fetch(self, picks: Picks, columns: Sequence[int], verify: bool) -> Addresses:
        """Return the addresses of one batch of a plan, for the members in `columns`."""

    def read(self, index: int, member: str) -> bytes:
        """Return one verified member of a sample's first view."""

    def interrupt(self) -> None:
        """Cancel the fetches that are waiting."""

    def release(self) -> None:
        """Free all that the source holds. It may be used again afterwards."""


def read_source(supply: ShardSource, index: Any, samples: int) -> dict[str, Any]:
    return msgspec.json.decode(supply.read(sample_number(index, samples), SOURCE), type=dict)


def sample_number(index: Any, samples: int, from_end: bool = False) -> int:
    """Return a checked sample number, from an integer or a tensor or array of one."""
    number = index.item() if getattr(index, "ndim", None) == 0 else index
    return whole_number("index", number, -samples * from_end, samples - 1) % samples


class StoredSplit:
    any_world_size = across_epochs = True

    def __init__(self, root: Path, manifest: Manifest, name: str) -> None:
        split = manifest.splits[name]
        self.members = layout_members(split.layout)
        self._root = root.absolute()
        self._store = STORES[manifest.format]
        self._shards = split.by_view
        self._starts = np.cumsum([0, *(shard.samples for shard in self._shards[0])])
        self._most_mapped = _MOST_MAPS // len(self._store.read_files(split.shards[0]))
        self._mapped: dict[tuple[int, int], MappedShard] = {}
        self._checked: dict[tuple[int, int], MappedShard] = {}
        self._next_check = 0.0
        self._lock = threading.Lock()
        self._read_ahead = ReadAhead(split.size / split.samples / split.views)
        check_files(self._root, [split])  # Now, and not hours into training.

    def column(self, member: str) -> int:
        return [each.name for each in self.members].index(member)

    def plan(self, order: Order, epoch: int, position: int) -> Picks:
        self._next_check = 0.0
        return order.epoch(epoch, position)

    def fetch(self, picks: Picks, columns: Sequence[int], verify: bool) -> Addresses:
        self._read_ahead.reach(picks, columns, self.locate)
        return self.locate(picks.view, picks.index, columns if verify else ())

    def locate(self, view: int, index: Ints, verify: Sequence[int] = ()) -> Addresses:
        return locate(*self._places(view, index), verify)

    def read(self, index: int, member: str) -> bytes:
        guard.arm()
        (shard,), (row,) = self._places(0, np.array([index]))
        return shard.read_checked(row, self.column(member))

    def interrupt(self) -> None:
        pass

    def release(self) -> None:
        """Drop the shards, which are unmapped once no batch is being made from them."""
        with self._lock:
            self._mapped, self._checked = {}, {}

    def _places(self, view: int, index: Ints) -> tuple[list[MappedShard], Ints]:
        if (now := time.monotonic()) >= self._next_check:
            self._checked, self._next_check = {}, now + _SECONDS_BETWEEN_CHECKS
        numbers = self._starts.searchsorted(index, side="right") - 1
        known = self._checked
        shards = [known.get((view, n)) or self._current_shard(view, n) for n in numbers.tolist()]
        return shards, index - self._starts[numbers]

    def _current_shard(self, view: int, number: int) -> MappedShard:
        """Return a mapped shard. One whose files have changed is mapped and verified again."""
        key = view, number
        with self._lock:
            shard = self._mapped.pop(key, None)
            if not (shard and shard.is_current()):
                shard = self._store.open_shard(self._root, self._shards[view][number], self.members)
            if len(self._mapped) >= self._most_mapped:
                oldest = next(iter(self._mapped))
                del self._mapped[oldest]
                self._checked.pop(oldest, None)
            self._mapped[key] = self._checked[key] = shard
        return shard
