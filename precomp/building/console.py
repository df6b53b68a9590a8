"""A build prints results to standard output, and progress and warnings to standard error."""

import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from precomp.building.estimate import STORAGES
from precomp.building.output.folder import Folder
from precomp.building.output.status import BuildStatus, room
from precomp.building.plan import Plan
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
    storages = STORAGES if plan.targets.has_photo else ()
    rows = [["split", "samples", "views", "size", *storages]]
    origins = []
    for name, split in plan.splits.items():
        counts = f"{split.selection.samples:,}", str(split.views)
        sizes = [size_text(split.total_bytes(storage)) for storage in storages]
        rows.append([name, *counts, crop_text(split.renderer.layout), *sizes])
        origins += [f"  {name} from {origin}" for origin in split.selection.origins]
    why = " (auto: raw up to 2 GiB, then packed)" if plan.options.image == "auto" else ""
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
    if status.done and not status.finished:
        lines.append(f"  {len(status.done)} of {tasks} already done")
    if lost := sum(len(repair.lost) for repair in status.repairs.values()):
        lines.append(f"  {counted(lost, 'missing or truncated file')} to remake")
    return lines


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
    return [
        f"{out} is already built, so there is nothing to do: {', '.join(parts)}."
        if seconds is None
        else f"Built {size} in {seconds:.1f} s: {', '.join(parts)}.",
        *left_out_lines(manifest),
        *lost_object_lines(manifest),
        "Look at it",
        f"  precomp inspect {shell_word(str(out))} --preview preview.png",
        *load_lines(out, next(iter(splits))),
    ]
