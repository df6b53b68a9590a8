"""What a build says: results on standard output, progress and warnings on standard error."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tqdm import tqdm

from precomp.building.estimate import STORAGES
from precomp.building.folder import Survey
from precomp.building.plan import Plan
from precomp.describe import crop_text, left_out_lines, load_lines, recipe_lines
from precomp.text import counted, printable, shell_word, size_text, table
from precomp_schemas.manifest import Manifest

_SECONDS_BETWEEN_LINES = 10


@dataclass(frozen=True)
class Console:
    quiet: bool

    def say(self, lines: Iterable[str]) -> None:
        if not self.quiet:
            text, encoding = "\n".join(map(printable, lines)), sys.stdout.encoding or "utf-8"
            print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)

    def remark(self, line: str) -> None:
        if not self.quiet:
            print(line, file=sys.stderr, flush=True)

    def warn(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            print(f"Warning: {printable(warning)}", file=sys.stderr, flush=True)

    @contextmanager
    def progress(self, doing: str, done: int, total: int) -> Iterator[Callable[[], object]]:
        """Gives the function to call for each image."""
        if self.quiet:
            yield lambda: None
        elif sys.stderr.isatty():
            with tqdm(desc=doing, initial=done, total=total, unit=" images", smoothing=0.02) as bar:
                yield bar.update
        else:
            yield _PlainProgress(doing, done, total).step


class _PlainProgress:
    """A line now and then, for a log file."""

    def __init__(self, doing: str, done: int, total: int) -> None:
        self._doing, self._before, self._done, self._total = doing, done, done, total
        self._start = self._said = time.monotonic()

    def step(self) -> None:
        self._done += 1
        now = time.monotonic()
        if self._done == self._total or now - self._said >= _SECONDS_BETWEEN_LINES:
            self._said = now
            rate = (self._done - self._before) / max(now - self._start, 1e-6)
            left = tqdm.format_interval((self._total - self._done) / rate)
            print(
                f"{self._doing}: {self._done:,} of {self._total:,} images, "
                f"{rate:,.1f} images/s, {left} left",
                file=sys.stderr,
                flush=True,
            )


def plan_lines(plan: Plan, found: Survey) -> list[str]:
    recipe, words = plan.choice.recipe, plan.source.vocabulary
    storages = () if words.cameras else STORAGES
    rows = [["split", "samples", "views", "size", *storages]]
    origins = []
    for name, split in plan.splits.items():
        counts = f"{split.chosen.samples:,}", str(split.views)
        sizes = [size_text(split.total_bytes(storage)) for storage in storages]
        rows.append([name, *counts, crop_text(split.renderer.layout), *sizes])
        origins += [f"  {name} from {origin}" for origin in split.chosen.origins]
    why = " (auto: raw up to 2 GiB, then packed)" if plan.options.image == "auto" else ""
    skeleton = plan.choice.rig.skeleton if plan.choice.rig else None
    layout = next(iter(plan.splits.values())).renderer.layout
    lines = [
        f"Recipe {recipe.name}{plan.reading.why_recipe}",
        *recipe_lines(recipe, layout, skeleton, words.classes, words.cameras),
        *(f"  {remark}" for remark in plan.reading.remarks),
        "Plan",
        *origins,
        *table(rows),
        *([f"  {plan.storage} pixels{why}"] if storages else []),
        f"  about {size_text(plan.total_bytes(plan.storage))} in {plan.options.out}, "
        f"with {size_text(found.free_bytes)} free",
    ]
    if found.done and not found.finished:
        lines.append(f"  {len(found.done)} of {counted(len(plan.tasks), 'task')} already done")
    return lines


def summary_lines(plan: Plan, manifest: Manifest, seconds: float | None) -> list[str]:
    """`seconds` is None if there was nothing to do."""
    out = plan.options.out
    splits = manifest.splits
    size = size_text(sum(split.size for split in splits.values()))
    parts = [f"{name} has {counted(split.samples, 'sample')}" for name, split in splits.items()]
    return [
        f"{out} is already built, so there is nothing to do: {', '.join(parts)}."
        if seconds is None
        else f"Built {size} in {seconds:.1f} s: {', '.join(parts)}.",
        *left_out_lines(splits),
        "Look at it",
        f"  precomp inspect {shell_word(out)} --preview preview.png",
        *load_lines(out, next(iter(splits))),
    ]
