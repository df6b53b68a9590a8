"""This part measures updates of a dataset, as shares of a full build's CPU time.

Each figure is for a whole `precomp build` command, with its start and its workers.
"""

import json
import random
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.part import Row, Setup
from benchmarks.workload import VIEWS, make_workload
from precomp.store.manifest import read_manifest
from precomp.text.formatting import size_text

IMAGES = 20_000


class Step(NamedTuple):
    what: str
    at_most: float
    relabelled: bool = False
    grown: bool = False
    sigma: int = 8


FULL_BUILD = Step("a full build", 1)
STEPS = (
    Step("nothing", 0.03),
    Step("a joint in 1% of the images, scattered", 0.10, relabelled=True),
    Step("sigma", 0.35, relabelled=True, sigma=7),
    Step("5% more images", 0.12, relabelled=True, grown=True, sigma=7),
)
"""Each step changes the dataset that the one before has left."""


def run(setup: Setup) -> Iterator[Row]:
    count = setup.scaled(IMAGES, least=100)
    with tempfile.TemporaryDirectory(dir=setup.scratch) as name:
        folder = Path(name)
        write_source(setup.src, count, folder)
        full = measure(FULL_BUILD, count, folder)[0]
        for step in STEPS:
            yield compare(step, *measure(step, count, folder), full)


def compare(step: Step, seconds: float, written: int, full: float) -> Row:
    measured = f"{seconds:.1f} s of {full:.0f} s, and {size_text(written)} of shards changed"
    return Row(step.what, measured, seconds / full, at_most=step.at_most)


def write_source(src: Path | None, count: int, folder: Path) -> None:
    """Give each of the repeated images a file of its own, since an update looks at every file."""
    workload = make_workload(src, count + count // 20, folder)
    workload.build(folder / "warm", image="packed", limit=4, workers=1)  # Compiles the kernels.
    document = json.loads(workload.annotations.read_bytes())
    (folder / "images").mkdir()
    for image, file in zip(document["images"], workload.files, strict=True):
        image["file_name"] = f"{image['id']}{file.suffix}"
        (folder / "images" / image["file_name"]).write_bytes(file.read_bytes())
    (folder / "all.json").write_text(json.dumps(document))


def measure(step: Step, count: int, folder: Path) -> tuple[float, int]:
    """Return the CPU seconds of the step's build, and the bytes of the files that it changed."""
    (folder / "source").mkdir(exist_ok=True)
    annotations, out = folder / "source" / "train.json", folder / "shards"
    annotations.write_text(json.dumps(_edited(step, count, folder)))
    command = [sys.executable, "-m", "precomp_cli", "build", "coco", f"--src={annotations.parent}"]
    command += [f"--images={folder / 'images'}", f"--out={out}", f"--views={VIEWS}"]
    command += ["--recipe=openpose", "--image=packed", f"--set=heatmaps.sigma={step.sigma}"]
    command += ["--overwrite"] * (step.what == "sigma")
    before, start = _files(out), _cpu_seconds()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return _cpu_seconds() - start, sum(size for _, _, size in _files(out) - before)


def _edited(step: Step, count: int, folder: Path) -> dict[str, Any]:
    document: dict[str, Any] = json.loads((folder / "all.json").read_bytes())
    if not step.grown:
        document["images"] = document["images"][:count]
        document["annotations"] = [a for a in document["annotations"] if a["image_id"] < count]
    people = {a["image_id"]: a["keypoints"] for a in document["annotations"] if _labelled(a)}
    for image in random.Random(0).sample(range(count), count // 100 * step.relabelled):
        keypoints = people[image]
        keypoints[3 * next(n for n, flag in enumerate(keypoints[2::3]) if flag)] += 5
    return document


def _labelled(annotation: dict[str, Any]) -> bool:
    return any(annotation.get("keypoints", [])[2::3])


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _files(out: Path) -> set[tuple[str, int, int]]:
    shards = read_manifest(out).splits["train"].shards if out.exists() else ()
    return {(file.path, file.crc32c, file.size) for shard in shards for file in shard.files}
