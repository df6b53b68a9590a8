"""Source files are compared by digests of their contents.

A cache outside the dataset keeps each digest with its file's size, times and inode, so a rerun
reads only files that were touched. A copied source is read once more, and then matches.
"""

import hashlib
import os
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from precomp.images.photos import MAX_FILE_BYTES
from precomp.sources.record import Record
from precomp.store.disk.files import write_file

Progress = Callable[[str, int, int], AbstractContextManager[Callable[[], object]]]

CACHED_FROM = 2**25
"""Sources of fewer bytes than this are read every time."""
SETTLING = 2.0
"""A file changed within this many seconds could change again and keep its times."""
_THREADS = 8
_BATCH = 64
_BLOCK = 2**16

T = TypeVar("T")
_Stamp = tuple[int, int, int, int]
_Cache = dict[bytes, tuple[_Stamp, bytes]]


def source_paths(record: Record) -> list[str]:
    """Return every file that rendering the record reads, its image first."""
    labels = [label for label in (record.label, *record.cameras) if label]
    masks = [path for label in labels for path in (label.path, *label.others)]
    return list(dict.fromkeys([record.path, *masks]))


def file_digests(records: Sequence[Record], folder: Path, progress: Progress) -> list[list[bytes]]:
    """Return the digests of each record's `source_paths`. `folder` selects the cache's file."""
    groups = [list(map(os.fsencode, source_paths(record))) for record in records]
    paths = list(dict.fromkeys(path for group in groups for path in group))
    digests = _cached_digests(paths, folder, progress)
    return [[digests.get(path, bytes(32)) for path in group] for group in groups]


def _cached_digests(paths: list[bytes], folder: Path, progress: Progress) -> dict[bytes, bytes]:
    """Leave out the files that cannot be read, which the build reports as bad samples."""
    now = time.time()
    pool = ThreadPoolExecutor(_THREADS, "precomp-contents")
    try:
        stamps = dict(_each(pool, _stamp, paths))
        if sum(stamp[0] for stamp in stamps.values()) < CACHED_FROM:
            return dict(_each(pool, _digest, list(stamps)))
        with _cache(folder) as cache:
            digests = {p: cache[p][1] for p in stamps if p in cache and cache[p][0] == stamps[p]}
            if not (unknown := [path for path in stamps if path not in digests]):
                return digests
            with progress("Hashing", 0, len(unknown)) as step:
                for path, digest in _each(pool, _digest, unknown):
                    digests[path] = digest
                    if all(abs(now - ns / 1e9) >= SETTLING for ns in stamps[path][1:3]):
                        cache[path] = stamps[path], digest
                    step()
        return digests
    finally:
        pool.shutdown(cancel_futures=True)


def _each(
    pool: ThreadPoolExecutor, call: Callable[[bytes], T | None], paths: list[bytes]
) -> Iterator[tuple[bytes, T]]:
    """Yield each path that has a result. Threads take batches, since a future a file is slow."""

    def run(start: int) -> list[tuple[bytes, T]]:
        return [(path, value) for path in paths[start : start + _BATCH] if (value := call(path))]

    for batch in pool.map(run, range(0, len(paths), _BATCH)):
        yield from batch


def _stamp(path: bytes) -> _Stamp | None:
    try:
        file = os.stat(path)
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(file.st_mode) or file.st_size > MAX_FILE_BYTES:
        return None
    # Tools can restore the time of modification, but not that of the last change.
    return file.st_size, file.st_mtime_ns, file.st_ctime_ns, file.st_ino


def _digest(path: bytes) -> bytes | None:
    digest = hashlib.sha256()  # hashlib.file_digest clears 256 KB a file, even for a tiny one.
    try:
        with open(path, "rb", buffering=0) as file:
            while block := file.read(_BLOCK):
                digest.update(block)
    except OSError:
        return None
    return digest.digest()


@contextmanager
def _cache(folder: Path) -> Iterator[_Cache]:
    """Load a folder's digests, and save them afterwards. A build also works without a cache."""
    home = Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or "~/.cache"))
    name = f"precomp/sources/{hashlib.sha256(os.fsencode(folder.absolute())).hexdigest()[:32]}"
    saved: _Cache = {}
    with suppress(OSError, ValueError):
        saved = msgspec.msgpack.decode((home / name).read_bytes(), type=_Cache)
    cache = dict(saved)
    try:
        yield cache
    finally:
        if cache != saved:
            with suppress(OSError):
                write_file(home, name, msgspec.msgpack.encode(cache))
