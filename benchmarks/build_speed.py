"""Whole builds, beside the bare decode, resize, warp and write."""

import os
import shutil
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import simplejpeg

from benchmarks.workload import VIEWS, Workload
from precomp import geometry
from precomp.recipes import load_recipe


def bare_build(workload: Workload, out: Path, threads: int = 1) -> None:
    """The same pixels' work as a build, with no labels, checksums, tar or index.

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


def build_seconds(workload: Workload, scratch: Path, rounds: int) -> dict[str, float]:
    """The median wall time of each contender, from the call to the last sync."""
    contenders: dict[str, Callable[[Path], object]] = {
        "bare": partial(bare_build, workload),
        "bare, 2 workers": partial(bare_build, workload, threads=2),
        "raw": partial(workload.build, image="raw", workers=1),
        "packed": partial(workload.build, image="packed", workers=1),
        "raw, 2 workers": partial(workload.build, image="raw", workers=2),
        "packed, 2 workers": partial(workload.build, image="packed", workers=2),
    }
    out = scratch / "timed"
    workload.build(out, dry_run=True)  # Compiles the kernels.
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            start = time.perf_counter()
            run(out)
            times[name].append(time.perf_counter() - start)
            shutil.rmtree(out)
            os.sync()
    return {name: statistics.median(values) for name, values in times.items()}
