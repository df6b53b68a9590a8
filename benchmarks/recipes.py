"""This part times the loader on the other recipes, each against a plain copy of its bytes."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msgspec.structs import replace

import precomp
from benchmarks import pagecache
from benchmarks.openpose import loader_speed, over_floor
from benchmarks.part import Row, Setup
from benchmarks.scenes import write_scenes
from benchmarks.workload import SHARD_BYTES, shards
from precomp.text.formatting import size_text

RECIPES = ("hourglass", "topdown", "cpm-mobile", "segmentation", "yolov2")


def prepare(setup: Setup) -> None:
    _datasets(setup)


def run(setup: Setup) -> Iterator[Row]:
    for name, out in _datasets(setup).items():
        speed = loader_speed(out, 2.5 * setup.scale)
        pagecache.evict(out)
        row = over_floor(f"{name}, {size_text(speed.bytes_read)}", speed.loader, speed, 2)
        first = speed.first_read.cpu / speed.floor.cpu
        yield replace(row, measured=f"{row.measured}; first read {first:.1f}×")


def _datasets(setup: Setup) -> dict[str, Path]:
    found = {
        f"`{recipe}`, {image}": shards(setup, recipe, image)
        for recipe in RECIPES
        for image in ("raw", "packed")
    }
    return found | {"`cam2bev`": setup.cached("cam2bev", partial(_cam2bev, setup)) / "shards"}


def _cam2bev(setup: Setup, folder: Path) -> None:
    samples = setup.scaled(math.ceil(SHARD_BYTES / (5 * 512 * 256)))
    config = write_scenes(folder / "scenes", {"train": samples})
    precomp.build("cam2bev", src=config, out=folder / "shards", quiet=True)
