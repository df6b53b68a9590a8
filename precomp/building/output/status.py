"""A build's status says what its destination holds, and what its plan has left to do there."""

import os
from dataclasses import dataclass, field, replace

from precomp.building.inputs.contents import source_paths
from precomp.building.output.changes import changed_settings, changes, same_job
from precomp.building.output.existing import (
    PENDING_JOB,
    REPLACING,
    SWITCHING,
    dataset_paths,
    listed_shards,
    noted_job,
    pending_paths,
    read_owner,
    receipt_paths,
    shard_paths,
)
from precomp.building.output.folder import Folder
from precomp.building.output.receipts import Receipt, read_receipts
from precomp.building.output.switch import is_switching
from precomp.building.plan import Plan
from precomp.building.task import Repair, Task
from precomp.errors import DataError
from precomp.kernels.cores import usable_cores
from precomp.store.manifest import JOB, MANIFEST, RECEIPTS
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
    """This job has begun to update or overwrite the old one, and owns the pending files."""
    switching: bool = False
    """A build has yet to give its files their usual names. Nothing below is filled in."""
    changes: list[str] = field(default_factory=list)
    """These differences from the old job need --overwrite."""
    old_bytes: int = 0
    """This is the size of the old job's shards, without those of the splits that are kept."""
    deletes_first: bool = False
    """Those shards go before the new ones are built."""
    pending: bool = False
    """The tasks write beside the old dataset, and not under the usual names."""
    done: dict[str, Receipt] = field(default_factory=dict)
    """These tasks have been run, or find their shards in the old dataset."""
    repairs: dict[str, Repair] = field(default_factory=dict)
    stale: frozenset[str] = frozenset()
    """A stopped build left these files, and the plan has no use for them."""
    set_up: bool = False
    """The place that the tasks write to is ready for the plan's job."""
    whole: bool = False
    """Every task is done."""
    finished: Manifest | None = None
    """This is the manifest, if there is nothing left to do."""
    warnings: tuple[str, ...] = ()


def read_status(plan: Plan, ending: bool = False) -> BuildStatus:
    """Look at the destination, and change nothing. A build that is `ending` trusts its receipts."""
    out, options, job = plan.options.out, plan.options, plan.job
    # Files are listed before the job is read, since another part writes them in the other order.
    notes = MANIFEST, JOB, PENDING_JOB, REPLACING, SWITCHING
    sizes = out.sizes([*notes, *dataset_paths(job), *receipt_paths(job), *pending_paths(job)])
    manifest, old = read_owner(out)
    if old is None:
        return BuildStatus(sizes)
    if manifest and is_switching(out, manifest):
        return BuildStatus(sizes, old, manifest, switching=True)
    planned = plan.existing.manifest
    if manifest and manifest.checksum != (planned and planned.checksum):
        if not same_job(old, job):
            raise DataError(f"Another build changed {out} meanwhile. Run the same command again.")
        return BuildStatus(sizes, old, manifest, finished=manifest)
    if manifest and not options.overwrite and _unchanged_since_release(plan, manifest, sizes):
        return BuildStatus(sizes, old, manifest, finished=manifest, warnings=(_EARLIER_RELEASE,))

    stopped = noted_job(out, PENDING_JOB)
    if old != job or stopped not in (None, job):
        others = pending_paths(stopped) if stopped else ()
        sizes |= out.sizes([*dataset_paths(old), *receipt_paths(old), *others])
    differences = changes(old, manifest, job, plan.targets.setup)
    replaces = bool(differences or (plan.rebuilds if manifest else REPLACING in sizes))
    beside = (MANIFEST in sizes and not options.delete_first) if replaces else bool(manifest)
    pending = beside or bool(plan.kept)
    status = BuildStatus(
        sizes,
        old,
        manifest,
        stopped,
        changes=differences,
        old_bytes=sum(sizes.get(path, 0) for path in shard_paths(old, plan.kept)),
        deletes_first=replaces and not beside,
        pending=pending,
    )
    if replaces and not pending:
        return status
    status = _with_progress(plan, status, ending)
    if replaces or not (manifest and status.whole and old == job):
        return status
    if any(sizes.get(file.path) != file.size for file in manifest.files):
        return status
    if stopped and not changed_settings(stopped, job):  # What it left has to go.
        return status
    return replace(status, finished=manifest, warnings=(_STOPPED,) if stopped else ())


def _with_progress(plan: Plan, status: BuildStatus, ending: bool) -> BuildStatus:
    """Add what is done of the plan's own job."""
    sizes, noted = status.sizes, status.stopped if status.pending else status.old
    tasks = [replace(task, pending=status.pending) for task in plan.tasks]
    stale = {task.receipt_path for task in tasks} & sizes.keys()
    written = read_receipts(plan.options.out, stale if noted else ())
    if noted and noted != plan.job:
        usual = [*dataset_paths(noted), *receipt_paths(noted)]
        stale |= sizes.keys() & (pending_paths(noted) if status.pending else usual)
    unchanged = _unchanged(plan, status.manifest, sizes) if status.manifest else {}

    done, repairs = {}, {}
    for task in tasks:
        receipt = written.get(task.receipt_path)
        own = receipt and task.is_proved_by(receipt)
        # An image may have been bad only for a while, as on a share that was not mounted.
        if receipt and own and (ending or not task.can_read(receipt.bad_samples)):
            stale -= {task.receipt_path, *task.paths}
        elif not (receipt := unchanged.get(task.name)):
            continue
        if lost := frozenset(f.path for f in receipt.files if sizes.get(f.path) != f.size):
            repairs[task.name] = Repair(receipt, lost)
        else:
            done[task.name] = receipt
    only_job = sizes.keys() & {JOB, MANIFEST, REPLACING, SWITCHING} == {JOB}
    set_up = noted == plan.job and not (stale or status.deletes_first)
    return replace(
        status,
        done=done,
        repairs=repairs,
        stale=frozenset(stale),
        set_up=set_up and (status.pending or (only_job and not status.stopped)),
        whole=len(done) == len(tasks),
    )


def _unchanged(plan: Plan, manifest: Manifest, sizes: dict[str, int]) -> dict[str, Receipt]:
    """Return receipts for the tasks whose shards the dataset already has."""
    found: dict[str, Receipt] = {}
    for name in plan.splits if plan.keeps_shards else ():
        tasks = [task for task in plan.tasks if task.split == name]
        if plan.divisions[name].unlisted:
            found |= _from_manifest(manifest, name, tasks, sizes)
            continue
        receipts = plan.existing.receipts.get(name, {})
        for task in tasks:
            if (receipt := receipts.get(task.number)) and task.is_proved_by(receipt):
                found[task.name] = receipt
    return found


def _from_manifest(
    manifest: Manifest, split: str, tasks: list[Task], sizes: dict[str, int]
) -> dict[str, Receipt]:
    """Derive the receipts of a split that has not changed, since a copy of it may lack them."""
    shards = listed_shards(manifest, split)
    files = [file for shard in manifest.splits[split].shards for file in shard.files]
    if manifest.inputs[split].updated and any(sizes.get(f.path) != f.size for f in files):
        return {}  # Only the receipts knew which images the lost shard had.
    bad = {problem.file: problem for problem in manifest.splits[split].bad_samples}
    return {
        task.name: Receipt(
            task.digest,
            shards.get(task.number, ()),
            tuple(bad.pop(record.file) for record in task.records if record.file in bad),
        )
        for task in tasks
    }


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
        unused = pending_paths(status.stopped) if status.stopped and not status.pending else ()
        free += sum(status.sizes.get(path, 0) for path in (*status.stale, *unused))
        return sum(map(staged, plan.tasks)), free + status.old_bytes * status.deletes_first
    at_once = 0 if schedule.on_ray else schedule.workers or usable_cores()
    return sum(sorted(map(staged, schedule.part.share(plan.tasks)), reverse=True)[:at_once]), free
