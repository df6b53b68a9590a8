"""This part times the recipes that store each image once, beside today's stock loaders."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import count, cycle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

import precomp
from benchmarks import tile_data
from benchmarks.part import Row, Setup, turns
from benchmarks.peers.process import NotRun, Process, foreign_python
from benchmarks.workload import make_workload
from precomp.arrays import Array
from precomp.reports.bench.floor import copy_steps
from precomp.reports.bench.timing import Timing, median, take_turn
from precomp.store.manifest import read_manifest
from precomp.text.formatting import size_text

COLOUR = {"hue": 0.015, "saturation": 0.7, "value": 0.4}
JITTER = {"mosaic": 0, "scale": (0.1, 2.0), "place": "top-left"}
SCALES = 0.1, 0.15, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9, 1.1, 1.5, 2.0
_ROUNDS, _SECONDS, _BATCH = 5, 0.4, 32

Turn = Callable[[float], Timing]


def prepare(setup: Setup) -> None:
    if setup.src:
        tile_data.coco_shards(setup, "detect")
        tile_data.coco_shards(setup, "instances")
        tile_data.class_folders(setup)
        tile_data.stock_folders(setup)
    if setup.cityscapes:
        tile_data.street_folders(setup)


def run(setup: Setup) -> Iterator[Row]:
    if not setup.src:
        yield Row("all", "it needs --src, with COCO's polygons", None)
        return
    for rows in (detect, instances, cityscapes, classify, pixels):
        yield from rows(setup)


class _Race(ExitStack):
    """Contenders take turns, and `cpu` then has each one's median seconds for a sample."""

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self._setup = setup
        self.turns: dict[str, Turn] = {}
        self.peers: dict[str, Process] = {}
        self.cpu: dict[str, float] = {}
        self._not_run: dict[str, str] = {}

    def ours(self, name: str, path: Path, **options: Any) -> None:
        loader = self.enter_context(precomp.Loader(path, "train", _BATCH, world_size=1, **options))
        for _ in loader:  # The first epoch maps the pages and verifies the checksums.
            pass
        sizes = (len(batch["index"]) for _ in count() for batch in loader)
        self.turns[name] = partial(take_turn, sizes)

    def stock(self, name: str, folder: Path) -> None:
        try:
            peer = self.enter_context(Process(foreign_python(self._setup.peers), tuned=True))
            peer.call("open", "stock", (name, folder), self._setup.scaled(128, 40), 2.0)
        except NotRun as error:
            self._not_run[name] = str(error)
        else:
            self.peers[name], self.turns[name] = peer, partial(peer.call, "turn")

    def run(self) -> None:
        timings = defaultdict(list)
        for name in turns(self.turns, _ROUNDS):
            timings[name].append(self.turns[name](_SECONDS * self._setup.scale))
        self.cpu = {name: median(each).cpu for name, each in timings.items()}

    def row(self, what: str, above: str, below: str, **bound: float) -> Row:
        if cause := self._not_run.get(above):
            return Row(what, cause, None)
        times = self.cpu[above], self.cpu[below]
        measured = " and ".join(f"{each * 1e6:,.0f}" for each in times)
        return Row(what, f"{measured} µs", times[0] / times[1], **bound)


def detect(setup: Setup) -> Iterator[Row]:
    path, stock = tile_data.coco_shards(setup, "detect"), tile_data.stock_folders(setup)
    with _Race(setup) as race:
        race.ours("plain", path)
        race.ours("colour", path, colour=COLOUR)
        picks = [(0, np.arange(_BATCH))] * setup.scaled(30)
        copies = copy_steps(path, read_manifest(path), "train", picks)["numpy"]
        for step in copies:
            step()
        race.turns["copy"] = partial(take_turn, (step() for step in cycle(copies)))
        race.stock("detect", stock)
        race.stock("detect, cached", stock)
        race.run()
        name = f"`detect` with mosaic ({_size(path)})"
        yield race.row(f"{name}, over a NumPy copy of the output", "plain", "copy", at_most=2.5)
        yield race.row("the same with colour", "colour", "copy", at_most=3.5)
        yield race.row("Ultralytics, over `detect` with colour", "detect", "colour", at_least=15)
        yield race.row('the same with `cache="ram"`', "detect, cached", "colour", at_least=12)
        if peer := race.peers.get("detect, cached"):
            yield from _distributions(path, peer, setup)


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


def instances(setup: Setup) -> Iterator[Row]:
    path, stock = tile_data.coco_shards(setup, "instances"), tile_data.stock_folders(setup)

    def expanding(stride: int) -> Callable[[dict[str, Any]], dict[str, Any]]:
        return lambda batch: batch | {"masks": precomp.instance_masks(batch, stride)}

    with _Race(setup) as race:
        race.ours("mosaic", path, colour=COLOUR)
        race.ours("expanded", path, colour=COLOUR, transform=expanding(4))
        race.stock("segment", stock)
        race.run()
        what = f"Ultralytics' segment loader, over `instances` with colour ({_size(path)})"
        yield race.row(what, "segment", "mosaic", at_least=25)
        yield race.row(
            "the same, with masks expanded on the CPU at stride 4", "segment", "expanded"
        )
    with _Race(setup) as race:
        race.ours("ours", path, size=1024, crop=JITTER)
        race.stock("jitter", stock)
        race.run()
        what = "torchvision's large-scale jitter at 1024 with masks, over ours"
        yield race.row(what, "jitter", "ours", at_least=40)


def cityscapes(setup: Setup) -> Iterator[Row]:
    what = "a Cityscapes scale and crop in OpenCV, over ours"
    if not setup.cityscapes:
        yield Row(what, "it needs --cityscapes", None)
        return
    folder = tile_data.street_folders(setup)
    with _Race(setup) as race:
        race.ours("ours", folder / "shards")
        race.stock("cityscapes", folder / "source")
        race.run()
        yield race.row(f"{what} ({_size(folder / 'shards')})", "cityscapes", "ours", at_least=100)


def classify(setup: Setup) -> Iterator[Row]:
    folder = tile_data.class_folders(setup)
    with _Race(setup) as race:
        race.ours("ours", folder / "shards")
        race.stock("classify", folder / "source")
        race.stock("ffcv", folder / "source")
        race.run()
        what = f"torchvision's resized crop, over `classify` ({_size(folder / 'shards')})"
        yield race.row(what, "classify", "ours", at_least=40)
        yield race.row("FFCV's from raw pixels, over `classify`", "ffcv", "ours", at_least=1.5)


def pixels(setup: Setup) -> Iterator[Row]:
    """Compare raw storage with torch's antialiased bilinear resize, which torchvision calls."""
    images, out = setup.scaled(10, 2), setup.scratch / "raw-build"
    files = make_workload(setup.src, images, setup.scratch, "detect").files
    tile_data.coco_build(setup, images, out, "detect", image="raw")
    worst = []
    for scale in SCALES:
        crop = {"mosaic": 0, "scale": scale / 2, "place": "top-left", "flip_horizontal": 0}
        with precomp.Loader(out, size=1280, crop=crop, world_size=1) as loader:
            (batch,) = loader
        for image, content, n in zip(batch["image"], batch["content"], batch["index"], strict=True):
            with Image.open(files[n]) as file:
                photo = torch.tensor(np.array(file.convert("RGB"))).permute(2, 0, 1)[None]
            width, height = content[2:].tolist()
            resize = partial(torch.nn.functional.interpolate, mode="bilinear", antialias=True)
            errors = resize(photo.float(), (height, width))[0] - image[:, :height, :width]
            worst.append((10 * np.log10(255**2 / max(float(errors.square().mean()), 1e-9)), scale))
    shutil.rmtree(out)
    decibels, scale = min(worst)
    what = "the worst PSNR against torch's antialiased resize at scales 0.1 to 2, over 38 dB"
    yield Row(what, f"{decibels:.1f} dB, at a scale of {scale:g}", float(decibels) / 38, at_least=1)


def _size(path: Path) -> str:
    return size_text(read_manifest(path).splits["train"].size)
