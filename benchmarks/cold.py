"""This part times a first read from the disk against a sequential read of the same files."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from benchmarks import pagecache
from benchmarks.part import Row, Setup, turns
from benchmarks.workload import BATCH, VIEWS, openpose_shards
from precomp import Loader
from precomp.text.formatting import size_text

IMAGES = ("packed", "raw")


def prepare(setup: Setup) -> None:
    for image in IMAGES:
        openpose_shards(setup, image)


def run(setup: Setup) -> Iterator[Row]:
    for image in IMAGES:
        what = f"{image} pixels, over the sequential rate"
        rates = _rates(openpose_shards(setup, image))
        if rates is None:
            yield Row(what, "the files cannot be dropped from the cache", None, at_least=0.85)
            continue
        texts = {name: f"{size_text(rate)}/s" for name, rate in rates.items()}
        measured = f"{texts['loader']} and {texts['sequential']}"
        measured += f"; direct reads give {texts['direct']}" if "direct" in texts else ""
        yield Row(what, measured, rates["loader"] / rates["sequential"], at_least=0.85)


def _rates(folder: Path) -> dict[str, float] | None:
    """Return each reader's bytes a second, or None if the bytes did not come from the disk."""
    readers: dict[str, Callable[[Path], None]] = {
        "loader": _load,
        "sequential": pagecache.read_through,
    }
    with suppress(OSError):  # Not every file system has direct reads.
        pagecache.read_through(folder, direct=True)
        readers["direct"] = partial(pagecache.read_through, direct=True)
    with Loader(folder, batch_size=BATCH) as loader:
        next(iter(loader))  # Loads the kernels.
    size = pagecache.folder_bytes(folder)
    rates: dict[str, list[float]] = {name: [] for name in readers}
    for name in turns(readers, 5):
        pagecache.evict(folder)
        before, start = pagecache.disk_bytes(), time.perf_counter()
        readers[name](folder)
        rates[name].append(size / (time.perf_counter() - start))
        if pagecache.disk_bytes() - before < 0.9 * size:
            return None
    return {name: statistics.median(each) for name, each in rates.items()}


def _load(folder: Path) -> None:
    with Loader(folder, batch_size=BATCH) as loader:
        for _ in range(VIEWS):
            for _ in loader:
                pass
