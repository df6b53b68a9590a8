"""A split's shards: mapped on first use, and checked before any kernel sees an address."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from precomp.arrays import Array, Bytes, Flags, Ints
from precomp.errors import DataError
from precomp.store.formats import STORES
from precomp.store.manifest import check_files
from precomp.store.members import layout_members
from precomp.store.shard import OFFSET, SIZE, MappedShard
from precomp_schemas.manifest import Manifest


@dataclass(frozen=True)
class Located:
    """Where the members of a batch's samples lie. It keeps their shards mapped."""

    addresses: Ints
    """`(members, samples)`."""
    sizes: Ints
    places: list[tuple[MappedShard, int]]
    """Each sample's shard, and its row there."""

    def read(self, sample: int, column: int) -> Bytes:
        shard, row = self.places[sample]
        return shard.read(row, column)

    def damage(self, sample: int, column: int, cause: str) -> DataError:
        shard, row = self.places[sample]
        return shard.damage(row, column, cause)


@dataclass(frozen=True)
class _View:
    shards: list[MappedShard | None]
    addresses: Ints
    """`(shards, members)`, of the files."""
    table: Array
    """The shards' tables, end to end."""
    verified: Flags


class StoredSplit:
    def __init__(self, root: Path, manifest: Manifest, name: str) -> None:
        split = manifest.splits[name]
        self.members = layout_members(split.layout)
        self._root = root.absolute()
        self._store = STORES[manifest.format]
        self._shards = [[s for s in split.shards if s.view == view] for view in range(split.views)]
        self._starts = np.cumsum([0, *(shard.samples for shard in self._shards[0])])
        self._views: dict[int, _View] = {}
        self._lock = threading.Lock()
        check_files(self._root, [split])  # Now, and not hours into training.

    def column(self, member: str) -> int:
        return [each.name for each in self.members].index(member)

    def locate(self, view: int, index: Ints, verify: Sequence[int]) -> Located:
        """On a sample's first read, the members in `verify` are held to their checksums."""
        numbers = np.searchsorted(self._starts, index, side="right") - 1
        state, shards = self._open(view, set(numbers.tolist()))
        rows = (index - self._starts[numbers]).tolist()
        places = [(shards[n], row) for n, row in zip(numbers.tolist(), rows, strict=True)]
        if verify:
            for n in np.flatnonzero(~state.verified[index]).tolist():
                places[n][0].verify(places[n][1], verify)
            state.verified[index] = True
        entries = state.table[index].astype(np.int64)
        addresses = state.addresses[numbers] + entries[..., OFFSET]
        return Located(addresses.T.copy(), entries[..., SIZE].T.copy(), places)

    def read(self, index: int, member: str) -> bytes:
        """One member of a sample's first view, checked."""
        column = self.column(member)
        shard, row = self.locate(0, np.array([index]), ()).places[0]
        shard.verify(row, [column])
        return shard.read(row, column).tobytes()

    def release(self) -> None:
        """Unmap the shards, once no batch is being made from them."""
        with self._lock:
            self._views.clear()

    def _open(self, view: int, numbers: set[int]) -> tuple[_View, dict[int, MappedShard]]:
        with self._lock:
            if view not in self._views:
                shards, samples = len(self._shards[view]), self._starts[-1]
                self._views[view] = _View(
                    [None] * shards,
                    np.zeros((shards, len(self.members)), np.int64),
                    np.zeros((samples, len(self.members), 3), np.uint32),
                    np.zeros(samples, np.bool_),
                )
            state = self._views[view]
            opened = {n: state.shards[n] or self._map(view, n, state) for n in numbers}
        for shard in opened.values():
            shard.check_files()
        return state, opened

    def _map(self, view: int, number: int, state: _View) -> MappedShard:
        shard = self._store.open_shard(self._root, self._shards[view][number], self.members)
        part = state.table[self._starts[number] : self._starts[number + 1]]
        part[:] = shard.table
        shard.table = part
        state.addresses[number] = shard.addresses
        state.shards[number] = shard
        return shard
