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
    """Pages that some process has mapped stay."""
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
    """How pages came into the cache decides what they cost to map, so all come in the same way."""
    evict(folder)
    read_through(folder)
    return folder


def disk_bytes() -> int:
    """What this process has read from disks so far."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_inblock * 512
