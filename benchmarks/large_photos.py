"""This part times a build from 12-megapixel photos against decoding them at full size."""

import json
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import simplejpeg
from PIL import Image

from benchmarks.part import Row, Setup, turns
from benchmarks.workload import VIEWS, Workload, make_workload

PHOTOS = 100
PIXELS = 12e6


def run(setup: Setup) -> Iterator[Row]:
    with tempfile.TemporaryDirectory(dir=setup.scratch) as name:
        folder, out = Path(name), Path(name) / "timed"
        workload = _enlarged(make_workload(setup.src, setup.scaled(PHOTOS, 4), folder), folder)

        def build() -> None:
            workload.build(out, image="packed", workers=1, set={"rescale_labels": True})

        def decode() -> None:
            for path in workload.files:
                simplejpeg.decode_jpeg(path.read_bytes())

        build()  # Loads the kernels.
        times: dict[Callable[[], None], list[float]] = {build: [], decode: []}
        for work in turns(times, 3):
            shutil.rmtree(out, ignore_errors=True)
            start = time.perf_counter()
            work()
            times[work].append((time.perf_counter() - start) / len(workload.files))
    built, decoded = map(statistics.median, times.values())
    what = f"a packed build of {VIEWS} views, over only decoding each photo whole"
    yield Row(what, f"{built * 1e3:.1f} and {decoded * 1e3:.1f} ms a photo", built / decoded)


def _enlarged(workload: Workload, folder: Path) -> Workload:
    """Enlarge the photos. The annotations keep the old sizes, to which their coordinates refer."""
    document, root = json.loads(workload.annotations.read_bytes()), folder / "photos"
    root.mkdir()
    for entry, path in zip(document["images"], workload.files, strict=True):
        with Image.open(path) as image:
            width, height = image.size
            factor = (PIXELS / width / height) ** 0.5
            large = image.convert("RGB").resize((round(width * factor), round(height * factor)))
        entry.update(file_name=f"{entry['id']}.jpg", width=width, height=height)
        large.save(root / entry["file_name"], quality=95)
    workload.annotations.write_text(json.dumps(document))
    files = [root / entry["file_name"] for entry in document["images"]]
    return replace(workload, root=root, files=files)
