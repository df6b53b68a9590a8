"""A build's status says what a destination holds, and what a plan has left to do there."""

import os
from dataclasses import dataclass, field, replace

import msgspec

from precomp.building.inputs.contents import source_paths
from precomp.building.output.changes import changed_settings, changes
from precomp.building.output.destination import Destination
from precomp.building.output.existing import (
    PENDING_JOB,
    REPLACING,
    SWITCHING,
    dataset_paths,
    job_of,
    noted_job,
    pending_paths,
    receipt_paths,
    shard_paths,
    sound_manifest,
)
from precomp.building.output.folder import Folder
from precomp.building.plan import Plan
from precomp.building.task import Receipt, Repair, Task
from precomp.kernels.cores import usable_cores
from precomp.store.consistency import pending_splits
from precomp.store.manifest import JOB, MANIFEST, RECEIPTS, read_job
from precomp_schemas.manifest import Job, Manifest


@dataclass(frozen=True)
class BuildStatus:
    """A status describes a destination. It refers to tasks by their names."""

    sizes: dict[str, int]
    """These files are there, of those that the plan or an earlier job would write."""
    old: Job | None = None
    """This job, finished or not, owns the usual names."""
    manifest: Manifest | None = None
    """This is the old job's manifest. Some of its files may be missing."""
    stopped: Job | None = None
    """This job has begun to overwrite the old one, and owns the pending files."""
    switching: bool = False
    """An overwrite has yet to give its files their usual names. Nothing else is filled in."""
    changes: list[str] = field(default_factory=list)
    replaces: bool = False
    """The old job's shards are to go, except for those of the splits that the plan keeps."""
    old_bytes: int = 0
    """This is the size of the shards that are to go."""
    deletes_first: bool = False
    """They go before the new ones are built."""
    pending: bool = False
    """The tasks write beside the old dataset, and not under the usual names."""
    resumes: bool = False
    """The place that the tasks write to is already set up for the plan's job."""
    done: dict[str, Receipt] = field(default_factory=dict)
    repairs: dict[str, Repair] = field(default_factory=dict)
    stale: frozenset[str] = frozenset()
    """These receipts, by path, no longer hold."""
    whole: bool = False
    """Every task is done."""
    finished: Manifest | None = None
    """This is the manifest, if there is nothing left to do."""
    warnings: tuple[str, ...] = ()


def read_status(plan: Plan, ending: bool = False, afresh: bool = True) -> BuildStatus:
    """Look at the destination, and change nothing.

    When the build is `ending`, its receipts are trusted. Without `afresh`, --overwrite leaves a
    finished build of the same job alone.
    """
    out, options, job = plan.options.out, plan.options, plan.job
    # Files are listed before the job is read, since another part writes them in the other order.
    notes = MANIFEST, JOB, PENDING_JOB, REPLACING, SWITCHING
    sizes = out.sizes([*notes, *dataset_paths(job), *receipt_paths(job), *pending_paths(job)])
    manifest = sound_manifest(out)
    # A damaged manifest is the last resort, since its settings may be damaged too.
    old = job_of(manifest) if manifest else noted_job(out, JOB) or read_job(out.root)
    if old is None:
        return BuildStatus(sizes)
    if manifest and (SWITCHING in sizes or pending_splits(manifest)):
        return BuildStatus(sizes, old, manifest, switching=True)
    stopped = noted_job(out, PENDING_JOB)
    if old != job or stopped not in (None, job):
        sizes |= out.sizes([*dataset_paths(old), *(pending_paths(stopped) if stopped else ())])
    # An unfinished build takes edited images in: their tasks' receipts no longer match.
    status = BuildStatus(sizes, old, manifest, stopped, changes=changes(old, job, bool(manifest)))
    if manifest and not options.overwrite and _unchanged_since_release(plan, manifest, sizes):
        return replace(status, finished=manifest, warnings=(_EARLIER_RELEASE,))

    # A part that is run again must not undo the others' work.
    again = afresh and options.overwrite and plan.schedule.part.whole
    replaces = bool(status.changes or (again if manifest else REPLACING in sizes))
    if not replaces:
        in_place = _with_progress(plan, status, ending)
        if in_place.finished or not plan.kept:
            return in_place
    # A repair would take the manifest away, so beside kept splits a split is built again whole.
    pending = bool(plan.kept) or (MANIFEST in sizes and not options.delete_first)
    status = replace(
        status,
        replaces=replaces,
        old_bytes=sum(sizes.get(path, 0) for path in shard_paths(old, plan.kept)),
        deletes_first=options.delete_first or not pending,
        pending=pending,
    )
    if pending and stopped and not changes(stopped, job, contents=False):
        return _with_progress(plan, status, ending)
    return status


def _with_progress(plan: Plan, status: BuildStatus, ending: bool) -> BuildStatus:
    """Add what is done of the plan's own job."""
    out, sizes = plan.options.out, status.sizes
    manifest = None if status.pending else status.manifest
    tasks = [replace(task, pending=status.pending) for task in plan.tasks]
    written = [task for task in tasks if task.receipt_path in sizes]
    receipts = _listed(plan, manifest) if manifest else _receipts(out, written)
    done, repairs = {}, {}
    for task in tasks:
        receipt = receipts.get(task.name)
        # An image may have been bad only for a while, as on a share that was not mounted.
        if not receipt or (not (manifest or ending) and task.can_read(receipt.bad_samples)):
            continue
        if lost := frozenset(f.path for f in receipt.files if sizes.get(f.path) != f.size):
            repairs[task.name] = Repair(receipt, lost)
        else:
            done[task.name] = receipt
    stale = frozenset(
        t.receipt_path for t in written if t.name not in done and t.name not in repairs
    )
    whole = len(done) == len(tasks)
    status = replace(status, resumes=True, done=done, repairs=repairs, stale=stale, whole=whole)
    if manifest and whole and all(sizes.get(file.path) == file.size for file in manifest.files):
        return replace(status, finished=manifest, warnings=(_STOPPED,) if status.stopped else ())
    return status


_STOPPED = (
    "An --overwrite of this dataset is unfinished. Run its command again to finish it, or delete "
    "the folders named pending to free their space."
)
_EARLIER_RELEASE = (
    "An earlier release of precomp built this dataset, and did not record its images' contents. "
    "Their names and sizes match, and none is newer than the build. It lacks this release's fixes "
    "to how targets are made (see the changelog), until you add --overwrite."
)


def _unchanged_since_release(plan: Plan, manifest: Manifest, sizes: dict[str, int]) -> bool:
    """Say whether a whole dataset without content digests matches in all that it did record."""
    if manifest.inputs.keys() != plan.job.inputs.keys():
        return False
    for name in plan.splits:
        was, now = manifest.inputs[name], plan.job.inputs[name]
        recorded = [(i.annotations, i.images, i.views, i.vocabulary) for i in (was, now)]
        if was.contents or recorded[0] != recorded[1]:
            return False
    shards = [shard for split in manifest.splits.values() for shard in split.shards]
    files = [*manifest.files, *(file for shard in shards for file in shard.files)]
    lost = any(sizes.get(file.path) != file.size for file in files)
    if lost or changed_settings(manifest, plan.job).keys() - {"version"}:
        return False
    began = min(plan.options.out.marks(RECEIPTS).values(), default=0)
    paths = (path for task in plan.tasks for each in task.records for path in source_paths(each))
    return all(os.path.exists(path) and os.path.getmtime(path) <= began for path in paths)


def room(plan: Plan, status: BuildStatus) -> tuple[float, float]:
    """Return the bytes of local disk that the rest of the build needs, and those it can have."""
    out, schedule = plan.options.out, plan.schedule

    def staged(task: Task) -> float:
        if repair := status.repairs.get(task.name):
            return sum(file.size for file in repair.receipt.files if file.path in repair.lost)
        return 0 if task.name in status.done else plan.task_bytes(task)

    free = out.staging.free_bytes()
    if isinstance(out, Folder):
        if status.stopped and not status.resumes:
            free += sum(status.sizes.get(path, 0) for path in pending_paths(status.stopped))
        return sum(map(staged, plan.tasks)), free + status.old_bytes * status.deletes_first
    at_once = 0 if schedule.on_ray else schedule.workers or usable_cores()
    return sum(sorted(map(staged, schedule.part.share(plan.tasks)), reverse=True)[:at_once]), free


def _listed(plan: Plan, manifest: Manifest) -> dict[str, Receipt]:
    """Derive the receipts from the manifest, since a copy of a dataset may lack them."""
    shards = {s.files[0].path: s for split in manifest.splits.values() for s in split.shards}
    bad = {(name, p.file): p for name, split in manifest.splits.items() for p in split.bad_samples}
    receipts = {}
    for task in plan.tasks:
        paths = (task.shard_paths(view)[0] for view in range(task.views))
        own = tuple(shards[path] for path in paths if path in shards)
        # A file may be listed twice, and be bad in only one of its tasks.
        full = own and own[0].samples == sum(record.samples for record in task.records)
        keys = [] if full else [(task.split, record.file) for record in task.records]
        receipts[task.name] = Receipt(
            task.digest, own, tuple(bad[key] for key in keys if key in bad)
        )
    return receipts


def _receipts(out: Destination, tasks: list[Task]) -> dict[str, Receipt]:
    files = out.read([task.receipt_path for task in tasks])
    receipts = {}
    for task in tasks:
        try:
            receipt = msgspec.json.decode(files.get(task.receipt_path, b""), type=Receipt)
        except (ValueError, RecursionError):
            continue
        if receipt.job == task.digest and [file.path for file in receipt.files] in ([], task.paths):
            receipts[task.name] = receipt
    return receipts
