"""This part measures how long a trainer waits, over epochs with a validation pass after each.

A step sleeps for 20 ms, as a trainer does while its GPU works. The wait is timed around `next` and
`iter`, from the second batch of the run on, and includes dropping the batch before. Each epoch
reads another view, so all are first reads.
"""

import math
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from benchmarks.http_reads import serving
from benchmarks.pagecache import warm
from benchmarks.part import Row, Setup
from benchmarks.workload import BATCH, VIEWS, openpose_shards
from precomp import Loader
from precomp.reports.bench.timing import timed

STEP = 0.02


def prepare(setup: Setup) -> None:
    openpose_shards(setup, "packed")


def run(setup: Setup) -> Iterator[Row]:
    os.environ["no_proxy"] = "127.0.0.1"
    root = warm(openpose_shards(setup, "packed"))
    with Loader(root, batch_size=BATCH, threads=1) as loader:
        for _ in range(2):  # The first round loads the kernels and maps the pages.
            counts = (len(batch["index"]) for _ in range(VIEWS) for batch in loader)
            one_batch = BATCH * timed(counts, math.inf).wall

    def between_epochs(where: str, waits: list[list[float]]) -> Row:
        longest = max(epoch[0] for epoch in waits[1:])
        what = f"the longest wait between epochs, {where}, over the time to make a batch"
        measured = f"{longest * 1e6:,.0f} and {one_batch * 1e6:,.0f} µs"
        return Row(what, measured, longest / one_batch, at_most=1)

    waits = _waits(Loader(root, batch_size=BATCH), root)
    mean = statistics.mean([wait for epoch in waits for wait in epoch][1:])
    what, share = "the trainer's wait, in percent of its time", 100 * mean / (mean + STEP)
    yield Row(what, f"{mean * 1e6:.0f} µs a batch", share, at_most=1)
    yield between_epochs("in the page cache", waits)
    with serving(root, None) as url, tempfile.TemporaryDirectory(dir=setup.scratch) as cache:
        yield between_epochs("over HTTP", _waits(Loader(url, batch_size=BATCH, cache=cache), root))


def _waits(loader: Loader, root: Path) -> list[list[float]]:
    """Return the seconds that each batch of each epoch was waited for."""
    waits: list[list[float]] = []
    with loader, Loader(root, batch_size=BATCH, shuffle=False, augment=False) as validation:
        for _ in range(VIEWS):
            waits.append([])
            asked = time.perf_counter()
            for _batch in loader:
                waits[-1].append(time.perf_counter() - asked)
                time.sleep(STEP)
                asked = time.perf_counter()
            for _batch in islice(validation, 5):
                time.sleep(STEP)
    return waits
