"""This part times every recipe beside its limit, and beside the loaders that it stands in for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import precomp
from benchmarks import tile_data
from benchmarks.contest import Contest
from benchmarks.part import Row, Setup
from benchmarks.peers.check import Tolerance, check_batches
from benchmarks.peers.job import Entry, Stored
from benchmarks.results import Matchup, microseconds
from benchmarks.workload import cam2bev_folder, shards

COLOUR = {"hue": 0.015, "saturation": 0.7, "value": 0.4}
"""These are Ultralytics' default ranges."""
_JITTER = {"mosaic": 0, "scale": (0.1, 2.0), "place": "top-left"}
_VIEWS_TARGET = 1.3
_LEAST_LEADS: dict[str, dict[str, float]] = {
    "`detect`": {"Ultralytics": 15, 'Ultralytics, `cache="ram"`': 12},
    "`instances`": {"Ultralytics": 25},
    "`instances` at 1024": {"torchvision": 40},
    "`segmentation` of Cityscapes": {"OpenCV": 100},
    "`classify`": {"torchvision": 40, "FFCV, raw pixels": 1.5},
    "`hrnet`": {"mmpose": 40},
    "`rtmpose`": {"mmpose": 40},
}
_OPENCV_TOLERANCE = Tolerance(pixels=8, maps=0.4)
"""OpenCV's warp does not filter, so it differs more where a view shrinks the photo."""

Peer = tuple[str, object]
"""A peer is a module of `benchmarks.peers`, and the argument of its `batches`."""


@dataclass(frozen=True)
class _Job:
    name: str
    shards: Path
    peers: dict[str, Peer]
    options: dict[str, Any] = field(default_factory=dict)
    at_most: float | None = None
    beside_copy: bool = False


def prepare(setup: Setup) -> None:
    _jobs(setup)


def run(setup: Setup) -> Iterator[Matchup | Row]:
    if not setup.src:
        yield Row("all recipes but `cam2bev`", "they need --src, with COCO's annotations", None)
    elif not setup.cityscapes:
        yield Row("`segmentation` of Cityscapes", "it needs --cityscapes", None)
    for job in _jobs(setup):
        with Contest(setup) as contest:
            contest.ours("ours", job.shards, "limit", **job.options)
            for name, (module, entry) in job.peers.items():
                process = contest.peer(name, module, entry)
                if process and isinstance(entry, Entry):  # It renders the stored samples again.
                    batches = [process.call("batch") for _ in range(2)]
                    check_batches(Stored(entry.shards), batches, _OPENCV_TOLERANCE)
            if job.beside_copy:
                contest.ours("plain", job.shards)
                contest.copy("copy", job.shards, 3 * 640 * 640)
            cpu = contest.run()
        others = {name: cpu[name] for name in job.peers if name in cpu}
        yield Matchup(
            job.name, cpu["ours"], cpu["limit"], others, job.at_most, _LEAST_LEADS.get(job.name, {})
        )
        if job.beside_copy:
            what, copy = f"{job.name}, over a NumPy copy of its output", microseconds(cpu["copy"])
            yield Row(what, f"the copy takes {copy}", cpu["ours"] / cpu["copy"], at_most=3.5)
            plain = microseconds(cpu["plain"])
            yield Row("the same without colour", plain, cpu["plain"] / cpu["copy"], at_most=2.5)
        for name, cause in contest.absent.items():
            yield Row(f"{name}, beside {job.name}", cause, None)


def _jobs(setup: Setup) -> list[_Job]:
    scenes = cam2bev_folder(setup)
    plain: Peer = "with_opencv", ("cam2bev", scenes / "scenes")
    bev = _Job("`cam2bev`", scenes / "shards", {"OpenCV and NumPy": plain}, {}, _VIEWS_TARGET)
    return [*_stored_once(setup), *_stored_views(setup), bev] if setup.src else [bev]


def _stored_once(setup: Setup) -> Iterator[_Job]:
    stock, classes = tile_data.stock_folders(setup), tile_data.class_folders(setup)
    coco, colour = partial(tile_data.coco_shards, setup), {"colour": COLOUR}

    def ultralytics(task: str, cache: bool | str = False) -> Peer:
        return "with_ultralytics", (task, stock, cache)

    def with_masks(batch: dict[str, Any]) -> dict[str, Any]:
        return batch | {"masks": precomp.instance_masks(batch, 4)}

    peers: dict[str, Peer] = {
        "Ultralytics": ultralytics("detect"),
        'Ultralytics, `cache="ram"`': ultralytics("detect", "ram"),
        "DALI, no mosaic or colour": ("with_dali", ("detect", stock)),
    }
    yield _Job("`detect`", coco("detect"), peers, colour, beside_copy=True)
    peers = {"Ultralytics": ultralytics("segment")}
    yield _Job("`instances`", coco("instances"), peers, colour | {"transform": with_masks})
    peers = {"torchvision": ("with_torchvision", ("jitter", stock))}
    yield _Job("`instances` at 1024", coco("instances"), peers, {"size": 1024, "crop": _JITTER})
    yield _Job("`detect-pose`", coco("detect-pose"), {"Ultralytics": ultralytics("pose")}, colour)
    peers = {"OpenCV": ("with_opencv", ("segmentation", stock))}
    yield _Job("`segmentation`", coco("segmentation"), peers)
    if setup.cityscapes:
        streets = tile_data.street_folders(setup)
        peers = {"OpenCV": ("with_opencv", ("cityscapes", streets / "source"))}
        yield _Job("`segmentation` of Cityscapes", streets / "shards", peers)
    photos = "classify", classes / "source"
    peers = {
        "torchvision": ("with_torchvision", photos),
        "DALI": ("with_dali", photos),
        "FFCV, raw pixels": ("with_ffcv_photos", classes / "source"),
    }
    yield _Job("`classify`", classes / "shards", peers)


def _stored_views(setup: Setup) -> Iterator[_Job]:
    assert setup.src
    stock = tile_data.stock_folders(setup)
    packed: Callable[[str], Path] = partial(shards, setup, image="packed")
    fresh = "fresh_usual", Entry(shards(setup, "openpose", "raw"), setup.src, "sparse", 1)
    peers: dict[str, dict[str, Peer]] = {
        **{
            recipe: {"mmpose": ("with_mmpose", (recipe, stock))}
            for recipe in ("hrnet", "rtmpose", "topdown", "hourglass")
        },
        "openpose": {"OpenCV and NumPy": fresh},
        **{
            recipe: {"OpenCV and NumPy": ("with_opencv", (recipe, stock))}
            for recipe in ("cpm-mobile", "yolov2")
        },
    }
    for recipe, others in peers.items():
        yield _Job(f"`{recipe}`", packed(recipe), others, {}, _VIEWS_TARGET)
