"""Add the current format version to versions/: `python -m tests.store.make_version`."""

import shutil
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.scenes import write_scenes
from precomp.building.estimate import STORAGES
from precomp_schemas.manifest import FORMAT_VERSION
from tests.datasets import boxes_dataset, build, folders_dataset, loader, random_dataset

FOLDER = Path(__file__).with_name("versions")
PASSES = (("train", 0), ("train", 1), ("val", 0))


def passes(path):
    """Every array of a few epochs, by name."""
    arrays = {}
    for split, epoch in PASSES:
        batches = loader(path, split)
        batches.set_epoch(epoch)
        (batch,) = batches
        arrays |= {f"{split}.{epoch}.{key}": value for key, value in batch.items()}
    return arrays


if __name__ == "__main__":
    target = FOLDER / str(FORMAT_VERSION)
    target.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        counts = (("train", 2), ("val", 1))
        people = random_dataset(Path(scratch, "people"), dict(counts), seed=1)
        boxes = boxes_dataset(Path(scratch, "boxes"), counts)
        masks = folders_dataset(Path(scratch, "masks"), counts=counts)
        scenes = write_scenes(Path(scratch, "scenes"), dict(counts), (48, 30))
        small = {"size": "24x16", "margin": 8, "eval.size": "16x16"}
        jobs: dict[str, dict] = {image: {"src": people, "image": image} for image in STORAGES}
        jobs["topdown"] = {"src": people, "recipe": "topdown", "limit": 2}
        jobs["yolov2"] = {"src": boxes, "set": small | {"stride": 8}}
        jobs["segmentation"] = {"src": masks, "source": "folders"}
        jobs["cam2bev"] = {
            "src": scenes,
            "source": "cam2bev",
            "set": {"size": "16x8", "flip": True},
        }
        for name, options in jobs.items():
            out = build(out=target / name, **{"views": 2, "set": small} | options)
            shutil.rmtree(out / ".precomp")
            np.savez_compressed(out.with_suffix(".npz"), **passes(out))
