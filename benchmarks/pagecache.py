"""Put a folder's files into the system's page cache, or take them out. Linux only."""

import mmap
import os
import resource
from pathlib import Path

_CHUNK = 8 << 20


def files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in files(folder))


def evict(folder: Path) -> None:
    """Drop a folder's files from the page cache, except for pages that a process has mapped."""
    for path in files(folder):
        with path.open("rb", buffering=0) as file:
            os.fdatasync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def read_through(folder: Path, direct: bool = False) -> None:
    """Read each file from start to end. `direct` goes around the page cache."""
    with mmap.mmap(-1, _CHUNK) as aligned:
        for path in files(folder):
            with open(os.open(path, os.O_DIRECT if direct else 0), "rb", buffering=0) as file:
                while file.readinto(aligned) == _CHUNK:
                    pass


def warm(folder: Path) -> Path:
    """Read a folder into the page cache afresh. How pages got there decides their cost to map."""
    evict(folder)
    read_through(folder)
    return folder


def disk_bytes() -> int:
    """Return the bytes that this process has read from disks so far."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_inblock * 512
