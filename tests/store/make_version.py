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
KEPT = {
    **{image: ("openpose", {"image": image}) for image in STORAGES},
    **{recipe: (recipe, {}) for recipe in ("topdown", "yolov2", "segmentation", "cam2bev")},
    "zarr": ("openpose", {"format": "zarr", "image": "packed", "views": 1}),
}
"""Each dataset's recipe and further arguments."""


def passes(path):
    """Every array of a few epochs, by name."""
    arrays = {}
    for split, epoch in PASSES:
        batches = loader(path, split)
        batches.set_epoch(epoch)
        (batch,) = batches
        arrays |= {f"{split}.{epoch}.{key}": value for key, value in batch.items()}
    return arrays


def tiny_jobs(scratch, counts=(("train", 2), ("val", 1))):
    """The arguments of `build` for each built-in recipe, on sources written into `scratch`."""
    people = random_dataset(scratch / "people", dict(counts), seed=1)
    boxes = boxes_dataset(scratch / "boxes", counts)
    masks = folders_dataset(scratch / "masks", counts=counts)
    scenes = write_scenes(scratch / "scenes", dict(counts), (48, 30))
    small = {"size": "24x16", "margin": 8, "eval.size": "16x16"}
    jobs = {
        "openpose": {"src": people},
        **{name: {"src": people, "limit": 2} for name in ("topdown", "hourglass", "cpm-mobile")},
        "yolov2": {"src": boxes, "set": small | {"stride": 8}},
        "segmentation": {"src": masks, "source": "folders"},
        "cam2bev": {"src": scenes, "source": "cam2bev", "set": {"size": "16x8", "flip": True}},
    }
    return {name: {"recipe": name, "views": 2, "set": small} | job for name, job in jobs.items()}


if __name__ == "__main__":
    target = FOLDER / str(FORMAT_VERSION)
    target.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        jobs = tiny_jobs(Path(scratch))
        for name, (recipe, options) in KEPT.items():
            out = build(out=target / name, **jobs[recipe] | options)
            shutil.rmtree(out / ".precomp")
            np.savez_compressed(out.with_suffix(".npz"), **passes(out))
