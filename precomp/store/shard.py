"""What every store offers: a writer, and a mapped shard whose bounds have been checked."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from precomp.arrays import Array, Bytes, Ints
from precomp.errors import DataError
from precomp.store.files import crc32c
from precomp.store.mapping import map_file
from precomp.store.members import Member
from precomp_schemas.manifest import File

OFFSET, SIZE, CHECKSUM = range(3)


class ShardWriter(Protocol):
    def add(self, key: str, values: Sequence[Array | bytes]) -> None:
        """Append one sample: a value for each member."""

    def commit(self) -> tuple[File, ...]:
        """Sync the files, and give them their names."""

    def discard(self) -> None:
        """Remove whatever was not committed."""


def damaged(path: Path | str, cause: str) -> DataError:
    return DataError(
        f"{path} {cause}. Copy it again, or delete it and run the same build command, "
        "which remakes only what is missing."
    )


def check_size(path: Path | str, size: int) -> None:
    """Reading past the end of a mapped file kills the process, so this comes before any read."""
    try:
        found = os.stat(path).st_size
    except FileNotFoundError:
        raise damaged(path, "is missing") from None
    except OSError as error:
        raise damaged(path, f"cannot be read ({error.strerror})") from error
    if found != size:
        raise damaged(path, f"has {found:,} bytes, but the manifest says {size:,}")


class MappedShard:
    """A shard's members in memory.

    `table` is `(samples, members, 3)`: each member's offset in its file, size and CRC-32C.
    `files` has one entry a member, and they may all be the same file.
    """

    def __init__(
        self, root: Path, files: Sequence[File], table: Array, members: Sequence[Member]
    ) -> None:
        self.table = table
        self._members = members
        self._paths = [str(root / file.path) for file in files]
        self._sizes = dict(zip(self._paths, (file.size for file in files), strict=True))
        self.check_files()
        try:
            maps = {path: map_file(Path(path)) for path in self._sizes}
        except OSError as error:
            raise damaged(error.filename, f"cannot be read ({error.strerror})") from error
        self._data = [maps[path] for path in self._paths]
        self.addresses: Ints = np.array([data.ctypes.data for data in self._data], np.int64)
        for column, member in enumerate(members):
            self._check_bounds(column, member)

    def _check_bounds(self, column: int, member: Member) -> None:
        offsets, sizes = self.table[:, column, :CHECKSUM].astype(np.int64).T
        rows, rest = np.divmod(sizes, member.unit)
        right = (rest == 0) & (rows == 1 if member.most_rows is None else rows <= member.most_rows)
        right &= offsets + sizes <= len(self._data[column])
        right &= offsets % np.dtype(member.dtype).itemsize == 0
        if not right.all():
            raise self.damage(int(right.argmin()), column, "does not fit its index")

    def check_files(self) -> None:
        for path, size in self._sizes.items():
            check_size(path, size)

    def read(self, row: int, column: int) -> Bytes:
        offset, size, _ = self.table[row, column].tolist()
        return self._data[column][offset : offset + size]

    def verify(self, row: int, columns: Sequence[int]) -> None:
        entries = self.table[row].tolist()
        for column in columns:
            offset, size, checksum = entries[column]
            if crc32c(self._data[column][offset : offset + size]) != checksum:
                raise self.damage(row, column, "fails its checksum")

    def damage(self, row: int, column: int, cause: str) -> DataError:
        name = self._members[column].name
        return damaged(self._paths[column], f"is damaged: {name} of its sample {row} {cause}")
