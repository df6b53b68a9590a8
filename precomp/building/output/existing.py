"""This module names and reads what a build leaves in its destination."""

from collections.abc import Container, Iterator

import msgspec

from precomp.building.output.destination import Destination
from precomp.errors import DataError
from precomp.store.formats import STORES
from precomp.store.manifest import (
    JOB,
    MANIFEST,
    RECEIPTS,
    WORK_FOLDER,
    LaterRelease,
    read_manifest,
)
from precomp.store.names import pending_path
from precomp.store.remote import RemoteError
from precomp_schemas.manifest import Job, Manifest

REPLACING = f"{WORK_FOLDER}/replacing"
"""While this is there and the manifest is not, what is left of the recorded job is void."""
SWITCHING = f"{WORK_FOLDER}/switching"
"""While this is there, the manifest is already an overwrite's, and files are still to be tidied."""
PENDING_JOB = pending_path(JOB)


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
            yield f"{RECEIPTS}/{split}-{task:05d}.json"


def pending_paths(job: Job) -> list[str]:
    """List the shard files and receipts that the job may write beside an older dataset."""
    return [pending_path(path) for path in (*shard_paths(job), *receipt_paths(job))]


def sound_manifest(out: Destination) -> Manifest | None:
    """Return the destination's manifest, or None if it is missing or damaged."""
    try:
        return read_manifest(out.root) if out.sizes([MANIFEST]) else None
    except (RemoteError, LaterRelease):
        raise
    except DataError:
        return None


def noted_job(out: Destination, path: str) -> Job | None:
    """Return the job in one of the build's notes, or None if that is missing or damaged."""
    try:
        return msgspec.json.decode(out.read([path]).get(path, b""), type=Job)
    except (ValueError, RecursionError):
        return None


def job_of(manifest: Manifest) -> Job:
    return Job(**{name: getattr(manifest, name) for name in Job.__struct_fields__})
