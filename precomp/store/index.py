"""A shard's index has the offset, size and checksum of each member of each sample."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from precomp.arrays import Array
from precomp.store.disk.files import crc32c
from precomp.store.disk.shard import check_size, damaged
from precomp.store.remote import Root
from precomp_schemas.manifest import File

Index = tuple[Sequence[File], Array]
"""This has each member's file, and the table for `MappedShard`, whose bounds are not checked."""


def read_index(
    root: Root, file: File, shape: tuple[int, ...], before: bytes = b"", after: bytes = b""
) -> Array:
    """Check a file's checksum, and return the array that it has between `before` and `after`."""
    path, count = root / file.path, math.prod(shape)
    if isinstance(path, Path):
        check_size(path, file.size)
    try:
        data = path.read_bytes()
    except OSError as error:
        raise damaged(str(path), f"cannot be read ({error.strerror})") from error
    if crc32c(data) != file.crc32c:
        raise damaged(str(path), "fails its checksum")
    framed = data.startswith(before) and data.endswith(after)
    if not framed or len(data) != len(before) + 4 * count + len(after):
        raise damaged(str(path), "is not the index that the manifest describes")
    return np.frombuffer(data, "<u4", count, len(before)).reshape(shape)
