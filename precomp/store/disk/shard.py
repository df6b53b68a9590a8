"""Every format has a shard writer, and is read as a mapped shard with checked bounds."""

import errno
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from precomp.arrays import Array, Bytes
from precomp.errors import DataError
from precomp.store.disk.files import crc32c
from precomp.store.disk.mapping import map_file
from precomp.store.members import Member
from precomp.tiles.stored import LARGE, PIECE
from precomp_schemas.manifest import File

OFFSET, SIZE, CHECKSUM = range(3)

TABLE, VERIFIED, FILES = range(3)
"""A shard's `handle` points to its table's address, its verified flags' address, and its files."""
START, MARK, MARK_VALUE, FILE_WORDS = range(4)
"""Each member's file has its address, and the address and value of its last nonzero byte.

Any truncation that loses data turns that byte to 0, so one load shows whether a map is intact.
"""


def damaged(path: Path | str, cause: str) -> DataError:
    """Return the error for a damaged file. `cause` continues the sentence after its path."""
    return DataError(
        f"{path} {cause}. Copy it again, or delete it and run the same build command, "
        "which rebuilds only what is missing."
    )


def check_size(path: Path | str, size: int) -> os.stat_result:
    try:
        found = os.stat(path)
    except FileNotFoundError:
        raise damaged(path, "is missing") from None
    except OSError as error:
        raise damaged(path, f"cannot be read ({error.strerror})") from error
    if found.st_size != size:
        raise damaged(path, f"has {found.st_size:,} bytes, but the manifest says {size:,}")
    return found


def first_misfit(
    table: Array, members: Sequence[Member], file_sizes: Sequence[int]
) -> tuple[int, int] | None:
    """Return the row and column of the first member that a kernel could not safely read."""
    limits = [
        (m.unit, m.most_rows is None, m.most_rows or 1, np.dtype(m.dtype).itemsize) for m in members
    ]
    units, least, most, alignments = np.array(limits, np.int64).T
    offsets, sizes = table[..., OFFSET].astype(np.int64), table[..., SIZE]
    rows, rest = np.divmod(sizes, units)
    right = (rest == 0) & (least <= rows) & (rows <= most)
    right &= (offsets + sizes <= file_sizes) & (offsets % alignments == 0)
    return None if right.all() else divmod(int(right.argmin()), len(members))


class MappedShard:
    """A mapped shard gives access to its members in memory.

    `table` is `(samples, members, 3)`: each member's offset in its file, size and CRC-32C. `files`
    has one entry for each member, and they may all be the same file.
    """

    def __init__(
        self, root: Path, files: Sequence[File], table: Array, members: Sequence[Member]
    ) -> None:
        self.table = np.ascontiguousarray(table, np.uint32)
        self._members = members
        self.whole_limits = np.array([LARGE if m.in_pieces else 2**32 for m in members], np.int64)
        """A member of more bytes than its limit here is read and verified in pieces."""
        self._pieces: dict[tuple[int, int], Bytes] = {}
        self._paths = [f"{root}/{file.path}" for file in files]
        self._sizes = dict(zip(self._paths, (file.size for file in files), strict=True))
        self._stamps = self._stamp_files()
        try:
            maps = {path: map_file(path) for path in self._sizes}
        except OSError as error:
            if error.errno == errno.ENOMEM:
                raise DataError(
                    f"Cannot map {error.filename}, since this process has reached its limit. "
                    "Close other loaders, or raise `ulimit -v` or the system's vm.max_map_count."
                ) from error
            raise damaged(error.filename, f"cannot be read ({error.strerror})") from error
        self._data = [maps[path] for path in self._paths]
        starts = {path: data.ctypes.data for path, data in maps.items()}
        marks = {path: _last_set_byte(data) for path, data in maps.items()}
        self._marks = [marks[path] for path in self._paths]
        self._stamp_files()  # A truncation before this would have moved the marks.
        self._verified = np.zeros(len(table), np.uint8)
        words = [self.table.ctypes.data, self._verified.ctypes.data]
        for path, (place, value) in zip(self._paths, self._marks, strict=True):
            if not value:
                raise damaged(path, "holds only zeros, or its disk failed")
            words += starts[path], starts[path] + place, value
        self._words = np.array(words, np.int64)
        self.handle: int = self._words.ctypes.data
        """This is the address of all that a kernel needs to know about the shard."""
        if misfit := first_misfit(self.table, members, list(map(len, self._data))):
            raise self.damage(*misfit, "does not fit its index")

    def _stamp_files(self) -> list[tuple[int, int]]:
        found = (check_size(path, size) for path, size in self._sizes.items())
        return [(status.st_ino, status.st_mtime_ns) for status in found]

    def is_current(self) -> bool:
        """Return whether the files are unchanged since mapping. Raise if one is truncated."""
        return self._stamp_files() == self._stamps and all(
            map(self._is_intact, range(len(self._data)))
        )

    def _is_intact(self, column: int) -> bool:
        place, value = self._marks[column]
        return bool(self._data[column][place] == value)

    def truncation_error(self, column: int) -> DataError:
        """Return the error for a map that has turned to zeros."""
        self._stamp_files()
        return damaged(self._paths[column], "changed while it was being read, or its disk failed")

    def read(self, row: int, column: int) -> Bytes:
        offset, size, _ = self.table[row, column].tolist()
        return self._data[column][offset : offset + size]

    def checked_pieces(self, row: int, column: int) -> Bytes:
        """Return a flag for each piece of a large member, for the caller to set once verified."""
        count = -(-int(self.table[row, column, SIZE]) // PIECE)
        return self._pieces.setdefault((row, column), np.zeros(count, np.uint8))

    def read_checked(self, row: int, column: int) -> bytes:
        data = self.read(row, column).tobytes()
        if crc32c(data) != self.table[row, column, CHECKSUM]:
            raise self.damage(row, column, "fails its checksum")
        return data

    def damage(self, row: int, column: int, cause: str) -> DataError:
        name = self._members[column].name
        return damaged(self._paths[column], f"is damaged: {name} of its sample {row} {cause}")


def _last_set_byte(data: Bytes) -> tuple[int, int]:
    """Return the offset and value of the last nonzero byte, or zeros if there is none."""
    for end in range(len(data), 0, -4096):
        start = max(end - 4096, 0)
        if rest := data[start:end].tobytes().rstrip(b"\0"):
            return start + len(rest) - 1, rest[-1]
    return 0, 0
