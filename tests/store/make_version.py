"""Add the current format version to versions/: `python -m tests.store.make_version`."""

import shutil
import tempfile
from pathlib import Path

import numpy as np

from precomp_schemas.manifest import FORMAT_VERSION
from tests.datasets import build, loader, random_dataset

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
        source = random_dataset(Path(scratch), {"train": 2, "val": 1}, seed=1)
        settings = {"size": "24x16", "margin": 8, "eval.size": "16x16", "heatmaps.sigma": 4}
        for image in ("raw", "packed", "jpeg"):
            out = build(source, target / image, image=image, views=2, set=settings)
            shutil.rmtree(out / ".precomp")
            np.savez_compressed(out.with_suffix(".npz"), **passes(out))
