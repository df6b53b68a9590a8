"""What a destination holds, seen from a plan, and whether the build may go ahead."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from precomp.building.changes import changes
from precomp.building.destination import Destination
from precomp.building.folder import Folder
from precomp.building.plan import Plan
from precomp.building.task import Receipt, Repair, Task
from precomp.errors import DataError
from precomp.machine import usable_cores
from precomp.store.formats import STORES
from precomp.store.manifest import (
    JOB,
    MANIFEST,
    RECEIPTS,
    WORK_FOLDER,
    LaterRelease,
    read_job,
    read_manifest,
)
from precomp.store.remote import RemoteError
from precomp.text import size_text
from precomp_schemas.manifest import Job, Manifest

REPLACING = f"{WORK_FOLDER}/replacing"
"""While this is there and the manifest is not, what is left of the recorded job is void."""


@dataclass(frozen=True)
class Survey:
    """Tasks are given by their names."""

    sizes: dict[str, int]
    """Of the files that are there, among those that the old job or the plan would write."""
    old: Job | None
    replaces: bool = False
    """Whether the old job's files must go first."""
    manifest: Manifest | None = None
    """Of this very job. Some of its files may be missing."""
    done: dict[str, Receipt] = field(default_factory=dict)
    repairs: dict[str, Repair] = field(default_factory=dict)
    stale: frozenset[str] = frozenset()
    """Tasks whose receipts no longer hold."""
    whole: bool = False
    """Whether every task is done."""

    @property
    def finished(self) -> Manifest | None:
        """The manifest, if nothing is missing."""
        if self.manifest and self.whole:
            there = all(self.sizes.get(file.path) == file.size for file in self.manifest.files)
            return self.manifest if there else None
        return None

    @property
    def old_bytes(self) -> int:
        """Of the shards that would be lost."""
        replaced = dataset_paths(self.old) if self.old and self.replaces else ()
        return sum(self.sizes.get(path, 0) for path in replaced)


def survey(plan: Plan, ending: bool = False) -> Survey:
    """Look, and change nothing. When the build is `ending`, its tasks' word is final."""
    out, options = plan.options.out, plan.options
    # Files are listed before the job is read, since another part writes them in the other order.
    sizes = out.sizes(
        [MANIFEST, JOB, REPLACING, *dataset_paths(plan.job), *receipt_paths(plan.job)]
    )
    manifest = _manifest(out) if MANIFEST in sizes else None
    old = _job(out, manifest)
    if old is None:
        return Survey(sizes, None)
    # A part that is run again must not undo the others' work.
    afresh = manifest and options.overwrite and options.schedule.part.whole and not ending
    if afresh or changes(old, plan.job) or (REPLACING in sizes and not manifest):
        return Survey(sizes | out.sizes(list(dataset_paths(old))), old, replaces=True)

    written = [task for task in plan.tasks if task.receipt_path in sizes]
    receipts = _listed(plan, manifest) if manifest else _receipts(out, written)
    done, repairs = {}, {}
    for task in plan.tasks:
        receipt = receipts.get(task.name)
        # An image that was bad may have been mended, as by a change of its permissions.
        if not receipt or (not (manifest or ending) and task.can_read(receipt.bad_samples)):
            continue
        if lost := frozenset(f.path for f in receipt.files if sizes.get(f.path) != f.size):
            repairs[task.name] = Repair(receipt, lost)
        else:
            done[task.name] = receipt
    stale = frozenset(task.name for task in written) - done.keys() - repairs.keys()
    return Survey(sizes, old, False, manifest, done, repairs, stale, len(done) == len(plan.tasks))


def check_allowed(plan: Plan, found: Survey) -> None:
    out = plan.options.out
    own = {MANIFEST, *dataset_paths(found.old)} if found.old else set()
    for path in (MANIFEST, *dataset_paths(plan.job)):
        if path in found.sizes and path not in own:
            raise DataError(
                f"{out.root / path} is in the way, and nothing shows that this version of precomp "
                "wrote it. Move it, or choose another --out."
            )
    if found.old and found.old_bytes and not plan.options.overwrite:
        what = "; ".join(changes(found.old, plan.job)) or "it was being replaced"
        raise DataError(
            f"{out} holds another build: {what}. Add --overwrite to replace it, or choose another "
            "--out."
        )
    needed, free = room(plan, found)
    if needed > free and isinstance(out, Folder):
        smaller = "" if plan.storage == "jpeg" else "a smaller --image, "
        raise DataError(
            f"The build needs about {size_text(needed)}, and the disk of {out} has "
            f"{size_text(free)} free. Make room, or choose {smaller}fewer --views or another --out."
        )
    if needed > free:
        raise DataError(
            f"Shards wait in {out.staging.folder} until they are uploaded. That needs about "
            f"{size_text(needed)}, and {size_text(free)} is free. Set TMPDIR to a larger disk, or "
            "use fewer --workers."
        )


def room(plan: Plan, found: Survey) -> tuple[float, float]:
    """The bytes of local disk that the rest of the build needs, and those that it can have."""
    out, schedule = plan.options.out, plan.options.schedule

    def staged(task: Task) -> float:
        if repair := found.repairs.get(task.name):
            return sum(file.size for file in repair.receipt.files if file.path in repair.lost)
        return 0 if task.name in found.done else plan.task_bytes(task)

    free = out.staging.free_bytes()
    if isinstance(out, Folder):
        return sum(map(staged, plan.tasks)), free + found.old_bytes
    at_once = 0 if schedule.on_ray else schedule.workers or usable_cores()
    return sum(sorted(map(staged, schedule.part.share(plan.tasks)), reverse=True)[:at_once]), free


def dataset_paths(job: Job) -> Iterator[str]:
    """Every file that the job may write, but for the manifest. Those of no shard come first."""
    store = STORES[job.format]
    yield from store.group_paths(job)
    for split, inputs in job.inputs.items():
        for view in range(inputs.views):
            for task in range(inputs.tasks):
                yield from store.shard_paths(split, view, task, inputs.members)


def receipt_paths(job: Job) -> Iterator[str]:
    for split, inputs in job.inputs.items():
        yield from (f"{RECEIPTS}/{split}-{task:05d}.json" for task in range(inputs.tasks))


def _manifest(out: Destination) -> Manifest | None:
    try:
        return read_manifest(out.root)
    except (RemoteError, LaterRelease):
        raise
    except DataError:
        return None


def _job(out: Destination, manifest: Manifest | None) -> Job | None:
    """A damaged manifest is the last resort, since its settings may be damaged too."""
    if manifest:
        return Job(*(getattr(manifest, name) for name in Job.__struct_fields__))
    try:
        return msgspec.json.decode(out.read([JOB]).get(JOB, b""), type=Job)
    except (ValueError, RecursionError):
        return read_job(out.root)


def _listed(plan: Plan, manifest: Manifest) -> dict[str, Receipt]:
    """The receipts that made the manifest. A copy of a dataset may have come without them."""
    shards = {s.files[0].path: s for split in manifest.splits.values() for s in split.shards}
    bad = {(name, p.file): p for name, split in manifest.splits.items() for p in split.bad_samples}
    receipts = {}
    for task in plan.tasks:
        paths = (task.shard_paths(view)[0] for view in range(task.views))
        own = tuple(shards[path] for path in paths if path in shards)
        # A file may be listed twice, and be bad in only one of its tasks.
        full = own and own[0].samples == sum(record.samples for record in task.records)
        keys = [] if full else [(task.split, record.file) for record in task.records]
        receipts[task.name] = Receipt(task.job, own, tuple(bad[key] for key in keys if key in bad))
    return receipts


def _receipts(out: Destination, tasks: list[Task]) -> dict[str, Receipt]:
    files = out.read([task.receipt_path for task in tasks])
    receipts = {}
    for task in tasks:
        try:
            receipt = msgspec.json.decode(files.get(task.receipt_path, b""), type=Receipt)
        except (ValueError, RecursionError):
            continue
        if receipt.job == task.job and [file.path for file in receipt.files] in ([], task.paths):
            receipts[task.name] = receipt
    return receipts
