"""A WebDataset shard is a plain ustar file, with an index of its members beside it."""

import zlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from precomp.arrays import Array, Bytes
from precomp.store.disk.files import NewFile, crc32c, write_file
from precomp.store.disk.reader import ShardReader
from precomp.store.disk.shard import OFFSET, SIZE
from precomp.store.index import Index, read_index
from precomp.store.members import SIZES, Member
from precomp.store.names import shard_name
from precomp.store.remote import Root
from precomp_schemas.manifest import File, Shard

_BLOCK = 512
NPY_HEADER = 128
_AFTER_CHECKSUM = b"0" + bytes(100) + b"ustar\x0000" + bytes(247)


def shard_paths(split: str, view: int, task: int, members: Mapping[str, int]) -> tuple[str, ...]:
    stem = shard_name(split, view, task)
    return f"{stem}.tar", f"{stem}.index.npy", *[f"{stem}.sizes.npy"] * (SIZES in members)


def sample_size(values: Sequence[Array | bytes]) -> int:
    sizes = (len(v) if isinstance(v, bytes) else NPY_HEADER + v.nbytes for v in values)
    return sum(_BLOCK + size + -size % _BLOCK for size in sizes)


@lru_cache(maxsize=8192)
def _wrapping(
    member: str, dtype: str, shape: tuple[int, ...], size: int, key_length: int
) -> tuple[bytes, int, bytes, bytes]:
    """Return the bytes that `tarfile` writes around a member with no owner or date, but for its
    key.

    They are the header up to its checksum, the sum of the header's bytes, what follows the checksum
    up to the data, and the padding. A member of plain bytes has no `dtype`.
    """
    npy = _npy_header(dtype, shape) if dtype else b""
    size += len(npy)
    name = f".{member}".encode("ascii").ljust(100 - key_length, b"\x00")
    before = b"%s0000644\x000000000\x000000000\x00%011o\x0000000000000\x00" % (name, size)
    # From 0, the low half of an Adler-32 is the sum of the bytes.
    total = zlib.adler32(before + b" " * 8 + _AFTER_CHECKSUM, 0) & 0xFFFF
    return before, total, b"\x00 " + _AFTER_CHECKSUM + npy, bytes(-size % _BLOCK)


def _npy_header(dtype: str, shape: tuple[int, ...]) -> bytes:
    """Return a version 1.0 header of 128 bytes, whatever NumPy's own padding may become."""
    text = f"{{'descr': '{dtype}', 'fortran_order': False, 'shape': {shape}, }}"
    return b"\x93NUMPY\x01\x00\x76\x00" + text.ljust(117).encode() + b"\n"


class TarWriter:
    def __init__(
        self,
        root: Path,
        paths: Sequence[str],
        members: Sequence[Member],
        file_type: type[NewFile] = NewFile,
    ) -> None:
        self._root = root
        self._table_paths = paths[1:]
        self._sizes: list[Array | bytes] = []
        self._members = members
        self._index: list[Sequence[int]] = []
        self._file = file_type(root, paths[0])

    def add(self, key: str, values: Sequence[Array | bytes]) -> None:
        parts: list[Bytes | bytes] = []
        at, name = self._file.size, key.encode("ascii")
        name_sum = sum(name)
        for member, value in zip(self._members, values, strict=True):
            data: Bytes | bytes
            if isinstance(value, bytes):
                data, dtype, shape = value, "", ()
            else:
                array = np.asarray(value, member.dtype, order="C")
                data, dtype, shape = array.ravel().view("u1"), array.dtype.str, array.shape
            if member.name == SIZES:
                self._sizes.append(value)
            size = len(data)
            before, total, after, padding = _wrapping(member.name, dtype, shape, size, len(name))
            header = b"%s%s%06o%s" % (name, before, total + name_sum, after)
            parts += header, data, padding
            self._index.append((at + len(header), size, crc32c(data)))
            at += len(header) + size + len(padding)
        self._file.write(b"".join(parts))  # type: ignore[arg-type]

    def copy(self, reader: ShardReader, rows: range) -> None:
        table = reader.table[rows.start : rows.stop].reshape(-1, 3).copy()
        first, last = (NPY_HEADER * self._members[n].name.endswith(".npy") for n in (0, -1))
        header, padding = _BLOCK + first, -(last + int(table[-1, SIZE])) % _BLOCK
        data = reader.read(rows, range(len(self._members)), header, padding)
        table[:, OFFSET] += self._file.size + header - table[0, OFFSET]
        self._index += table.tolist()
        for column in (n for n, member in enumerate(self._members) if member.name == SIZES):
            self._sizes += [np.array(reader.value(row, column)) for row in rows]
        self._file.write(data)

    def commit(self) -> tuple[File, ...]:
        self._file.write(bytes(2 * _BLOCK))
        files = [self._file.commit()]
        index = np.array(self._index, "<u4").reshape(-1, len(self._members), 3)
        tables = index, np.array(self._sizes, "<u4")
        for path, table in zip(self._table_paths, tables, strict=False):
            header = _npy_header(table.dtype.str, table.shape)
            files.append(write_file(self._root, path, header + table.tobytes()))
        return tuple(files)

    def discard(self) -> None:
        self._file.discard()


def read_files(shard: Shard) -> tuple[File, ...]:
    return shard.files[:2]


def read_sizes(root: Root, shard: Shard, members: Sequence[Member]) -> Array:
    shape = shard.samples, 4
    return read_index(root, shard.files[2], shape, before=_npy_header("<u4", shape))


def open_index(root: Root, shard: Shard, members: Sequence[Member]) -> Index:
    tar, index = read_files(shard)
    shape = (shard.samples, len(members), 3)
    table = read_index(root, index, shape, before=_npy_header("<u4", shape))
    return [tar] * len(members), table
