"""A build of five tasks that takes a moment, and ways to watch it."""

import ctypes
import os
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from precomp.building.plan import SplitPlan
from precomp.fields import MapsField
from precomp.reports.verify import verify
from precomp.store.manifest import read_manifest
from tests import datasets

FORMATS = ("wds", "zarr")
TASKS = ["train-00000", "train-00001", "train-00002", "train-00003", "val-00000"]
SETTINGS = {"size": "32x32", "margin": 16, "eval.size": "32x32", "flip": False}


def write_source(folder):
    """Of its 8 training images, the third is damaged."""
    datasets.random_dataset(folder, {"train": 8, "val": 2})
    spoil(folder / "train" / "3.png")
    return folder


def spoil(image):
    """Keeps its size, and so the job. Returns what it held."""
    whole = image.read_bytes()
    image.write_bytes(bytes(len(whole)))
    return whole


def two_images_a_task():
    count = property(lambda split: -(-len(split.selection.records) // 2))
    return mock.patch.object(SplitPlan, "task_count", count)


def build(src, out, **options):
    return datasets.build(src, out, **{"views": 2, "set": SETTINGS} | options)


def contents(folder):
    """Every file's digest, and the empty folders of the dataset itself."""
    empty = [p for p in folder.rglob("*") if p.is_dir() and not any(p.iterdir())]
    names = [str(path.relative_to(folder)) for path in empty]
    return datasets.digests(folder) | {n: "empty" for n in names if not n.startswith(".precomp")}


def stored(root):
    """Verify a dataset, and return its shards' checksums, wherever the files lie."""
    verify(root, pytest.fail)
    shards = [shard for split in read_manifest(root).splits.values() for shard in split.shards]
    return {f.path.replace("/pending/", "/"): f.crc32c for shard in shards for f in shard.files}


def stamps(folder):
    """What changes when a file of the dataset is written again."""
    paths = {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}
    return {
        name: (path.stat().st_ino, path.stat().st_mtime_ns)
        for name, path in paths.items()
        if not name.startswith(".precomp")
    }


class Stall:
    """Where STALL_IN names a folder, it leaves its process id there, and keeps the GIL."""

    field = MapsField("nothing", 8, (0.0,), None)

    def render(self, scene):
        folder = os.environ.get("STALL_IN")
        if folder and os.environ.get("STALL_SPARES") != str(os.getpid()):
            Path(folder, str(os.getpid())).touch()
            ctypes.PyDLL(None).sleep(600)
        return np.zeros((1, scene.canvas[1] // 8, scene.canvas[0] // 8))
