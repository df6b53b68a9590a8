"""Time the loader on a dataset, beside the floor."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from precomp.arrays import Ints
from precomp.errors import check_choice, whole_number
from precomp.loading.loader import Loader
from precomp.reports.floor import Steps, copy_steps, decode_steps
from precomp.text import counted, size_text, table
from precomp_schemas.manifest import Manifest

_READ_AT_MOST = 2e9
"""Bytes of shards. A larger dataset is timed on a part, so that it stays in the page cache."""
_ROUNDS = 5


@dataclass(frozen=True)
class Timing:
    """Seconds a sample."""

    cpu: float
    wall: float


@dataclass(frozen=True)
class Speed:
    split: str
    storage: str
    batch_size: int
    samples: int
    bytes_read: float
    first_read: Timing
    loader: Timing
    floor: Timing
    decode: Timing | None


def measure(
    root: Path,
    manifest: Manifest,
    split: str,
    *,
    batch_size: int = 32,
    threads: int | None = None,
    seconds: float = 3.0,
) -> Speed:
    """The contenders take turns on the same amount of data, and each one's median counts."""
    open_loader = partial(Loader, root, split, batch_size, threads=threads, world_size=1)
    check_choice("split", split, manifest.splits)
    stored = manifest.splits[split]
    sample_bytes = stored.size / stored.samples / stored.views
    batches = max(1, int(_READ_AT_MOST / sample_bytes / whole_number("batch_size", batch_size, 1)))

    def read(loader: Loader) -> list[tuple[int, Ints]]:
        picks: list[tuple[int, Ints]] = []
        for view in range(stored.views):
            if len(picks) == batches:
                break
            loader.set_epoch(view)
            for batch in islice(loader, batches - len(picks)):
                picks.append((view, np.asarray(batch["index"])))
        return picks

    with open_loader() as loader:
        picks = read(loader)  # Loads the kernels, and fills the page cache.
    samples = sum(len(index) for _, index in picks)
    with open_loader() as loader:
        first = _timed(partial(read, loader), 0)
        steps = copy_steps(root, manifest, split, picks)
        if "image.jpg" in stored.layout.members:
            steps["decode"] = decode_steps(root, manifest, split, picks)
        runs: dict[str, Callable[[], object]] = {"loader": partial(read, loader)}
        runs |= {name: partial(_take, each) for name, each in steps.items()}
        for name in steps:
            runs[name]()  # Its pages are mapped here.
        rounds = _ROUNDS if first.wall < seconds else 1
        share = seconds / rounds / len(runs)
        turns = [{name: _timed(run, share) for name, run in runs.items()} for _ in range(rounds)]

    def median(name: str) -> Timing:
        cpu, wall = (statistics.median(getattr(t[name], c) for t in turns) for c in ("cpu", "wall"))
        return Timing(cpu / samples, wall / samples)

    return Speed(
        split,
        "label maps" if manifest.cameras else f"{manifest.image} pixels",
        batch_size,
        samples,
        samples * sample_bytes,
        Timing(first.cpu / samples, first.wall / samples),
        median("loader"),
        min(median("numpy"), median("kernel"), key=lambda timing: timing.cpu),
        median("decode") if "decode" in runs else None,
    )


def _take(steps: Steps) -> None:
    for step in steps:
        step()


def _timed(run: Callable[[], object], seconds: float) -> Timing:
    """The mean of as many runs as fill `seconds`, over all of this process's threads."""
    cpu, wall, count = time.process_time(), time.perf_counter(), 0
    while not count or time.perf_counter() - wall < seconds:
        run()
        count += 1
    return Timing((time.process_time() - cpu) / count, (time.perf_counter() - wall) / count)


def speed_lines(speed: Speed) -> list[str]:
    rows = [["", "samples/s", "CPU a sample", "of the floor"]]
    for name, timing in (
        ("loader", speed.loader),
        ("loader, first read", speed.first_read),
        ("bare JPEG decode", speed.decode),
        ("floor", speed.floor),
    ):
        if timing:
            ratio = timing.cpu / speed.floor.cpu
            rows.append(
                [name, f"{1 / timing.wall:,.0f}", f"{timing.cpu * 1e6:,.1f} us", f"{ratio:.2f}x"]
            )
    lines = [
        f"{speed.split}, {speed.storage}, batches of {speed.batch_size}: "
        f"{counted(speed.samples, 'sample')} in {size_text(speed.bytes_read)}",
        *table(rows),
        "  The floor is one thread that copies a crop from a mapped file and zeroes the maps.",
        "  A first read also maps the pages and checks checksums. All are from the page cache.",
    ]
    if speed.bytes_read < 1e9:
        lines.append("  Below 1 GB, the CPU's caches and the start of each epoch sway the figures.")
    return lines
