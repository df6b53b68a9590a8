"""A zarr v3 shard is a group with one array for each member, and an index of each sample's rows.

An array is one file of the sharding codec. Its chunks are uncompressed and lie end to end, so the
file starts with the whole array in C order, and a memory map reads it. The zarr library writes
only the metadata: it would hold a whole shard in memory, and costs some 200 times as much a read.
"""

import resource
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from precomp.arrays import Array, Bytes
from precomp.store.disk.files import NewFile, crc32c, write_file
from precomp.store.disk.reader import ShardReader
from precomp.store.disk.shard import CHECKSUM, SIZE
from precomp.store.index import Index, read_index
from precomp.store.members import SIZES, Member
from precomp.store.names import shard_name
from precomp.store.remote import Root
from precomp_schemas.manifest import MAX_VIEWS, File, Job, Manifest, Shard

_METADATA = "zarr.json"
_INDEX = "index"
_INDEX_PARTS = ("start", "stop", "crc32c")
_CHUNK_BYTES = 2**16
"""Rows that are smaller share a chunk, since zarr's readers pay for each chunk that they touch."""
_BUFFER_BYTES = 2**15


def shard_paths(split: str, view: int, task: int, members: Mapping[str, int]) -> tuple[str, ...]:
    """Return the data files of the members and the index, their metadata, and then the group's."""
    group = shard_name(split, view, task)
    arrays = {f"{group}/{_array_name(name)}": n for name, n in {**members, _INDEX: 3}.items()}
    data = (f"{array}/c{'.0' * axes}" for array, axes in arrays.items())
    return (*data, *(f"{node}/{_METADATA}" for node in (*arrays, group)))


def sample_size(values: Sequence[Array | bytes]) -> int:
    return sum(12 + (len(v) if isinstance(v, bytes) else v.nbytes) for v in values)


def _array_name(member: str) -> str:
    return member.removesuffix(".npy")


class _ArrayWriter:
    """An array grows along its first axis, and gets a file only once its buffer is full."""

    def __init__(self, root: Path, path: str, member: Member, file_type: type[NewFile]) -> None:
        self.rows = 0
        self._root, self._path, self._member = root, path, member
        self._file_type = file_type
        self._buffer = bytearray()
        self._file: NewFile | None = None

    def append(self, data: Bytes) -> None:
        self.rows += len(data) // self._member.unit
        if len(self._buffer) + len(data) >= _BUFFER_BYTES:
            self._flush().write(data)
        else:
            self._buffer += data.data

    def commit(self, chunk: int) -> File:
        """Finish the file, with `chunk` rows in each chunk."""
        self._buffer += bytes(-self.rows % chunk * self._member.unit)
        self._buffer += _chunk_table(-(-self.rows // chunk), chunk * self._member.unit)
        return self._flush().commit()

    def discard(self) -> None:
        if self._file:
            self._file.discard()

    def _flush(self) -> NewFile:
        self._file = self._file or self._file_type(self._root, self._path)
        self._file.write(bytes(self._buffer))
        self._buffer.clear()
        return self._file


class ZarrWriter:
    def __init__(
        self,
        root: Path,
        paths: Sequence[str],
        members: Sequence[Member],
        file_type: type[NewFile] = NewFile,
    ) -> None:
        _allow_open_files(MAX_VIEWS * len(members))
        self._root, self._members = root, (*members, _index_member(len(members)))
        self._metadata_paths = paths[len(self._members) :]
        pairs = zip(paths, self._members, strict=False)
        *self._arrays, self._index = (_ArrayWriter(root, *pair, file_type) for pair in pairs)

    def add(self, key: str, values: Sequence[Array | bytes]) -> None:
        entries = []
        for member, array, value in zip(self._members[:-1], self._arrays, values, strict=True):
            if isinstance(value, bytes):
                data = np.frombuffer(value, np.uint8)
            else:
                data = np.ascontiguousarray(value, member.dtype).ravel().view("u1")
            start = array.rows
            array.append(data)
            entries.append((start, array.rows, crc32c(data)))
        self._index.append(np.array(entries, "<u4").ravel().view("u1"))

    def copy(self, reader: ShardReader, rows: range) -> None:
        table = reader.table[rows.start : rows.stop]
        counts = table[..., SIZE] // [member.unit for member in self._members[:-1]]
        stops = counts.cumsum(axis=0) + [array.rows for array in self._arrays]
        for column, array in enumerate(self._arrays):
            array.append(reader.read(rows, range(column, column + 1)))
        entries = np.stack([stops - counts, stops, table[..., CHECKSUM]], axis=-1)
        self._index.append(entries.astype("<u4").ravel().view("u1"))

    def commit(self) -> tuple[File, ...]:
        files, nodes = [], []
        names = [_array_name(member.name) for member in self._members[:-1]]
        for member, array in zip(self._members[:-1], self._arrays, strict=True):
            chunk = _chunk_rows(array.rows, member.unit)
            files.append(array.commit(chunk))
            nodes.append(_array_node(member, array.rows, chunk))
        rows = self._index.rows
        files.append(self._index.commit(rows))
        nodes.append(_array_node(self._members[-1], rows, rows, members=names, parts=_INDEX_PARTS))
        description = "One view of a run of samples. The array index has each sample's rows."
        nodes.append(_group_node(description, samples=self._index.rows))
        for path, node in zip(self._metadata_paths, nodes, strict=True):
            files.append(write_file(self._root, path, node))
        return tuple(files)

    def discard(self) -> None:
        for array in (*self._arrays, self._index):
            array.discard()


def _allow_open_files(count: int) -> None:
    """Raise the limit on open files, since a task writes every member of every view at once."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = count + 256 if hard == resource.RLIM_INFINITY else min(count + 256, hard)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):  # Most builds fit within the limit as it is.
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _index_member(members: int) -> Member:
    meaning = (
        "For each sample and member: the start and stop of its rows along the first axis of that "
        "member's array, and the CRC-32C of their bytes."
    )
    return Member(_INDEX, "u4", (members, 3), ("sample", "member", "index_part"), meaning)


def _chunk_rows(rows: int, unit: int) -> int:
    """Return the rows of a chunk, chosen so that the last chunk needs little padding."""
    chunks = -(-rows // max(_CHUNK_BYTES // unit, 1))
    return -(-rows // chunks) if rows else 1


def _chunk_table(chunks: int, size: int) -> bytes:
    """Return the end of a sharded array's file: each chunk's offset and size, and a CRC-32C."""
    table = np.full((max(chunks, 1), 2), 2**64 - 1, "<u8")  # That marks a chunk as absent.
    table[:chunks, 0], table[:chunks, 1] = np.arange(chunks) * size, size
    return table.tobytes() + crc32c(table.tobytes()).to_bytes(4, "little")


def _array_node(member: Member, rows: int, chunk: int, **more: Any) -> bytes:
    """Return the `zarr.json` of an array that is one shard of uncompressed chunks."""
    import zarr  # Reading a dataset must not pay for this import.
    from zarr.codecs import BytesCodec

    attributes = {"description": member.meaning} | more
    if member.most_rows is not None:
        attributes["rows"] = "Samples lie end to end. The array index has each one's rows."
    files: dict[str, Any] = {}
    zarr.create_array(
        files,
        shape=(rows, *member.shape),
        dtype=member.dtype,
        chunks=(chunk, *member.shape),
        shards=(max(rows + -rows % chunk, 1), *member.shape),
        serializer=BytesCodec(endian="little"),
        filters=None,
        compressors=None,
        fill_value=0,
        chunk_key_encoding={"name": "default", "separator": "."},
        dimension_names=member.axes,
        attributes=attributes,
        zarr_format=3,
    )
    return bytes(files[_METADATA].to_bytes())


def _group_node(description: str, **attributes: object) -> bytes:
    """Return the `zarr.json` of a group."""
    import zarr

    files: dict[str, Any] = {}
    attributes = msgspec.to_builtins({"description": description} | attributes)
    zarr.create_group(files, attributes=attributes, zarr_format=3)
    return bytes(files[_METADATA].to_bytes())


def group_paths(job: Job) -> tuple[str, ...]:
    return (_METADATA, *(f"{split}/{_METADATA}" for split in job.inputs))


def group_files(manifest: Manifest) -> dict[str, bytes]:
    """Return the groups' metadata by path. Each lists its children, since a web server cannot."""
    shared = ("format_version", "recipe", "skeleton", "classes", "input_classes", "cameras")
    root = _group_node(
        "Training samples, written by precomp. manifest.json has every file's size and CRC-32C. "
        "Check those: zarr reads a missing file as zeros.",
        splits=list(manifest.splits),
        **{key: getattr(manifest, key) for key in shared},
    )
    nodes = {_METADATA: root}
    for name, split in manifest.splits.items():
        views: list[list[str]] = [[] for _ in range(split.views)]
        for shard in split.shards:
            views[shard.view].append("/".join(shard.files[-1].path.split("/")[1:-1]))
        nodes[f"{name}/{_METADATA}"] = _group_node(
            "A split. Each of views lists the groups that hold every sample once, in one order. "
            "layout has the canvas's width and height, and each field's fill values and flip rule.",
            samples=split.samples,
            views=views,
            layout=split.layout,
        )
    return nodes


def read_files(shard: Shard) -> tuple[File, ...]:
    return tuple(file for file in shard.files if not file.path.endswith(_METADATA))


def read_sizes(root: Root, shard: Shard, members: Sequence[Member]) -> Array:
    column = [member.name for member in members].index(SIZES)
    rows, unit = shard.samples, members[column].unit
    chunk = _chunk_rows(rows, unit)
    after = bytes(-rows % chunk * unit) + _chunk_table(-(-rows // chunk), chunk * unit)
    return read_index(root, shard.files[column], (rows, 4), after=after)


def open_index(root: Root, shard: Shard, members: Sequence[Member]) -> Index:
    count = len(members)
    after = _chunk_table(1, shard.samples * count * 12)
    index = read_index(root, shard.files[count], (shard.samples, count, 3), after=after)
    start, stop, checksum = np.moveaxis(index.astype(np.uint64), -1, 0)
    units = np.array([member.unit for member in members], np.uint64)
    # What is too large stays too large for any file, and so fails the check of bounds.
    rows = np.where(stop >= start, stop - start, 2**32 - 1)
    table = np.stack([start * units, rows * units, checksum], axis=-1).clip(max=2**32 - 1)
    return shard.files[:count], table.astype(np.uint32)
