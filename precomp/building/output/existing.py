"""This module names and reads what a build leaves in its destination."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field

import msgspec

from precomp.building.output.destination import Destination
from precomp.building.output.receipts import Receipt, read_receipts, receipt_path
from precomp.errors import DataError
from precomp.store.formats import STORES
from precomp.store.manifest import (
    JOB,
    MANIFEST,
    WORK_FOLDER,
    LaterRelease,
    read_job,
    read_manifest,
)
from precomp.store.names import final_path, pending_path, task_number
from precomp.store.remote import RemoteError
from precomp_schemas.manifest import Job, Manifest, Shard

REPLACING = f"{WORK_FOLDER}/replacing"
"""While this is there and the manifest is not, what is left of the recorded job is void."""
SWITCHING = f"{WORK_FOLDER}/switching"
"""While this is there, the manifest is already the new one, and files are still to be tidied."""
PENDING_JOB = pending_path(JOB)


@dataclass(frozen=True)
class Existing:
    """This is what a destination held when a build was planned."""

    out: Destination
    job: Job | None = None
    """This job, finished or not, owns the usual names."""
    manifest: Manifest | None = None
    """This is the job's manifest. Some of its files may be missing."""
    receipts: dict[str, dict[int, Receipt]] = field(default_factory=dict)
    """These are by split and task. Each lists its records, and agrees with any manifest."""
    just_switched: bool = False
    """This build began by finishing a switch that another had left."""

    def followed_job(self, overwrite: bool) -> Job | None:
        """Return the job whose automatic choices a build keeps: a finished one, in an update."""
        if overwrite or not self.job:
            return None
        tasks = sum(inputs.tasks for inputs in self.job.inputs.values())
        return self.job if self.manifest or sum(map(len, self.receipts.values())) == tasks else None


def read_existing(out: Destination) -> Existing:
    manifest, job = read_owner(out)
    if job is None or (not manifest and out.sizes([REPLACING])):
        return Existing(out, job)
    paths = list(receipt_paths(job))
    switching = manifest and pending_files(manifest)
    found = read_receipts(out, [*paths, *map(pending_path, paths if switching else ())])
    receipts: dict[str, dict[int, Receipt]] = {name: {} for name in job.inputs}
    for name, inputs in job.inputs.items():
        listed = listed_shards(manifest, name) if manifest else {}
        for task in range(inputs.tasks):
            path = receipt_path(name, task)
            for receipt in filter(None, (found.get(path), found.get(pending_path(path)))):
                if receipt.entries and (not manifest or receipt.shards == listed.get(task, ())):
                    receipts[name][task] = receipt
    return Existing(out, job, manifest, receipts)


def read_owner(out: Destination) -> tuple[Manifest | None, Job | None]:
    """Return the destination's manifest, unless it is missing or damaged, and its job."""
    try:
        if out.sizes([MANIFEST]):
            manifest = read_manifest(out.root)
            return manifest, job_of(manifest)
    except (RemoteError, LaterRelease):
        raise
    except DataError:
        pass
    # A damaged manifest is the last resort, since its settings may be damaged too.
    return None, noted_job(out, JOB) or read_job(out.root)


def listed_shards(manifest: Manifest, split: str) -> dict[int, tuple[Shard, ...]]:
    """Return each task's shards, in the order of their views."""
    views = manifest.splits[split].by_view
    return {task_number(shards[0].files[0].path): shards for shards in zip(*views, strict=True)}


def listed_paths(manifest: Manifest) -> list[str]:
    """List the files of the manifest's shards."""
    shards = (shard for split in manifest.splits.values() for shard in split.shards)
    return [file.path for shard in shards for file in shard.files]


def pending_files(manifest: Manifest) -> list[str]:
    """List the manifest's files that have yet to get their usual names."""
    return [path for path in listed_paths(manifest) if path != final_path(path)]


def dataset_paths(job: Job) -> list[str]:
    """List every file that the job may write, except for its manifest and its notes."""
    return [*STORES[job.format].group_paths(job), *shard_paths(job)]


def shard_paths(job: Job, without: Container[str] = ()) -> Iterator[str]:
    """Yield the files of the job's shards, except for those of the splits in `without`."""
    for split, inputs in job.inputs.items():
        for view in range(0 if split in without else inputs.views):
            for task in range(inputs.tasks):
                yield from STORES[job.format].shard_paths(split, view, task, inputs.members)


def receipt_paths(job: Job, without: Container[str] = ()) -> Iterator[str]:
    for split, inputs in job.inputs.items():
        for task in range(0 if split in without else inputs.tasks):
            yield receipt_path(split, task)


def pending_paths(job: Job) -> list[str]:
    """List the shard files and receipts that the job may write beside an older dataset."""
    return [pending_path(path) for path in (*shard_paths(job), *receipt_paths(job))]


def noted_job(out: Destination, path: str) -> Job | None:
    """Return the job in one of the build's notes, or None if that is missing or damaged."""
    try:
        return msgspec.json.decode(out.read([path]).get(path, b""), type=Job)
    except (ValueError, RecursionError):
        return None


def job_of(manifest: Manifest) -> Job:
    return Job(**{name: getattr(manifest, name) for name in Job.__struct_fields__})
