"""Local shards are mapped on first use, and mapped again if their files change."""

import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import msgspec
import numpy as np

from precomp.arrays import Floats, Ints
from precomp.errors import UsageError, whole_number
from precomp.geometry import move_boxes
from precomp.loading.order.sampler import Order, Picks
from precomp.loading.shards.addresses import Addresses, locate
from precomp.loading.shards.readahead import Following, ReadAhead
from precomp.store.disk import guard
from precomp.store.disk.shard import MappedShard
from precomp.store.formats import STORES
from precomp.store.manifest import check_files
from precomp.store.members import SOURCE, TO_SOURCE, layout_members
from precomp_schemas.manifest import Layout, Manifest

_BOXES = "boxes.npy"
_MOST_MAPS = 24_000
"""Linux allows a process 65,530, and a trainer has two loaders."""
_SECONDS_BETWEEN_CHECKS = 2.0
"""On a network file system, each check of a shard's files may be a round trip."""

Planner = Callable[[int, int], Picks]
"""Given an epoch and a position, this returns the rank's `order.rows_left(position)` rows."""


class ShardSource(Protocol):
    """A source supplies a loader's samples. Its methods are called from many threads."""

    is_remote: bool
    """A remote source has its own order, which depends on the number of ranks."""

    def reads_ahead(self, order: Order) -> bool:
        """Return whether an epoch may be begun before it is known that it is wanted."""

    def planner(self, order: Order) -> Planner:
        """Return a planner, whose plans are valid until the next `interrupt`."""

    def prefetch(self, picks: Picks, columns: Sequence[int], following: Following) -> None:
        """Start to read what comes after a batch that is about to be fetched."""

    def fetch(self, picks: Picks, columns: Sequence[int], verify: bool) -> Addresses:
        """Return the addresses of one batch's `picks.read`, for the members in `columns`."""

    def read(self, index: int, member: str) -> bytes:
        """Return one verified member of a sample's first view."""

    def interrupt(self) -> None:
        """Cancel the fetches that are waiting."""

    def release(self) -> None:
        """Free all that the source holds. It may be used again afterwards."""


def read_source(supply: ShardSource, index: Any, samples: int) -> dict[str, Any]:
    return msgspec.json.decode(supply.read(sample_number(index, samples), SOURCE), type=dict)


def read_source_boxes(supply: ShardSource, layout: Layout, index: int) -> Floats:
    """Return an image's stored boxes as `(N, 5)`, in the source's pixels."""
    if not (layout.once and _BOXES in layout.members):
        raise UsageError("source_boxes needs boxes of images that are stored once, as in detect.")
    boxes = np.frombuffer(supply.read(index, _BOXES), np.float32).reshape(-1, 5)
    return move_boxes(boxes, np.frombuffer(supply.read(index, TO_SOURCE)).reshape(2, 3))


def sample_number(index: Any, samples: int, from_end: bool = False) -> int:
    """Return a checked sample number, from an integer or a tensor or array of one."""
    number = index.item() if getattr(index, "ndim", None) == 0 else index
    return whole_number("index", number, -samples * from_end, samples - 1) % samples


class StoredSplit:
    is_remote = False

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

    def reads_ahead(self, order: Order) -> bool:
        return True

    def planner(self, order: Order) -> Planner:
        def plan(epoch: int, position: int) -> Picks:
            self._next_check = 0.0
            return order.epoch(epoch, position)

        return plan

    def prefetch(self, picks: Picks, columns: Sequence[int], following: Following) -> None:
        self._read_ahead.reach(picks, columns, self.locate, following)

    def fetch(self, picks: Picks, columns: Sequence[int], verify: bool) -> Addresses:
        return self.locate(picks.view, picks.read, columns if verify else ())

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
