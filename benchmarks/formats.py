"""This part compares the loader's CPU time on zarr shards and on tar shards of the same samples.

Both are in the page cache, and they take turns. A first read is a new loader's pass over every
view, which maps the files and checks the checksums. Later reads go on from there.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from benchmarks.pagecache import warm
from benchmarks.part import Row, Setup, turns
from benchmarks.workload import BATCH, VIEWS, make_workload, openpose_shards
from precomp import Loader
from precomp.reports.bench.timing import Timing, median, settle, take_turn, timed
from precomp.store.manifest import read_manifest

IMAGES = ("raw", "packed")
"""With JPEG, the decoder would hide any difference."""
ROUNDS = 7


def datasets(setup: Setup, image: str) -> dict[str, Path]:
    tar = openpose_shards(setup, image)

    def make(folder: Path) -> None:
        workload = make_workload(setup.src, read_manifest(tar).splits["train"].samples, folder)
        workload.build(folder / "shards", image=image, format="zarr")

    return {"tar": tar, "zarr": setup.cached(f"openpose-{image}-zarr", make) / "shards"}


def prepare(setup: Setup) -> None:
    for image in IMAGES:
        datasets(setup, image)


def run(setup: Setup) -> Iterator[Row]:
    for image in IMAGES:
        roots = datasets(setup, image)
        for root in roots.values():
            warm(root)
            _turn(root, 0)  # Loads the kernels.
        timings: dict[str, list[tuple[Timing, Timing]]] = defaultdict(list)
        for name in turns(roots, ROUNDS):
            timings[name].append(_turn(roots[name], 0.6 * setup.scale))
        for column, what in ((1, ""), (0, ", first read")):
            zarr, tar = (median([t[column] for t in timings[n]]).cpu for n in ("zarr", "tar"))
            measured = f"{zarr * 1e6:.0f} and {tar * 1e6:.0f} µs"
            yield Row(f"zarr over tar, {image}{what}", measured, zarr / tar, at_most=1.2)


def _turn(root: Path, seconds: float) -> tuple[Timing, Timing]:
    settle()
    with Loader(root, batch_size=BATCH, world_size=1) as loader:
        first = timed((len(batch["index"]) for _ in range(VIEWS) for batch in loader), math.inf)
        return first, take_turn((len(batch["index"]) for _ in count() for batch in loader), seconds)
