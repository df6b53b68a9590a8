"""Add the current format version to versions/: `python -m tests.store.make_version`."""

import shutil
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.scenes import write_scenes
from precomp.building.estimate import STORAGES
from precomp_schemas.manifest import FORMAT_VERSION
from tests.datasets import (
    boxes_dataset,
    folders_dataset,
    loader,
    picture,
    plain_batch,
    random_dataset,
    save,
)
from tests.stored import build_once, instances_dataset

FOLDER = Path(__file__).with_name("versions")
PASSES = (("train", 0), ("train", 1), ("val", 0))
KEPT = {
    **{image: ("openpose", {"image": image}) for image in STORAGES},
    **{recipe: (recipe, {}) for recipe in ("topdown", "yolov2", "segmentation", "cam2bev")},
    "zarr": ("openpose", {"format": "zarr", "image": "packed", "views": 1}),
}
"""Each dataset's recipe and further arguments."""
KEPT_ONCE = {
    "instances": ("instances", {"image": "packed"}),
    "zarr": ("instances", {"format": "zarr"}),
    "jpeg": ("detect-pose", {"image": "jpeg"}),
    **{recipe: (recipe, {}) for recipe in ("segmentation", "classify")},
}
"""The same for version 2, whose images are stored once."""


def plain_passes(path):
    """Every array of both splits without augmentation, which shows all that is stored."""
    batches = {split: plain_batch(path, split) for split in ("train", "val")}
    return {f"{split}.{k}": value for split, batch in batches.items() for k, value in batch.items()}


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


def once_jobs(scratch, counts=(("train", 2), ("val", 1))):
    """The arguments of `build_once` for each kind of label."""
    for n, file in enumerate(("train/cat/1.png", "train/dog/1.png", "val/dog/1.png")):
        save(scratch / "classes" / file, picture(n, (30, 20)))
    jobs = {
        "instances": {"src": instances_dataset(scratch / "instances", counts)},
        "detect-pose": {"src": random_dataset(scratch / "people", dict(counts), seed=1)},
        "segmentation": {
            "src": folders_dataset(scratch / "maps", counts=counts),
            "source": "folders",
        },
        "classify": {"src": scratch / "classes", "source": "imagefolder"},
    }
    small = {"size": "24x16", "eval.short_side": 16}
    return {name: {"recipe": name, "set": small} | job for name, job in jobs.items()}


def every_job(scratch, counts):
    """The arguments of `build` for each built-in recipe. `segmentation` gets stored views."""
    views, once = tiny_jobs(scratch / "views", counts), once_jobs(scratch / "once", counts)
    once["detect"] = once["instances"] | {"recipe": "detect"}
    people = {"src": views["topdown"]["src"], "limit": 2, "views": 2, "set": {"size": "48x64"}}
    return (
        {name: job | {"views": None} for name, job in once.items()}
        | {name: people | {"recipe": name} for name in ("hrnet", "rtmpose")}
        | views
    )


if __name__ == "__main__":
    target = FOLDER / str(FORMAT_VERSION)
    target.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        jobs = once_jobs(Path(scratch))
        for name, (recipe, options) in KEPT_ONCE.items():
            out = build_once(out=target / name, **jobs[recipe] | options)
            shutil.rmtree(out / ".precomp")
            np.savez_compressed(out.with_suffix(".npz"), **plain_passes(out))
