"""The cache is a folder of downloaded shards, of bounded size, that processes can share.

Each shard has a folder whose name ends with its full size, and that much counts against the bound
from before its first byte is written. Nothing else is recorded: a shard is in use while a process
holds its lock, and valid if it passes its checksums, which each use begins with. So whatever a
killed process leaves is repaired by the next to need it, or evicted like any other shard.
"""

import hashlib
import os
import re
import shutil
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from precomp.errors import UsageError, whole_number
from precomp.store.disk.files import crc32c
from precomp.store.disk.locks import FileLock
from precomp.store.disk.shard import damaged
from precomp.store.remote import Remote
from precomp_schemas.manifest import File

DEFAULT_SIZE = 32 * 10**9
DOWNLOADS = 3
"""After this many downloads that fail their checksum, the server's copy counts as damaged."""

_ENTRY = re.compile(r"shard-[0-9a-f]{32}-(\d+)")
_WHOLE_CACHE, _IN_USE, _FILLING = "precomp.lock", "use.lock", "fill.lock"
_SIZE = re.compile(r"(\d+(?:\.\d+)?) *(?:([kmgt])(i?))?b?")


def parse_size(size: object) -> int:
    if not isinstance(size, str):
        whole = int(size) if isinstance(size, float) and abs(size) < 2**63 else size
        return whole_number("cache_size", whole, 1)
    if not (found := _SIZE.fullmatch(size.strip().lower())):
        raise UsageError(f'cache_size must be bytes, or text such as "20GB", not {size!r}.')
    return int(float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " "))


def default_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "precomp" / "shards"


def total_size(files: Sequence[File]) -> int:
    return sum(file.size for file in files)


@dataclass(frozen=True)
class Claim:
    """A claim reserves a shard's space in the cache, and prevents eviction until `lock` closes."""

    folder: Path
    root: Remote
    files: Sequence[File]
    lock: FileLock

    @contextmanager
    def filled(self, cancel: threading.Event) -> Iterator[None]:
        """Download the missing or damaged files. Only one process does so at a time."""
        with FileLock(self.folder / _FILLING) as filling:
            filling.take(cancel)
            for file in self.files:
                path = self.folder / file.path
                if not _is_valid(path, file, cancel):
                    _download(self.root / file.path, path, file, cancel)
            yield


class Cache:
    def __init__(self, folder: Path, size: int | None) -> None:
        self.folder = folder.expanduser().absolute()
        self._size = size

    @property
    def size(self) -> int:
        if self._size is None:
            room = shutil.disk_usage(self.folder).free + sum(self._entries().values())
            self._size = min(DEFAULT_SIZE, room // 2)
        return self._size

    def prepare(self) -> None:
        try:
            with self._cache_lock() as cache_lock:
                cache_lock.try_take()
        except OSError as error:
            raise UsageError(
                f"Cannot keep a cache in {self.folder}: {error.strerror}. Name a folder on a local "
                "disk with Loader's cache=, or in XDG_CACHE_HOME."
            ) from error

    def entry_folder(self, root: Remote, files: Sequence[File]) -> Path:
        """Return a shard's folder in the cache. A rebuilt shard gets another one."""
        what = str(root), [(file.path, file.size, file.crc32c) for file in files]
        digest = hashlib.sha256(ascii(what).encode()).hexdigest()[:32]
        return self.folder / f"shard-{digest}-{total_size(files)}"

    def claim(self, root: Remote, files: Sequence[File], cancel: threading.Event) -> Claim | None:
        """Reserve space for a shard, or return None at once if the shards in use leave none."""
        entry = self.entry_folder(root, files)
        with self._cache_lock() as cache_lock:
            cache_lock.take(cancel)
            others = self._entries()
            known = others.pop(entry, None) is not None
            excess = sum(others.values()) + total_size(files) - self.size
            if excess > 0 and not _evict(others, excess) and not known:
                return None
            entry.mkdir(exist_ok=True)
            lock = FileLock(entry / _IN_USE)
            lock.take(cancel, shared=True)
            os.utime(entry)
        return Claim(entry, root, files, lock)

    def _cache_lock(self) -> FileLock:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        return FileLock(self.folder / _WHOLE_CACHE)

    def _entries(self) -> dict[Path, int]:
        found = map(_ENTRY.fullmatch, os.listdir(self.folder))
        return {self.folder / name[0]: int(name[1]) for name in found if name}


def _evict(entries: dict[Path, int], excess: int) -> bool:
    """Free `excess` bytes, least recently used first. Return False, and free none, if it cannot."""
    idle = []
    for entry in sorted(entries, key=lambda entry: entry.stat().st_mtime_ns):
        # No one can start to use it, since a claim needs the cache's lock too.
        with suppress(PermissionError), FileLock(entry / _IN_USE) as lock:
            if lock.try_take():
                idle.append(entry)
                excess -= entries[entry]
        if excess <= 0:
            for each in idle:
                shutil.rmtree(each)
            return True
    return False


def _is_valid(path: Path, file: File, cancel: threading.Event) -> bool:
    checksum = 0
    try:
        if path.stat().st_size != file.size:
            return False
        with path.open("rb", buffering=0) as stream:
            while piece := stream.read(2**20):
                if cancel.is_set():
                    raise CancelledError
                checksum = crc32c(piece, checksum)
    except OSError:
        return False
    return checksum == file.crc32c


def _download(remote: Remote, path: Path, file: File, cancel: threading.Event) -> None:
    for _ in range(DOWNLOADS):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # Another process may have the damaged file mapped.
        size = checksum = 0
        pieces = remote.chunks(expect=file.size, cancel=cancel)
        with path.open("xb") as stream, closing(pieces):
            for piece in pieces:
                size += len(piece)
                if size > file.size:
                    break
                checksum = crc32c(piece, checksum)
                stream.write(piece)
        if (size, checksum) == (file.size, file.crc32c):
            return
    path.unlink()
    cause = "fails its checksum" if size == file.size else "is not of the size in the manifest"
    raise damaged(str(remote), f"{cause}, in {DOWNLOADS} downloads")
