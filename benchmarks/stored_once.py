"""Measure the disk and the build's CPU where images are stored once, beside Ultralytics' loader.

python -m benchmarks.stored_once data/coco
"""

import json
import os
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.part import turns
from benchmarks.workload import Workload, make_workload
from precomp import geometry
from precomp.building.estimate import STORAGES
from precomp.sources.files.images import stored_size
from precomp.store.manifest import read_manifest

IMAGES, ROUNDS = 400, 3
RECIPES = {"detect": "detect", "instances": "segment", "segmentation": None}
"""This has the Ultralytics task that each recipe serves."""


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def build(workload: Workload, out: Path, recipe: str, image: str, limit: int | None = None) -> int:
    """Build in this process, and return the bytes of the shards."""
    options = {"recipe": recipe, "image": image, "limit": limit, "views": None, "workers": 1}
    size = read_manifest(workload.build(out, **options)).splits["train"].size
    shutil.rmtree(out)
    return size


def write_yolo(workload: Workload, folder: Path) -> int:
    """Write the workload with YOLO's polygons, and return the number of classes."""
    document = json.loads(workload.annotations.read_bytes())
    numbers = {each["id"]: n for n, each in enumerate(document["categories"])}
    objects = defaultdict(list)
    for each in document["annotations"]:
        if not each["iscrowd"]:
            objects[each["image_id"]].append(each)
    folder.mkdir()
    for n, file in enumerate(workload.files):
        (folder / f"{n}.jpg").symlink_to(file)
        rows = []
        for each in objects[n]:
            points = np.reshape(each["segmentation"][0], (-1, 2)) / stored_size(str(file))
            values = numbers[each["category_id"]], *points.clip(0, 1).ravel()
            rows.append(" ".join(map(str, values)))
        (folder / f"{n}.txt").write_text("\n".join(rows))
    return len(numbers)


def ultralytics_epoch(folder: Path, classes: int, task: str) -> Callable[[], object]:
    """Return a function that makes every sample once, with Ultralytics' default augmentation."""
    os.environ |= {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": str(folder.parent)}
    from ultralytics.cfg import get_cfg
    from ultralytics.data.build import build_yolo_dataset

    data = {"names": {n: str(n) for n in range(classes)}, "channels": 3}
    dataset = build_yolo_dataset(get_cfg(overrides={"task": task}), str(folder), 16, data)

    def epoch() -> None:
        for n in range(len(dataset)):
            dataset[n]

    return epoch


def main(src: Path) -> None:
    with tempfile.TemporaryDirectory() as name, geometry.one_thread():
        scratch, out = Path(name), Path(name, "shards")
        workload = make_workload(src, IMAGES, scratch, "detect")
        classes = write_yolo(workload, scratch / "yolo")
        distinct = list(dict.fromkeys(workload.files))
        jpeg = sum(file.stat().st_size for file in distinct) / len(distinct)
        print(f"The JPEGs have {jpeg / 1e3:.0f} kB each.")
        work: dict[str, Callable[[], object]] = {}
        for recipe, task in RECIPES.items():
            for image in STORAGES:
                size = build(workload, out, recipe, image, len(distinct)) / len(distinct)
                print(f"{recipe}, {image}: {size / 1e3:.0f} kB, {size / jpeg:.2f} times that")
            work[f"build {recipe}"] = partial(build, workload, out, recipe, "packed")
            if task:
                work[f"Ultralytics {task}"] = ultralytics_epoch(scratch / "yolo", classes, task)
        seconds = defaultdict(list)
        for what in turns(work, ROUNDS):
            seconds[what].append(cpu_seconds(work[what]))
        for what, each in seconds.items():
            print(f"{what}: {np.median(each) / IMAGES * 1e3:.1f} ms of CPU an image")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
