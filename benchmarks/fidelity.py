"""This part compares the loader's mosaics with Ultralytics', and its resizing with torch's."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import precomp
from benchmarks import tile_data
from benchmarks.contest import Contest
from benchmarks.part import Row, Setup
from benchmarks.peers.process import Process
from benchmarks.workload import make_workload
from precomp.arrays import Array

SCALES = 0.1, 0.15, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9, 1.1, 1.5, 2.0


def prepare(setup: Setup) -> None:
    if setup.src:
        tile_data.coco_shards(setup, "detect")
        tile_data.stock_folders(setup)


def run(setup: Setup) -> Iterator[Row]:
    if not setup.src:
        yield Row("all", "it needs --src, with COCO's polygons", None)
        return
    with Contest(setup) as contest:
        entry = "detect", tile_data.stock_folders(setup), "ram"
        if peer := contest.peer("mosaics", "with_ultralytics", entry):
            yield from _distributions(tile_data.coco_shards(setup, "detect"), peer, setup)
    yield from (Row(name, cause, None) for name, cause in contest.absent.items())
    yield from _pixels(setup)


def _distributions(path: Path, peer: Process, setup: Setup) -> Iterator[Row]:
    """Compare the boxes in a mosaic, and their sides (the roots of their areas), by quantiles."""
    theirs = [peer.call("batch") for _ in range(setup.scaled(500, 5))]
    counts = [np.bincount(rows.astype(int), minlength=len(numbers)) for numbers, rows, _ in theirs]
    sides = [640 * np.sqrt(boxes[:, 2:].prod(axis=1)) for *_, boxes in theirs]
    with precomp.Loader(path, fields=["boxes"], tensors="numpy", world_size=1) as loader:
        boxes = np.concatenate([batch["boxes"] for _ in range(4) for batch in loader])
    used = boxes[..., 4] >= 0
    own_sides = np.sqrt((boxes[used][:, 2:4] - boxes[used][:, :2]).prod(axis=1))
    for what, own, other in (
        ("boxes in a mosaic", used.sum(axis=1), np.concatenate(counts)),
        ("their sides in pixels", own_sides, np.concatenate(sides)),
    ):
        measured = f"deciles 1, 5 and 9: {_deciles(own)}, and {_deciles(other)}"
        ratio = float(own.mean() / other.mean())
        yield Row(f"{what}, our mean over Ultralytics'", measured, ratio, 1.05, 0.95)


def _deciles(values: Array) -> str:
    return "/".join(f"{each:.0f}" for each in np.quantile(values, (0.1, 0.5, 0.9)))


def _pixels(setup: Setup) -> Iterator[Row]:
    """Compare raw storage with torch's antialiased bilinear resize, which torchvision calls."""
    images, out = setup.scaled(10, 2), setup.scratch / "raw-build"
    files = make_workload(setup.src, images, setup.scratch, "detect").files
    tile_data.coco_build(setup, images, out, "detect", image="raw")
    worst = []
    for scale in SCALES:
        crop = {"mosaic": 0, "scale": scale / 2, "place": "top-left", "flip_horizontal": 0}
        with precomp.Loader(out, size=1280, crop=crop, world_size=1) as loader:
            (batch,) = loader
            photos = [files[loader.source(n)["image_id"]] for n in batch["index"]]
        for image, content, path in zip(batch["image"], batch["content"], photos, strict=True):
            with Image.open(path) as file:
                photo = torch.tensor(np.array(file.convert("RGB"))).permute(2, 0, 1)[None]
            width, height = content[2:].tolist()
            resize = partial(torch.nn.functional.interpolate, mode="bilinear", antialias=True)
            errors = resize(photo.float(), (height, width))[0] - image[:, :height, :width]
            worst.append((10 * np.log10(255**2 / max(float(errors.square().mean()), 1e-9)), scale))
    shutil.rmtree(out)
    decibels, scale = min(worst)
    what = "the worst PSNR against torch's antialiased resize at scales 0.1 to 2, over 38 dB"
    yield Row(what, f"{decibels:.1f} dB, at a scale of {scale:g}", float(decibels) / 38, at_least=1)
