"""This module finds the members of a batch's samples in memory, and verifies them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, cast

import numba
import numpy as np

from precomp.arrays import Bytes, Ints
from precomp.errors import DataError
from precomp.kernels import simd
from precomp.kernels.checksum import checksum
from precomp.kernels.jit import kernel
from precomp.store.disk import guard
from precomp.store.disk.shard import (
    CHECKSUM,
    FILE_WORDS,
    FILES,
    MARK,
    MARK_VALUE,
    OFFSET,
    SIZE,
    START,
    TABLE,
    VERIFIED,
    MappedShard,
)


class Holder(Protocol):
    """A holder keeps a sample's bytes in memory."""

    def read(self, row: int, column: int) -> Bytes: ...

    def damage(self, row: int, column: int, cause: str) -> DataError: ...


@dataclass(frozen=True)
class Addresses:
    addresses: Ints
    """This is `(members, samples)`, as is `sizes`."""
    sizes: Ints
    places: Sequence[tuple[Holder, int]]
    """These are each sample's shard, which stays mapped while this lives, and its row there."""
    check_whole: Callable[[], None] = lambda: None
    """Call this after reading. It raises if a shard was truncated meanwhile."""
    verifies: bool = False

    @property
    def whole_sizes(self) -> Ints:
        """Return `sizes`, with 0 for the members of mapped shards that are read in pieces."""
        shard = self.places[0][0]
        assert isinstance(shard, MappedShard)
        return np.where(self.sizes > shard.whole_limits[:, None], 0, self.sizes)

    def checked_pieces(self, sample: int, column: int) -> Bytes | None:
        shard, row = self.places[sample]
        unchecked = self.verifies and isinstance(shard, MappedShard)
        return cast(MappedShard, shard).checked_pieces(row, column) if unchecked else None

    def read(self, sample: int, column: int) -> Bytes:
        shard, row = self.places[sample]
        return shard.read(row, column)

    def damage(self, sample: int, column: int, cause: str) -> DataError:
        self.check_whole()
        shard, row = self.places[sample]
        return shard.damage(row, column, cause)


def locate(shards: Sequence[MappedShard], rows: Ints, verify: Sequence[int]) -> Addresses:
    """Return the addresses of samples, each given by its shard and its row there.

    On a sample's first read from that map, the checksums of the members in `verify` are checked.
    A large image is left to its field, which checks the pieces that it reads.
    """
    guard.arm()
    handles = np.array([shard.handle for shard in shards], np.int64)
    members = shards[0].table.shape[1]

    def check_whole() -> None:
        if (bad := _first_truncated(handles, members)) >= 0:
            raise shards[bad // members].truncation_error(bad % members)

    addresses, sizes = np.empty((2, members, len(rows)), np.int64)
    bad = _find(handles, rows, np.array(verify, np.int64), shards[0].whole_limits, addresses, sizes)
    places = list(zip(shards, rows.tolist(), strict=True))
    found = Addresses(addresses, sizes, places, check_whole, len(verify) > 0)
    if bad >= 0:
        raise found.damage(bad // members, bad % members, "fails its checksum")
    return found


@kernel
def _find(
    handles: Ints, rows: Ints, verify: Ints, limits: Ints, addresses: Ints, sizes: Ints
) -> int:
    """Return `sample * members + column` of a member that fails its checksum, or else -1."""
    members = len(addresses)
    for n in range(len(rows)):
        shard = numba.carray(simd.pointer(handles[n]), FILES + FILE_WORDS * members, np.int64)
        row = simd.pointer(shard[TABLE] + 12 * members * rows[n])
        entries = numba.carray(row, (members, 3), np.uint32)
        for column in range(members):
            start = shard[FILES + FILE_WORDS * column + START]
            addresses[column, n] = start + np.int64(entries[column, OFFSET])
            simd.prefetch(addresses[column, n])  # Small members then wait for memory together.
            sizes[column, n] = entries[column, SIZE]
        verified = numba.carray(simd.pointer(shard[VERIFIED] + rows[n]), 1, np.uint8)
        if len(verify) and not verified[0]:
            for column in verify:
                if sizes[column, n] > limits[column]:
                    continue
                if checksum(addresses[column, n], sizes[column, n]) != entries[column, CHECKSUM]:
                    return int(n * members + column)
            verified[0] = 1
    return -1


@kernel
def _first_truncated(handles: Ints, members: int) -> int:
    for n in range(len(handles)):
        files = numba.carray(simd.pointer(handles[n] + 8 * FILES), (members, FILE_WORDS), np.int64)
        for column in range(members):
            mark = numba.carray(simd.pointer(files[column, MARK]), 1, np.uint8)
            if mark[0] != files[column, MARK_VALUE]:
                return n * members + column
    return -1
