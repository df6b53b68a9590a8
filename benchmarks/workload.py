"""A COCO-format job of any size, made by repeating a small dataset's images under new ids."""

import json
import math
import shutil
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import precomp
from benchmarks.part import Setup
from benchmarks.peers.job import BATCH
from benchmarks.scenes import write_scenes
from precomp.building.inputs.reading import BuildInputs, read
from precomp.building.options import ReadOptions
from precomp.demo.dataset import write_dataset
from precomp.sources.record import Request
from precomp.store.manifest import read_manifest

SHARD_BYTES = 1.03e9
"""What a loader is timed on. It is far more than any CPU's cache holds."""
VIEWS = 4
"""As full COCO gets."""


@dataclass(frozen=True)
class Workload:
    recipe: str
    annotations: Path
    root: Path
    files: list[Path]

    def build(self, out: Path, **options: Any) -> Path:
        options = {"recipe": self.recipe, "views": VIEWS, "quiet": True, **options}
        precomp.build("coco", src=self.annotations, images=self.root, out=out, **options)
        return out


def make_workload(
    src: Path | None, images: int, scratch: Path, recipe: str = "openpose"
) -> Workload:
    """From the training images of `src` that the recipe uses, or else from the demo's figures."""
    if src is None:
        src = scratch / "figures"
        write_dataset(src, {"train": 100})
    reading = read_training(src, None, recipe)
    found, split = reading.splits["train"].records, reading.splits["train"].split
    records = [found[n % len(found)] for n in range(images)]

    document = json.loads(split.file.read_bytes())
    by_image = defaultdict(list)
    for annotation in document["annotations"]:
        by_image[annotation["image_id"]].append(annotation)
    document["images"] = [{"id": n, "file_name": record.file} for n, record in enumerate(records)]
    document["annotations"] = [
        annotation | {"image_id": n}
        for n, record in enumerate(records)
        for annotation in by_image[record.image_id]
    ]
    annotations = scratch / f"train-{recipe}-{images}.json"
    annotations.write_text(json.dumps(document))
    files = [Path(record.path) for record in records]
    return Workload(recipe, annotations, reading.source.root, files)


def read_training(src: Path, images: Path | None, recipe: str) -> BuildInputs:
    request = Request(splits=["train"], images=images)
    return read(ReadOptions(source="coco", src=[src], request=request, recipe=recipe))


def shards(setup: Setup, recipe: str, image: str, times: int = 1) -> Path:
    """Return a dataset of `times` times `SHARD_BYTES`."""

    def make(folder: Path) -> None:
        probed = setup.scaled(100, least=10)
        probe = make_workload(setup.src, probed, folder, recipe)
        size = read_manifest(probe.build(folder / "probe", image=image)).splits["train"].size
        shutil.rmtree(folder / "probe")
        batches = math.ceil(setup.scale * SHARD_BYTES / size * probed / BATCH)
        workload = make_workload(setup.src, times * batches * BATCH, folder, recipe)
        workload.build(folder / "shards", image=image)

    return setup.cached(f"{recipe}-{image}{f'-{times}x' * (times > 1)}", make) / "shards"


def cam2bev_folder(setup: Setup) -> Path:
    """Return a folder that has generated `scenes`, and their `shards`."""

    def make(folder: Path) -> None:
        samples = setup.scaled(math.ceil(SHARD_BYTES / (5 * 512 * 256)), 64)
        config = write_scenes(folder / "scenes", {"train": samples})
        precomp.build("cam2bev", src=config, out=folder / "shards", quiet=True)

    return setup.cached("cam2bev", make)


def openpose_shards(setup: Setup, image: str) -> Path:
    return shards(setup, "openpose", image)
