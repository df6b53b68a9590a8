"""A build reads an earlier build's shards through this module, to copy what has not changed."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from precomp.arrays import Array, Bytes
from precomp.fields import Member
from precomp.store.disk.files import crc32c, read_uncached
from precomp.store.disk.shard import OFFSET, SIZE, damaged, first_misfit
from precomp.store.remote import Root
from precomp_schemas.manifest import File

_PIECE = 2**21
"""Runs of samples are copied in pieces of about this many bytes. Small reads fetch as many."""


class ShardReader:
    """This reads members as opaque bytes, and checks each. It is quickest from front to back.

    `files` and `table` are as a `MappedShard` takes them.
    """

    def __init__(
        self, root: Root, files: Sequence[File], table: Array, members: Sequence[Member]
    ) -> None:
        self.table = table.astype(np.int64)
        self._root, self._files, self._members = root, files, members
        self._buffers: dict[str, tuple[int, Bytes]] = {}
        if first_misfit(table, members, [file.size for file in files]):
            raise damaged(str(root / files[0].path), "does not fit its index")

    def pieces(self, rows: range) -> Iterator[range]:
        """Cut a run of samples into pieces that are small enough to read at once."""
        step = max(_PIECE * len(self.table) // int(self.table[..., SIZE].sum()), 1)
        return (rows[start : start + step] for start in range(0, len(rows), step))

    def read(self, rows: range, columns: range, before: int = 0, after: int = 0) -> Bytes:
        """Return the bytes of a file that hold these members, with some before and after them."""
        table = self.table[rows.start : rows.stop, columns.start : columns.stop].reshape(-1, 3)
        members, file = table.tolist(), self._files[columns.start]
        start, stop = members[0][OFFSET] - before, members[-1][OFFSET] + members[-1][SIZE] + after
        data = self._bytes(file, start, stop)
        for offset, size, checksum in members:
            if crc32c(data[offset - start : offset - start + size]) != checksum:
                raise damaged(str(self._root / file.path), "fails its checksum")
        return data

    def value(self, row: int, column: int) -> Array | bytes:
        """Return one member, as `ShardWriter.add` takes it."""
        member, data = (
            self._members[column],
            self.read(range(row, row + 1), range(column, column + 1)),
        )
        if not member.name.endswith(".npy"):
            return data.tobytes()
        return data.view(member.dtype).reshape(
            (-1,) * (member.most_rows is not None) + member.shape
        )

    def _bytes(self, file: File, start: int, stop: int) -> Bytes:
        first, data = self._buffers.get(file.path, (0, np.empty(0, np.uint8)))
        if start < first or stop > first + len(data):
            end = stop if stop - start > _PIECE // 2 else min(start + _PIECE, file.size)
            path = self._root / file.path
            if isinstance(path, Path):
                try:
                    data = read_uncached(path, start, end)
                except OSError as error:
                    raise damaged(path, f"cannot be read ({error.strerror})") from error
            else:
                data = np.frombuffer(b"".join(path.chunks(start, end, expect=file.size)), np.uint8)
            if len(data) < stop - start:
                raise damaged(str(path), "is truncated")
            first, self._buffers[file.path] = start, (start, data)
        return data[start - first : stop - first]
