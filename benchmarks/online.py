"""This part compares precomp with the fastest pipeline that renders in every epoch."""

import os
import shutil
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.part import Row, Setup
from benchmarks.peers.check import Tolerance
from benchmarks.peers.race import Contender, ours, prepare_all, race
from benchmarks.results import Standing
from benchmarks.workload import VIEWS, make_workload

PACKED = ours("packed")
BEST = Contender(
    "online, our kernels",
    "fresh_best",
    "raw",
    "process",
    tolerance=Tolerance(pixels=4, maps=0.01),
    online=True,
)
IMAGES = 1400
"""Each round builds this many images, which makes over 1 GB."""


def prepare(setup: Setup) -> None:
    prepare_all(setup, (PACKED, BEST))


def run(setup: Setup) -> Iterator[Standing | Row]:
    builds = []
    with tempfile.TemporaryDirectory(dir=setup.scratch) as folder:
        out = Path(folder) / "timed"
        workload = make_workload(setup.src, setup.scaled(IMAGES, least=8), Path(folder))
        workload.build(out, image="packed", limit=4, workers=1)  # Loads the kernels.

        def build() -> None:
            shutil.rmtree(out)
            start = sum(os.times()[:4])
            workload.build(out, image="packed", workers=1)
            builds.append((sum(os.times()[:4]) - start) / len(workload.files))

        result = race(setup, (PACKED, BEST), build)
    yield from result.lines()
    yield result.lead("the best online pipeline, over packed", [BEST], at_least=30)

    # The first epochs read each view for the first time.
    cost, loading = statistics.median(builds), result.standings[PACKED.name].first_cpu or 0
    saved = result.standings[BEST.name].cpu - loading
    what = f"epochs to pay back a packed build of {VIEWS} views"
    measured = f"{cost * 1e3:.1f} ms an image, and {saved * 1e3:.2f} ms saved each epoch"
    yield Row(what, measured, cost / saved if saved > 0 else None, at_most=3)
