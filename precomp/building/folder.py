"""The folder that a build writes: its lock, what is done there, and which files are precomp's."""

import errno
import fcntl
import os
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from precomp.building.changes import changes
from precomp.building.plan import Plan
from precomp.building.task import Receipt, Task
from precomp.errors import DataError
from precomp.sources.record import BadSample
from precomp.store.files import TEMPORARY, sync_folder, write_file
from precomp.store.formats import STORES
from precomp.store.manifest import (
    JOB,
    MANIFEST,
    RECEIPTS,
    WORK_FOLDER,
    pretty_json,
    read_job,
    read_manifest,
)
from precomp.text import size_text
from precomp_schemas.manifest import Job, Manifest

_LOCK_WAIT = 3.0
"""Seconds for the workers of a killed build to notice, and let go."""


@dataclass(frozen=True)
class Survey:
    """What a folder holds, seen from a plan."""

    done: dict[str, Receipt]
    """By the receipt's path."""
    finished: Manifest | None
    """The manifest, if the plan is carried out and nothing is missing."""
    replaced: Job | None
    """An earlier job, whose files must go first."""
    loses_shards: bool
    needed_bytes: float
    free_bytes: float


@contextmanager
def locked(root: Path) -> Iterator[int]:
    """The lock's descriptor. The system lets go of it when the build's processes end."""
    (root / WORK_FOLDER).mkdir(parents=True, exist_ok=True)
    with (root / WORK_FOLDER / "lock").open("ab") as file:
        deadline = time.monotonic() + _LOCK_WAIT
        while not _try_lock(file.fileno()):
            if time.monotonic() > deadline:
                raise DataError(
                    f"Another build is writing to {root}. Wait for it, or choose another --out."
                )
            time.sleep(0.05)
        yield file.fileno()


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:  # Some cluster file systems are mounted without locks.
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
    return True


def survey(plan: Plan, overwrite: bool) -> Survey:
    """Look, and change nothing."""
    root = plan.options.out
    old = read_job(root)
    done: dict[str, Receipt] = {}
    manifest = None
    if old and not changes(old, plan.job):
        with suppress(DataError):
            manifest = read_manifest(root)
        done = {t.receipt_path: r for t in plan.tasks if (r := _receipt(t, manifest))}
        if len(done) < len(plan.tasks):
            manifest = None
        if not (manifest and overwrite):
            needed = sum(plan.task_bytes(t) for t in plan.tasks if t.receipt_path not in done)
            return Survey(done, manifest, None, False, needed, _free_bytes(root))
    held = sum(_size(root / path) or 0 for path in _shard_paths(old)) if old else 0
    return Survey({}, None, old, held > 0, plan.total_bytes(plan.storage), _free_bytes(root) + held)


def check_allowed(plan: Plan, found: Survey, overwrite: bool) -> None:
    root = plan.options.out
    old = read_job(root)
    own = {MANIFEST, *_shard_paths(old)} if old else set()
    for path in (MANIFEST, *_shard_paths(plan.job)):
        if path not in own and os.path.lexists(root / path):
            raise DataError(
                f"{root / path} is in the way, and nothing shows that this version of precomp "
                "wrote it. Move it, or choose another --out."
            )
    if found.replaced and found.loses_shards and not overwrite:
        raise DataError(
            f"{root} holds another build: {'; '.join(changes(found.replaced, plan.job))}. "
            "Add --overwrite to replace it, or choose another --out."
        )
    if found.needed_bytes > found.free_bytes:
        smaller = "" if plan.storage == "jpeg" else "a smaller --image, "
        raise DataError(
            f"The build needs about {size_text(found.needed_bytes)}, and the disk of {root} has "
            f"{size_text(found.free_bytes)} free. Make room, or choose {smaller}fewer --views or "
            "another --out."
        )


def prepare(plan: Plan, found: Survey) -> None:
    """At every step, the folder names the files that are precomp's, and is plainly unfinished."""
    root = plan.options.out
    write_file(root, JOB, pretty_json(found.replaced or plan.job))
    for path, receipt in found.done.items():
        if not (root / path).exists():
            write_file(root, path, pretty_json(receipt))
    sync_folder(root / WORK_FOLDER)
    (root / MANIFEST).unlink(missing_ok=True)
    sync_folder(root)
    splits = {*plan.job.inputs, *(found.replaced.inputs if found.replaced else ())}
    for folder in ("", WORK_FOLDER, RECEIPTS, *splits):
        for file in (root / folder).glob(f".*{TEMPORARY}"):
            file.unlink()
    if found.replaced:
        shutil.rmtree(root / RECEIPTS, ignore_errors=True)
        for path in _shard_paths(found.replaced):
            (root / path).unlink(missing_ok=True)
        for split in found.replaced.inputs:
            with suppress(OSError):  # It stays if the user keeps files in it.
                (root / split).rmdir()
        write_file(root, JOB, pretty_json(plan.job))
        sync_folder(root / WORK_FOLDER)


def _shard_paths(job: Job) -> Iterator[str]:
    yield from STORES[job.format].group_paths(job)
    for split, inputs in job.inputs.items():
        for view in range(inputs.views):
            for task in range(inputs.tasks):
                yield from STORES[job.format].shard_paths(split, view, task, inputs.members)


def _receipt(task: Task, manifest: Manifest | None) -> Receipt | None:
    """The task's receipt, if all that it lists is still so."""
    if manifest:  # A copy of a dataset may have come without its receipts.
        split = manifest.splits[task.split]
        files = {record.file for record in task.records}
        paths = {task.shard_paths(view)[0] for view in range(task.views)}
        receipt = Receipt(
            task.job,
            tuple(s for s in split.shards if s.files[0].path in paths),
            tuple(problem for problem in split.bad_samples if problem.file in files),
        )
    else:
        try:
            receipt = msgspec.json.decode(
                (task.root / task.receipt_path).read_bytes(), type=Receipt
            )
        except (FileNotFoundError, ValueError):
            return None
        if receipt.job != task.job or _mended(task, receipt):
            return None
    whole = all(_size(task.root / f.path) == f.size for s in receipt.shards for f in s.files)
    return receipt if whole else None


def _mended(task: Task, receipt: Receipt) -> bool:
    """Whether an image that was bad can now be read, as after a change of its permissions."""
    bad = {problem.file for problem in receipt.bad_samples}
    for record in task.records:
        if record.file in bad:
            with suppress(BadSample):
                task.renderer.load(record, Counter())
                return True
    return False


def _size(path: Path) -> int | None:
    try:
        return path.stat().st_size
    except (FileNotFoundError, NotADirectoryError):
        return None


def _free_bytes(root: Path) -> int:
    root = root.absolute()
    return shutil.disk_usage(next(p for p in (root, *root.parents) if p.exists())).free
