"""This part compares the CPU time a sample on two datasets, one ten times as large as the other."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from benchmarks import pagecache
from benchmarks.part import Row, Setup, turns
from benchmarks.workload import BATCH, VIEWS, shards
from precomp import Loader
from precomp.reports.bench.timing import Timing, median, settle, take_turn, timed
from precomp.text.formatting import size_text


def prepare(setup: Setup) -> None:
    _datasets(setup)


def run(setup: Setup) -> Iterator[Row]:
    large, small = folders = [pagecache.warm(folder) for folder in _datasets(setup)]
    timings: dict[Path, list[Timing]] = {folder: [] for folder in folders}
    with ExitStack() as stack:
        streams = {}
        for folder in folders:
            loader = stack.enter_context(Loader(folder, batch_size=BATCH))
            timed((len(batch["index"]) for _ in range(VIEWS) for batch in loader), math.inf)
            streams[folder] = _endless(loader)
        settle()
        before = pagecache.disk_bytes()
        for folder in turns(folders, 9):
            timings[folder].append(take_turn(streams[folder], 0.4 * setup.scale))
        from_disk = pagecache.disk_bytes() - before
    pagecache.evict(large)

    what = " over ".join(size_text(pagecache.folder_bytes(folder)) for folder in folders)
    what = f"CPU a sample, {what} of packed pixels"
    if from_disk > pagecache.folder_bytes(small) / 100:
        yield Row(what, "the page cache is too small for them", None, at_most=1.15)
        return
    more, fewer = (median(timings[folder]).cpu for folder in folders)
    yield Row(what, f"{more * 1e6:.0f} and {fewer * 1e6:.0f} µs", more / fewer, at_most=1.15)


def _datasets(setup: Setup) -> list[Path]:
    return [shards(setup, "openpose", "packed", times) for times in (10, 1)]


def _endless(loader: Loader) -> Iterator[int]:
    return (len(batch["index"]) for _ in count() for batch in loader)
