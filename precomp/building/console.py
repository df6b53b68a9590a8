"""A build prints results to standard output, and progress and warnings to standard error."""

import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from precomp.building.estimate import STORAGES
from precomp.building.output.folder import Folder
from precomp.building.output.status import BuildStatus, room
from precomp.building.plan import RAW_UP_TO, Plan, default_views
from precomp.sources.splits.names import TRAIN
from precomp.store.manifest import WORK_FOLDER
from precomp.summary.description import crop_text, left_out_lines, load_lines
from precomp.summary.statistics import lost_object_lines
from precomp.text.formatting import counted, printable, shell_word, size_text, table
from precomp.text.progress import progress
from precomp_schemas.manifest import Manifest


@dataclass(frozen=True)
class Console:
    quiet: bool

    def say(self, lines: Iterable[str]) -> None:
        if not self.quiet:
            text, encoding = "\n".join(map(printable, lines)), sys.stdout.encoding or "utf-8"
            print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)

    def notify(self, line: str) -> None:
        if not self.quiet:
            print(printable(line), file=sys.stderr, flush=True)

    def warn(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            print(f"Warning: {printable(warning)}", file=sys.stderr, flush=True)

    def progress(
        self, doing: str, done: int, total: int
    ) -> AbstractContextManager[Callable[[], object]]:
        """Show a progress bar, and yield the function to call for each image."""
        return nullcontext(lambda: None) if self.quiet else progress(doing, done, total, "images")


def plan_lines(plan: Plan, status: BuildStatus) -> list[str]:
    recipe = plan.targets.recipe
    known = (each for each in STORAGES if all(each in s.sample_bytes for s in plan.splits.values()))
    storages = list(known) if plan.targets.has_photo else []
    rows = [["split", "samples", "views", "size", *storages]]
    origins = []
    for name, split in plan.splits.items():
        counts = f"{split.selection.samples:,}", str(split.views)
        sizes = [size_text(split.total_bytes(storage)) for storage in storages]
        rows.append([name, *counts, crop_text(split.renderer.layout), *sizes])
        origins += [f"  {name} from {origin}" for origin in split.selection.origins]
    why = (
        " (auto: raw up to 2 GiB, then packed)"
        if plan.options.image == "auto" and not _updates(plan)
        else ""
    )
    layout = next(iter(plan.splits.values())).renderer.layout
    lines = [
        f"Recipe {recipe.name}{plan.inputs.why_recipe}",
        *plan.targets.describe(layout),
        *(f"  {remark}" for remark in plan.inputs.remarks),
        "Plan",
        *origins,
        *table(rows),
        *([f"  {plan.storage} pixels{why}"] if storages else []),
        f"  about {size_text(plan.total_bytes(plan.storage))} in {plan.options.out}"
        f"{_room_text(plan, status)}",
    ]
    part, tasks = plan.schedule.part, counted(len(plan.tasks), "task")
    if not part.whole:
        lines.append(f"  part {part} takes {len(part.share(plan.tasks))} of {tasks}")
    if status.done and not status.finished and not _updates(plan):
        lines.append(f"  {len(status.done)} of {tasks} already done")
    if lost := sum(len(repair.lost) for repair in status.repairs.values()):
        lines.append(f"  {counted(lost, 'missing or truncated file')} to remake")
    return lines if status.finished or status.switching else lines + _reuse_lines(plan, status)


def _updates(plan: Plan) -> bool:
    return bool(plan.existing.manifest) and not plan.rebuilds


def _reuse_lines(plan: Plan, status: BuildStatus) -> list[str]:
    """Return what an update found, or what a rebuild takes from an earlier dataset."""
    left = [task for task in plan.tasks if task.name not in status.done]
    if _updates(plan):
        written = sum(plan.task_bytes(task) for task in left if task.name not in status.repairs)
        shards = sum(task.views for task in left if task.name not in status.repairs)
        total = counted(sum(task.views for task in plan.tasks), "shard")
        return [
            "Update",
            *(f"  {name}: {_change_text(plan, name)}" for name in plan.splits),
            f"  {shards:,} of {total} to write, about {size_text(written)}",
            *_outgrown_lines(plan),
        ]
    if not (plan.reused and left):
        return []
    reusable = sum(map(bool, (each for task in left for each in task.reuse)))
    images = counted(sum(len(task.records) for task in left), "image")
    return [f"  {plan.reused.out} has stored pixels for {reusable:,} of the {images} to build"]


def _change_text(plan: Plan, split: str) -> str:
    found, old = plan.divisions[split].comparison, plan.existing.job
    if found and found.differs:
        return (
            f"{counted(found.added, 'image')} added, {found.removed:,} removed, "
            f"{found.changed:,} changed, {found.relabelled:,} relabelled"
        )
    if found or plan.divisions[split].unlisted:
        return "no image or label has changed"
    if not (old and split in old.inputs):
        return f"a new split of {counted(len(plan.splits[split].records), 'image')}"
    return (
        "built again in full, since the dataset has no record of each image (an earlier release "
        f"built it, or {WORK_FOLDER}/ was lost). Later updates cost only what changes"
    )


def _outgrown_lines(plan: Plan) -> list[str]:
    """Point out defaults that were chosen for a much smaller dataset."""
    train = plan.splits.get(TRAIN)
    views = default_views(train.selection.samples) if train and not plan.options.views else None
    kept = [f"{train.views} views"] if train and views and train.views >= 2 * views else []
    if (plan.options.image, plan.storage) == ("auto", "raw") and plan.total_bytes(
        "raw"
    ) > RAW_UP_TO:
        kept.append("raw pixels")
    return [f"  keeps {' and '.join(kept)}; --overwrite would choose anew"] if kept else []


def _room_text(plan: Plan, status: BuildStatus) -> str:
    out = plan.options.out
    needed, free = room(plan, status)
    if isinstance(out, Folder):
        return f", with {size_text(free)} free"
    return f", by way of {size_text(needed)} in {out.staging.folder}" if needed else ""


def part_lines(plan: Plan, status: BuildStatus) -> list[str]:
    """Return the closing lines of a part that is not the last to end."""
    part = plan.schedule.part
    left = [place for place, task in enumerate(plan.tasks) if task.name not in status.done]
    others = sorted({part.owner(place) for place in left})
    return [
        f"Part {part} is done. {plan.options.out} is whole once these parts have ended too, with "
        f"{counted(len(left), 'task')} left: {','.join(map(str, others))}"
    ]


def summary_lines(plan: Plan, manifest: Manifest, seconds: float | None) -> list[str]:
    """Return the closing lines of a build. `seconds` is None if there was nothing to do."""
    out = plan.options.out.root
    splits = manifest.splits
    size = size_text(sum(split.size for split in splits.values()))
    parts = [f"{name} has {counted(split.samples, 'sample')}" for name, split in splits.items()]
    verb = "Updated" if _updates(plan) else "Built"
    return [
        f"{out} is already built, so there is nothing to do: {', '.join(parts)}."
        if seconds is None
        else f"{verb} {size} in {seconds:.1f} s: {', '.join(parts)}.",
        *left_out_lines(manifest),
        *lost_object_lines(manifest),
        "Look at it",
        f"  precomp inspect {shell_word(str(out))} --preview preview.png",
        *load_lines(out, next(iter(splits))),
    ]
