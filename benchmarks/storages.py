"""This part times raw and JPEG pixels and first reads, and measures pixel error and memory."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import pagecache
from benchmarks.part import Row, Setup
from benchmarks.peers.job import Stored
from benchmarks.workload import make_workload, openpose_shards, shards
from precomp.building.estimate import STORAGES
from precomp.reports.bench.speed import Speed, measure
from precomp.reports.bench.timing import Timing
from precomp.store.manifest import read_manifest
from precomp.text.formatting import size_text

RAW = "hrnet", "topdown", "hourglass", "openpose", "cpm-mobile", "yolov2"


def prepare(setup: Setup) -> None:
    for recipe in RAW:
        shards(setup, recipe, "raw")
    for image in ("packed", "jpeg"):
        openpose_shards(setup, image)


def run(setup: Setup) -> Iterator[Row]:
    for recipe in RAW:
        speed = loader_speed(shards(setup, recipe, "raw"), 3 * setup.scale)
        pagecache.evict(shards(setup, recipe, "raw"))
        first = speed.first_read.cpu / speed.loader.cpu
        measured = f"{_both(speed.loader, speed.limit)}; a first read takes {first:.1f}× as long"
        ratio = speed.loader.cpu / speed.limit.cpu
        yield Row(f"`{recipe}`, raw, over its limit", measured, ratio, at_most=1.3)

    speed = loader_speed(openpose_shards(setup, "packed"), 6 * setup.scale)
    what, measured = (
        "`openpose`, packed, a first read over a later one",
        _both(speed.first_read, speed.loader),
    )
    yield Row(what, measured, speed.first_read.cpu / speed.loader.cpu, at_most=1.5)

    speed = loader_speed(openpose_shards(setup, "jpeg"), 8 * setup.scale)
    assert speed.decode
    what, measured = "`openpose`, JPEG, over a bare decode", _both(speed.loader, speed.decode)
    yield Row(what, measured, speed.loader.cpu / speed.decode.cpu, at_most=1.05)
    yield _quality(setup)
    yield from _memory(openpose_shards(setup, "packed"))


def loader_speed(out: Path, seconds: float) -> Speed:
    return measure(pagecache.warm(out), read_manifest(out), "train", threads=1, seconds=seconds)


def _both(over: Timing, under: Timing) -> str:
    return f"{over.cpu * 1e6:,.0f} and {under.cpu * 1e6:,.0f} µs"


def _quality(setup: Setup) -> Row:
    def make(folder: Path) -> None:
        """Samples are stored in hash order, so only builds of the same images line up."""
        workload = make_workload(setup.src, setup.scaled(100, least=10), folder)
        for image in STORAGES:
            workload.build(folder / image, image=image, views=1)

    folder = setup.cached("quality", make)
    raw, *lossy = (Stored(folder / image) for image in ("raw", "packed", "jpeg"))
    plain = range(raw.per_view)

    def mean_psnr(stored: Stored) -> float:
        errors = (stored.pixels(n).astype(np.float32) - raw.pixels(n) for n in plain)
        return float(np.mean([10 * np.log10(255**2 / np.mean(each**2)) for each in errors]))

    packed, jpeg = map(mean_psnr, lossy)
    measured = f"a mean PSNR of {packed:.1f} and {jpeg:.1f} dB"
    assert min(packed, jpeg) > 25, "the datasets do not hold the same samples"
    return Row("RMS pixel error, packed over JPEG", measured, 10 ** ((jpeg - packed) / 20))


def _memory(out: Path) -> Iterator[Row]:
    command = [sys.executable, "-m", "benchmarks.loader_memory", str(out)]
    found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    peaks, queued = found["peaks"], found["queued"]
    measured = f"{size_text(max(peaks))}, of which queued batches are {size_text(queued)}"
    what = "private memory, over the queued batches plus 200 MB"
    yield Row(what, measured, max(peaks) / (queued + 200e6), at_most=1)
    measured = f"{size_text(peaks[-1])} and {size_text(peaks[1])}"
    yield Row("private memory, 10th epoch over 2nd", measured, peaks[-1] / peaks[1], at_most=1.05)
