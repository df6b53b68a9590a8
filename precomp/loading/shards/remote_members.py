"""This module reads single members of a remote shard, without downloading the shard."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from precomp.arrays import Array, Bytes
from precomp.errors import DataError
from precomp.store.disk.files import crc32c
from precomp.store.disk.shard import damaged, first_misfit
from precomp.store.formats import Store
from precomp.store.members import Member
from precomp.store.remote import Remote, RemoteError
from precomp.store.remote.cache import DOWNLOADS
from precomp_schemas.manifest import File, Shard

Cell = tuple[int, int]
"""A cell is a sample's row in its shard, and a member's column."""

_REQUESTS = 16
_GAP = 2048
"""Members this close share a request: only a tar's headers lie between them."""
_SLACK = 64
"""This many bytes follow a member, as in a file, for kernels that load whole vectors."""


class _Span(NamedTuple):
    start: int
    stop: int
    cell: Cell


@dataclass(frozen=True)
class ShardIndex:
    """An index has the `files` and `table` of a `MappedShard`. A copy may lie in `cached`."""

    root: Remote
    cached: Path
    files: Sequence[File]
    table: Array
    members: Sequence[Member]

    def __post_init__(self) -> None:
        if misfit := first_misfit(self.table, self.members, [file.size for file in self.files]):
            raise self.damage(*misfit, "does not fit its index")

    def damage(self, row: int, column: int, cause: str) -> DataError:
        where, name = self.root / self.files[column].path, self.members[column].name
        return damaged(str(where), f"is damaged: {name} of its sample {row} {cause}")

    def peek(self, row: int, column: int) -> bytes | None:
        """Return a member if it is cached. That needs no claim, since its checksum is verified."""
        offset, size, checksum = self.table[row, column].tolist()
        with suppress(OSError), (self.cached / self.files[column].path).open("rb", 0) as file:
            file.seek(offset)
            data = file.read(size)
            if len(data) == size and crc32c(data) == checksum:
                return data
        return None

    def read(
        self, cells: Sequence[Cell], ranges: bool, cancel: threading.Event | None = None
    ) -> dict[Cell, bytes]:
        """Return verified members. Without `ranges`, each file is streamed once for them all."""
        found = {cell: data for cell in cells if (data := self.peek(*cell)) is not None}
        for _ in range(DOWNLOADS):
            runs = list(self._runs([cell for cell in cells if cell not in found], ranges))
            with ThreadPoolExecutor(_REQUESTS, "precomp-range") as pool:
                for part in pool.map(partial(self._request, cancel=cancel), runs):
                    found |= part
            if not (missing := [cell for cell in cells if cell not in found]):
                return found
        raise self.damage(*missing[0], "fails its checksum")

    def _runs(self, cells: Sequence[Cell], ranges: bool) -> Iterator[list[_Span]]:
        by_file = defaultdict(list)
        for cell in set(cells):
            offset, size, _ = self.table[cell].tolist()
            by_file[self.files[cell[1]].path].append(_Span(offset, offset + size, cell))
        for spans in by_file.values():
            run: list[_Span] = []
            for span in sorted(spans):
                if run and ranges and span.start - run[-1].stop > _GAP:
                    yield run
                    run = []
                run.append(span)
            yield run

    def _request(self, run: list[_Span], cancel: threading.Event | None) -> dict[Cell, bytes]:
        """Fetch adjacent members in one request, and return those that pass their checksum."""
        remote = self.root / self.files[run[0].cell[1]].path
        parts: dict[Cell, list[bytes]] = {span.cell: [] for span in run}
        at = run[0].start
        for piece in remote.chunks(at, max(span.stop for span in run), cancel=cancel):
            for start, stop, cell in run:
                if start < at + len(piece) and stop > at:
                    parts[cell].append(piece[max(start - at, 0) : stop - at])
            at += len(piece)
        joined = ((cell, b"".join(pieces)) for cell, pieces in parts.items())
        return {
            cell: data
            for cell, data in joined
            if [len(data), crc32c(data)] == self.table[cell][1:].tolist()
        }


def fetch_index(
    store: Store, root: Remote, cached: Path, shard: Shard, members: Sequence[Member]
) -> ShardIndex:
    places: list[Path | Remote] = [cached, *[root] * (DOWNLOADS - 1)]
    for place in places:
        try:
            return ShardIndex(root, cached, *store.open_index(place, shard, members), members)
        except RemoteError:
            raise
        except DataError:
            continue
    return ShardIndex(root, cached, *store.open_index(root, shard, members), members)


class InMemory:
    """This holds fetched members for a batch, as a mapped shard would."""

    def __init__(self, index: ShardIndex, found: Mapping[Cell, bytes]) -> None:
        self.damage = index.damage
        self._arrays = {}
        for cell, data in found.items():
            self._arrays[cell] = np.zeros(len(data) + _SLACK, np.uint8)[: len(data)]
            self._arrays[cell][:] = np.frombuffer(data, np.uint8)

    def read(self, row: int, column: int) -> Bytes:
        return self._arrays[row, column]
