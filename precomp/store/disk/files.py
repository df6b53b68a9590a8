"""Files are written atomically here, and their checksums are computed on the way."""

import ctypes
import os
import secrets
from pathlib import Path

import google_crc32c

from precomp.arrays import Bytes
from precomp_schemas.manifest import File

TEMPORARY = ".precomp-tmp"

# Linux can be told to start writing a range (flag 2) and not wait. The disk then works while the
# next samples are rendered, and little is left for the last sync.
_WRITE_BEHIND = 4 * 2**20
_start_writing = getattr(ctypes.CDLL(None), "sync_file_range", None)
if _start_writing:
    _start_writing.argtypes = [ctypes.c_int, ctypes.c_int64, ctypes.c_int64, ctypes.c_uint]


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

    def write(self, data: bytes) -> None:
        self._crc = crc32c(data, self._crc)
        self.size += len(data)
        rest = memoryview(data)
        while rest:
            rest = rest[self._file.write(rest) :]
        if _start_writing and self.size - self._started >= _WRITE_BEHIND:
            _start_writing(self._file.fileno(), self._started, self.size - self._started, 2)
            self._started = self.size

    def commit(self) -> File:
        os.fsync(self._file.fileno())
        self._file.close()
        self._temporary.replace(self._final)
        return File(self._path, self.size, self._crc)

    def discard(self) -> None:
        """Remove what was not committed."""
        self._file.close()
        self._temporary.unlink(missing_ok=True)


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
