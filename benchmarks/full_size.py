"""This part builds `instances` at the size of COCO's training set, and reads two cold epochs.

The source repeats the training images of `--src` under new names, as hard links. Its photos
therefore stay in the page cache, while the shards, about 30 GB, do not fit there on most machines.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import pagecache
from benchmarks.part import Row, Setup
from benchmarks.workload import BATCH, read_training
from precomp import Loader
from precomp.text.formatting import size_text

IMAGES, OBJECTS = 118_000, 860_000
_BUILD = """
import sys, precomp
precomp.build("coco", src=sys.argv[1], out=sys.argv[2], recipe="instances", image="packed")
"""


def _write_source(src: Path, count: int, folder: Path) -> None:
    """Repeat images, each time choosing the one that keeps the objects an image at COCO's mean."""
    found = read_training(src, None, "instances").splits["train"]
    document = json.loads(found.split.file.read_bytes())
    objects = defaultdict(list)
    for annotation in document["annotations"]:
        objects[annotation["image_id"]].append(annotation)
    entries = {entry["id"]: entry for entry in document["images"]}
    mean = OBJECTS / IMAGES
    sparse = [record for record in found.records if len(objects[record.image_id]) <= mean]
    dense = [record for record in found.records if len(objects[record.image_id]) > mean]
    for name in ("train2017", "annotations", "originals"):
        (folder / name).mkdir()
    random = np.random.default_rng(0)
    document |= {"images": [], "annotations": []}
    for n in range(count):
        pool = (dense or sparse) if len(document["annotations"]) < mean * n else (sparse or dense)
        record = pool[random.integers(len(pool))]
        original = folder / "originals" / Path(record.path).name
        if not original.exists():
            shutil.copyfile(record.path, original)
        name = f"{n:012d}{original.suffix}"
        os.link(original, folder / "train2017" / name)
        document["images"].append(entries[record.image_id] | {"id": n, "file_name": name})
        for annotation in objects[record.image_id]:
            ids = {"image_id": n, "id": len(document["annotations"])}
            document["annotations"].append(annotation | ids)
    shutil.rmtree(folder / "originals")
    with (folder / "annotations" / "instances_train2017.json").open("w") as file:
        json.dump(document, file, separators=(",", ":"))


def _build(source: Path, folder: Path) -> None:
    """Build in a new process, and save its seconds, its CPU seconds and its peak memory."""
    start, cpu, peak = time.perf_counter(), sum(os.times()[2:4]), 0
    command = [sys.executable, "-c", _BUILD, str(source), str(folder / "shards")]
    with subprocess.Popen(command, stdout=sys.stderr) as process:
        while process.poll() is None:
            peak = max(peak, _resident_bytes(process.pid))
            time.sleep(0.2)
    assert process.returncode == 0, "the build failed"
    costs = time.perf_counter() - start, sum(os.times()[2:4]) - cpu, peak
    (folder / "costs.json").write_text(json.dumps(costs))


def _resident_bytes(process: int) -> int:
    """Return the resident memory of a process together with that of its workers."""
    try:
        pages = int(Path(f"/proc/{process}/statm").read_text().split()[1])
        children = Path(f"/proc/{process}/task/{process}/children").read_text().split()
    except OSError:  # It has just ended.
        return 0
    return pages * resource.getpagesize() + sum(_resident_bytes(int(each)) for each in children)


def _folders(setup: Setup) -> tuple[Path, Path]:
    assert setup.src
    source = setup.cached("full-source", partial(_write_source, setup.src, setup.scaled(IMAGES)))
    return source, setup.cached("full", partial(_build, source))


def prepare(setup: Setup) -> None:
    if setup.src:
        _folders(setup)


def run(setup: Setup) -> Iterator[Row]:
    if not setup.src:
        yield Row("a build of COCO's size", "it needs --src, with COCO's outlines", None)
        return
    source, folder = _folders(setup)
    shards, count = folder / "shards", setup.scaled(IMAGES)
    seconds, cpu, peak = json.loads((folder / "costs.json").read_bytes())
    annotations = pagecache.folder_bytes(source / "annotations")
    photos, size = pagecache.folder_bytes(source / "train2017"), pagecache.folder_bytes(shards)
    measured = f"{cpu / 60:.1f} CPU minutes in {seconds / 60:.1f} minutes, for {count:,} images"
    yield Row("the build's CPU, in ms an image", measured, cpu / count * 1e3)
    measured = f"{size_text(peak)} with its workers, and {size_text(annotations)}"
    yield Row("the build's peak memory, over the JSON", measured, peak / annotations)
    measured = f"{size_text(size)} and {size_text(photos)}"
    yield Row("the shards, over the JPEGs", measured, size / photos, at_most=2)
    yield from _epochs(shards, size)


def _epochs(shards: Path, size: int) -> Iterator[Row]:
    with Loader(shards, batch_size=BATCH) as loader:
        next(iter(loader))  # Loads the kernels.
    pagecache.evict(shards)
    start = time.perf_counter()
    pagecache.read_through(shards)
    sequential = size / (time.perf_counter() - start)
    pagecache.evict(shards)
    memory = os.sysconf("SC_PHYS_PAGES") * resource.getpagesize()
    start = time.perf_counter()
    with Loader(shards, batch_size=BATCH) as loader:
        for name in ("first", "second"):
            cpu, read = time.process_time(), pagecache.disk_bytes()
            times = [time.perf_counter() - start for _ in loader]
            cpu, read = time.process_time() - cpu, pagecache.disk_bytes() - read
            quarters = np.diff(np.quantile([0, *times], np.linspace(0, 1, 5)))
            rates = " / ".join(f"{loader.num_samples / 4 / each:,.0f}" for each in quarters)
            measured = (
                f"{times[0]:.2f} s to the first batch; {rates} samples/s by quarter; "
                f"{cpu / loader.num_samples * 1e3:.2f} ms of CPU a sample"
            )
            yield Row(
                f"the {name} epoch, in thousands of samples/s",
                measured,
                loader.num_samples / times[-1] / 1e3,
            )
            measured = (
                f"{size_text(read / times[-1])}/s and {size_text(sequential)}/s; it reads "
                f"{size_text(read)}, with {size_text(memory)} of memory"
            )
            yield Row(
                "its rate from the disk, over a sequential read's",
                measured,
                read / times[-1] / sequential,
            )
            start = time.perf_counter()
