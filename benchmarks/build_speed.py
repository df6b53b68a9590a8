"""This part times whole builds against the bare decode, resize, warp and write."""

import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import simplejpeg

from benchmarks.part import Row, Setup, turns
from benchmarks.workload import VIEWS, Workload, make_workload
from precomp import geometry
from precomp.recipes import load_recipe

IMAGES = 450
"""In four views, these make over 1 GB of raw pixels."""


def run(setup: Setup) -> Iterator[Row]:
    seconds = build_seconds(setup, IMAGES, ("bare", "raw", "packed"), workers=(1,), rounds=7)
    for over, under in (("raw", "bare"), ("packed", "raw")):
        what = f"{over} build over the {under} one"
        yield compare(what, seconds[over, 1], seconds[under, 1], at_most=1.5)


def compare(what: str, over: float, under: float, **target: float) -> Row:
    return Row(what, f"{over * 1e3:.2f} and {under * 1e3:.2f} ms a view", over / under, **target)


def bare_build(workload: Workload, out: Path, threads: int = 1) -> None:
    """Do a build's work on the pixels, with no labels, checksums, tar or index.

    All of it runs without the GIL, so two threads show what a second core can give on this machine.
    """
    out.mkdir()
    with geometry.one_thread(), ThreadPoolExecutor(threads) as pool:
        parts = [workload.files[n::threads] for n in range(threads)]
        list(pool.map(_bare_shard, parts, [out / str(n) for n in range(threads)]))


def _bare_shard(images: list[Path], out: Path) -> None:
    settings = load_recipe("openpose").view
    random = np.random.default_rng(0)
    with out.open("wb", buffering=0) as file:
        for path in images:
            image = simplejpeg.decode_jpeg(path.read_bytes())
            size = image.shape[1], image.shape[0]
            for view in range(VIEWS):
                draws = random.random(geometry.VIEW_DRAWS).tolist()
                draw = geometry.draw_view(settings, draws, plain=view == 0)
                matrix = geometry.window_view(size, (368, 368), (432, 432), "short", [], draw)
                file.write(geometry.warp(image, matrix, (432, 432)).data)
        os.fsync(file.fileno())


def build_seconds(
    setup: Setup, images: int, kinds: Iterable[str], workers: Iterable[int], rounds: int
) -> dict[tuple[str, int], float]:
    """Return the median wall time for a stored view, from the call to the last sync."""
    times: dict[tuple[str, int], list[float]] = {pair: [] for pair in product(kinds, workers)}
    with tempfile.TemporaryDirectory(dir=setup.scratch) as folder:
        out = Path(folder) / "timed"
        workload = make_workload(setup.src, setup.scaled(images, least=8), Path(folder))
        workload.build(out, image="packed", limit=4, workers=1)  # Loads the kernels.
        for kind, count in turns(times, rounds):
            shutil.rmtree(out)
            os.sync()
            start = time.perf_counter()
            if kind == "bare":
                bare_build(workload, out, count)
            else:
                workload.build(out, image=kind, workers=count)
            times[kind, count].append((time.perf_counter() - start) / len(workload.files) / VIEWS)
    return {pair: statistics.median(values) for pair, values in times.items()}
