"""This part measures how a build's time and memory grow from 12,000 to 120,000 images.

The annotations are the source's own, outlines included, repeated under new ids. Every image has
people, and a name of its own. Images and output are tiny (48 pixels a side, 32x32, one view), so
the work that could grow faster than the dataset is not hidden behind rendering. Each build is a
new process with two workers. The time of a build of 120 images is taken off the others', since a
fixed start would flatter the larger one.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from PIL import Image

from benchmarks.part import Row, Setup
from benchmarks.workload import make_workload

_DISTINCT = 200
_BUILD = """
import re, sys, time, precomp
from pathlib import Path
start = time.perf_counter()
settings = {"size": "32x32", "margin": 0, "rescale_labels": True}
precomp.build("coco", src=sys.argv[1], out=sys.argv[2], set=settings, views=1, image="packed",
              workers=2, quiet=True)
peak = re.search(r"VmHWM:\\s+(\\d+) kB", Path("/proc/self/status").read_text())[1]
print(time.perf_counter() - start, int(peak) * 1024)
"""


def _counts(setup: Setup) -> tuple[int, int, int]:
    small = setup.scaled(12_000, least=600)
    return 120, small, 10 * small


def _annotations(setup: Setup, images: int) -> Path:
    return setup.cached(f"scale-{images}", partial(_write, setup.src, images)) / "train.json"


def _write(src: Path | None, images: int, folder: Path) -> None:
    pattern = make_workload(src, _DISTINCT, folder)
    document = json.loads(pattern.annotations.read_bytes())
    people = defaultdict(list)
    for annotation in document["annotations"]:
        people[annotation["image_id"]].append(annotation)
    (folder / "images").mkdir()
    entries, annotations, sizes = [], [], []
    for n in range(images):
        path = folder / "images" / f"{n:012d}.jpg"
        if n < _DISTINCT:
            with Image.open(pattern.files[n]) as image:
                sizes.append({"width": image.width, "height": image.height})
                image.convert("RGB").resize((48, 48)).save(path)
        else:
            os.link(path.with_stem(f"{n % _DISTINCT:012d}"), path)
        entries.append({"id": n, "file_name": path.name, **sizes[n % _DISTINCT]})
        annotations += [person | {"image_id": n} for person in people[n % _DISTINCT]]
    for n, annotation in enumerate(annotations):
        annotation["id"] = n
    document |= {"images": entries, "annotations": annotations}
    with (folder / "train.json").open("w") as file:
        file.write(json.dumps(document, separators=(",", ":")))


def prepare(setup: Setup) -> None:
    for images in _counts(setup):
        _annotations(setup, images)


def _build(setup: Setup, images: int) -> tuple[float, float]:
    """Run a build, and return its seconds and the peak bytes of its parent process."""
    out = setup.scratch / "scale-out"
    shutil.rmtree(out, ignore_errors=True)
    command = [sys.executable, "-c", _BUILD, str(_annotations(setup, images)), str(out)]
    done = subprocess.run(command, capture_output=True, text=True)  # It warns of tiny people.
    assert done.returncode == 0, done.stderr
    seconds, peak = map(float, done.stdout.split())
    built = json.loads((out / "manifest.json").read_bytes())["splits"]["train"]["samples"]
    assert built == images, f"only {built} of {images} images were built"
    shutil.rmtree(out)
    return seconds, peak


def run(setup: Setup) -> Iterator[Row]:
    least, small, large = _counts(setup)
    _build(setup, least)  # Compiles the kernels.
    runs = defaultdict(list)
    for images in (least, small, large, small, least):
        runs[images].append(_build(setup, images))
    seconds = {n: statistics.median(each[0] for each in some) for n, some in runs.items()}
    each = {n: (seconds[n] - seconds[least]) / (n - least) for n in (small, large)}
    yield Row(
        f"Build time an image, at {large:,} images over that at {small:,}",
        f"{seconds[large]:.0f} s and {seconds[small]:.1f} s, with {seconds[least]:.1f} s to start",
        each[large] / each[small],
        at_most=1.25,
    )
    for images in (small, large):
        file, peak = _annotations(setup, images).stat().st_size, max(p for _, p in runs[images])
        yield Row(
            f"The parent's peak memory at {images:,} images, over 3× the annotations plus 300 MB",
            f"{peak / 1e6:,.0f} MB, for a file of {file / 1e6:,.0f} MB",
            peak / (3 * file + 300e6),
            at_most=1,
        )
