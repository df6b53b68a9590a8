"""Files are written atomically here, and their checksums are computed on the way."""

import ctypes
import fcntl
import mmap
import os
import secrets
from contextlib import suppress
from pathlib import Path

import google_crc32c
import numpy as np

from precomp.arrays import Bytes
from precomp_schemas.manifest import File

TEMPORARY = ".precomp-tmp"

# Linux can be told to start writing a range (flag 2) and not wait. The disk then works while the
# next samples are rendered, and little is left for the last sync.
_WRITE_BEHIND = 4 * 2**20
_start_writing = getattr(ctypes.CDLL(None), "sync_file_range", None)
if _start_writing:
    _start_writing.argtypes = [ctypes.c_int, ctypes.c_int64, ctypes.c_int64, ctypes.c_uint]

_ALIGNMENT, _DIRECT_BLOCK = 2**16, 2**21


def crc32c(data: bytes | Bytes, start: int = 0) -> int:
    return int(google_crc32c.extend(start, data))


class NewFile:
    """A new file is written under a temporary name, and `commit` syncs and renames it."""

    def __init__(self, root: Path, path: str) -> None:
        self.size = self._started = 0
        self._crc = 0
        self._path = path
        self._final = root / path
        self._final.parent.mkdir(parents=True, exist_ok=True)
        self._temporary = self._final.with_name(
            f".{self._final.name}.{secrets.token_hex(4)}{TEMPORARY}"
        )
        self._file = self._temporary.open("xb", buffering=0)

    def write(self, data: bytes | Bytes) -> None:
        self._crc = crc32c(data, self._crc)
        self.size += len(data)
        self._write(memoryview(data))  # type: ignore[arg-type]

    def _write(self, data: memoryview) -> None:
        self._write_all(data)
        if _start_writing and self.size - self._started >= _WRITE_BEHIND:
            _start_writing(self._file.fileno(), self._started, self.size - self._started, 2)
            self._started = self.size

    def _write_all(self, data: memoryview) -> None:
        while data:
            data = data[self._file.write(data) :]

    def commit(self) -> File:
        os.fsync(self._file.fileno())
        self._file.close()
        self._temporary.replace(self._final)
        return File(self._path, self.size, self._crc)

    def discard(self) -> None:
        """Remove what was not committed."""
        self._file.close()
        self._temporary.unlink(missing_ok=True)


class UncachedFile(NewFile):
    """This new file bypasses the page cache, which costs most of the CPU time of a copy.

    Such writes must be aligned in memory and in the file, so they are gathered into blocks.
    """

    def __init__(self, root: Path, path: str) -> None:
        super().__init__(root, path)
        self._block = memoryview(mmap.mmap(-1, _DIRECT_BLOCK, mmap.MAP_PRIVATE))
        self._filled = 0
        _bypass_cache(self._file.fileno())

    def _write(self, data: memoryview) -> None:
        while data:
            count = min(len(data), _DIRECT_BLOCK - self._filled)
            self._block[self._filled : self._filled + count] = data[:count]
            data, self._filled = data[count:], (self._filled + count) % _DIRECT_BLOCK
            if not self._filled:
                self._write_all(self._block)

    def commit(self) -> File:
        fcntl.fcntl(self._file, fcntl.F_SETFL, 0)
        self._write_all(self._block[: self._filled])
        return super().commit()


def read_uncached(path: Path, start: int, stop: int) -> Bytes:
    """Return a range of a file's bytes, or less where it ends, bypassing the page cache."""
    first = start - start % _ALIGNMENT
    size = stop - first + -stop % _ALIGNMENT
    buffer = np.empty(size + _ALIGNMENT, np.uint8)
    buffer = buffer[-buffer.ctypes.data % _ALIGNMENT :][:size]
    with path.open("rb", buffering=0) as file:
        _bypass_cache(file.fileno())
        count = os.preadv(file.fileno(), [buffer.data], first)
    return buffer[start - first : count]


def _bypass_cache(descriptor: int) -> None:
    with suppress(OSError):  # A file system that cannot do this works as usual.
        fcntl.fcntl(descriptor, fcntl.F_SETFL, getattr(os, "O_DIRECT", 0))


def write_file(root: Path, path: str, data: bytes) -> File:
    file = NewFile(root, path)
    try:
        file.write(data)
        return file.commit()
    finally:
        file.discard()


def sync_folder(folder: Path) -> None:
    """Make the renames and removals in `folder` outlast a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError:  # Some network file systems cannot, and order their operations anyway.
        pass
    finally:
        os.close(descriptor)
