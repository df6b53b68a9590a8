"""This part measures how long a trainer waits, over epochs with a validation pass after each.

A step sleeps for 20 ms, as a trainer does while its GPU works. The wait is timed around `next` and
`iter`, from the second batch of the run on, and includes dropping the batch before. Each epoch
reads another view, so all are first reads.
"""

import time
from collections.abc import Iterator
from itertools import islice

from benchmarks.pagecache import warm
from benchmarks.part import Row, Setup
from benchmarks.workload import BATCH, VIEWS, openpose_shards
from precomp import Loader

STEP = 0.02


def prepare(setup: Setup) -> None:
    openpose_shards(setup, "packed")


def run(setup: Setup) -> Iterator[Row]:
    root = warm(openpose_shards(setup, "packed"))
    with Loader(root, batch_size=BATCH) as loader:
        list(islice(loader, 5))  # Loads the kernels.
    waits: list[list[float]] = []
    with (
        Loader(root, batch_size=BATCH) as loader,
        Loader(root, batch_size=BATCH, shuffle=False, augment=False) as validation,
    ):
        for _ in range(VIEWS):
            waits.append([])
            asked = time.perf_counter()
            for _batch in loader:
                waits[-1].append(time.perf_counter() - asked)
                time.sleep(STEP)
                asked = time.perf_counter()
            for _batch in islice(validation, 5):
                time.sleep(STEP)
    counted = [wait for epoch in waits for wait in epoch][1:]
    mean, between = sum(counted) / len(counted), max(epoch[0] for epoch in waits[1:])
    yield Row(
        "the trainer's wait, in percent of its time",
        f"{mean * 1e6:.0f} µs a batch; at most {between * 1e6:.0f} µs for an epoch's first",
        100 * mean / (mean + STEP),
        at_most=1,
    )
