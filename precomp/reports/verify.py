"""This module reads every byte of a dataset, and checks each file's size and checksum."""

import stat
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
from tqdm import tqdm

from precomp.errors import DataError
from precomp.store.disk.files import crc32c
from precomp.store.formats import STORES
from precomp.store.manifest import JOB, RECEIPTS, LaterRelease, read_manifest, receipt_names
from precomp.store.names import task_number
from precomp.store.remote import Remote, RemoteError, Root
from precomp.text.formatting import counted, size_text
from precomp.text.progress import BYTES, progress
from precomp_schemas.manifest import FORMAT_VERSION, File, Job, Shard

_THREADS = 8
"""These threads wait for a disk or a network, so their number does not follow the cores."""
_BLOCK = 2**20
_MISSING = "is missing"
_UNREADABLE = "cannot be read"


def verify(root: Root, report: Callable[[str], object]) -> str:
    """Return a line that says the dataset is intact, or raise `DataError` with the repair.

    `report` is called with a line for each damaged file, as soon as it is found.
    """
    try:
        manifest = read_manifest(root)
    except (RemoteError, LaterRelease):
        raise
    except DataError as error:
        if not (files := _files_in_receipts(root)):
            raise
        faults = _check(root, files, report)
        found = _repair_advice(faults, files) if faults else f"all {len(files):,} files are intact."
        raise DataError(f"{error} By the build's receipts, {found}") from error
    shards = [shard for split in manifest.splits.values() for shard in split.shards]
    files = [*manifest.files, *(file for shard in shards for file in shard.files)]
    if faults := _check(root, files, report):
        raise DataError(_repair_advice(faults, files))
    return (
        f"{root} is intact: the manifest and {counted(len(shards), 'shard')} "
        f"({counted(len(files), 'file')}, {size_text(sum(file.size for file in files))}) "
        "match their checksums."
    )


def _repair_advice(faults: Sequence[str], files: Sequence[File]) -> str:
    count = f"{len(faults):,} of {counted(len(files), 'file')} failed the check."
    if all(fault.startswith(_UNREADABLE) for fault in faults):
        count += " Look at their permissions first, since they may be intact."
    delete = "" if set(faults) == {_MISSING} else "delete them and "
    return (
        f"{count} Copy the files named above again, or {delete}run the same build command, which "
        "rebuilds only what is missing."
    )


class _Receipt(msgspec.Struct):
    shards: tuple[Shard, ...]


def _files_in_receipts(root: Root) -> list[File]:
    """Return the files of finished tasks. Receipts have no checksum, so skip unreadable ones."""
    try:
        job = msgspec.json.decode((root / JOB).read_bytes(), type=Job)
        names = receipt_names(root) if job.format_version <= FORMAT_VERSION else None
    except (OSError, ValueError, RecursionError, RemoteError):
        return []
    files: dict[str, File] = {}
    for name in names or ():
        with suppress(OSError, ValueError, RecursionError, KeyError):
            receipt = msgspec.json.decode((root / RECEIPTS / name).read_bytes(), type=_Receipt)
            files |= {
                file.path: file for shard in receipt.shards for file in _expected_files(shard, job)
            }
    return list(files.values())


def _expected_files(shard: Shard, job: Job) -> Iterator[File]:
    """Yield the files of a shard that the job would write, and so none outside the dataset."""
    first = shard.files[0].path
    split = first.partition("/")[0]
    members = job.inputs[split].members
    own = STORES[job.format].shard_paths(split, shard.view, task_number(first), members)
    return (file for file in shard.files if file.path in own)


def _check(root: Root, files: Sequence[File], report: Callable[[str], object]) -> list[str]:
    """Return what is wrong with each damaged file."""
    faults = []
    total = sum(file.size for file in files)
    with progress("Verifying", 0, total, BYTES) as step, ThreadPoolExecutor(_THREADS) as pool:
        reader = _Reader(root, step, threading.Lock(), threading.Event())
        try:
            for file, fault in zip(files, pool.map(reader.check, files), strict=True):
                if fault:
                    faults.append(fault)
                    with reader.lock, tqdm.external_write_mode():
                        report(f"{root / file.path} {fault}")
        finally:
            reader.stopped.set()
            pool.shutdown(cancel_futures=True)
    return faults


@dataclass(frozen=True)
class _Reader:
    root: Root
    step: Callable[[int], object]
    lock: threading.Lock
    """This lock guards the terminal."""
    stopped: threading.Event

    def check(self, file: File) -> str | None:
        left = file.size

        def advance(size: int) -> None:
            nonlocal left
            size = min(size, left)
            left -= size
            with self.lock:
                self.step(size)

        fault = self._fault(file, advance)
        if fault and fault != _MISSING and isinstance(self.root, Remote):
            fault = self._fault(file, advance)  # It may have been damaged on its way here.
        advance(left)
        return fault

    def _fault(self, file: File, advance: Callable[[int], None]) -> str | None:
        path = self.root / file.path
        size = checksum = 0
        try:
            if isinstance(path, Remote):
                blocks = path.chunks(expect=file.size, cancel=self.stopped)
            elif stat.S_ISREG(path.stat().st_mode):
                blocks = _blocks(path)
            else:
                return "is not a regular file"
            with closing(blocks):
                for block in blocks:
                    if self.stopped.is_set():
                        raise CancelledError
                    size, checksum = size + len(block), crc32c(block, checksum)
                    if size > file.size:
                        return f"has more than the {file.size:,} bytes that were written"
                    advance(len(block))
        except (FileNotFoundError, NotADirectoryError):
            return _MISSING
        except OSError as error:
            return f"{_UNREADABLE} ({error.strerror})"
        except RemoteError as error:
            if error.status not in (403, 404, 410):  # The rest say nothing about this object.
                raise
            # To those who may not list a bucket, S3 answers 403 for a missing object.
            return f"{_UNREADABLE} (403), or is missing" if error.status == 403 else _MISSING
        if size < file.size:
            return f"is truncated: it has {size:,} of {file.size:,} bytes"
        return None if checksum == file.crc32c else "fails its checksum"


def _blocks(path: Path) -> Generator[bytes, None, None]:
    """Yield a file's bytes without a memory map, under which a failing disk kills the process."""
    with path.open("rb", buffering=0) as file:
        while block := file.read(_BLOCK):
            yield block
