"""This part times `hrnet` and `rtmpose` against their floor, and against rendering every epoch."""

import math
from collections.abc import Iterator
from itertools import cycle

import cv2
import numpy as np

from benchmarks import pagecache
from benchmarks.openpose import loader_speed, over_floor
from benchmarks.part import Row, Setup
from benchmarks.workload import make_workload, read_training, shards
from precomp import geometry
from precomp.arrays import Array
from precomp.reports.bench.timing import median, timed
from precomp.sources.record import Record
from precomp.text.formatting import size_text

RECIPES = ("hrnet", "rtmpose")
SIZE = 192, 256


def prepare(setup: Setup) -> None:
    for recipe in RECIPES:
        shards(setup, recipe, "packed")


def run(setup: Setup) -> Iterator[Row]:
    workload = make_workload(setup.src, 100, setup.scratch, "hrnet")
    records = read_training(workload.annotations, workload.root, "hrnet").splits["train"].records
    for recipe in RECIPES:
        stream, out = online(records, recipe), shards(setup, recipe, "packed")
        with geometry.one_thread():
            turns = [timed(stream, setup.scale / 2, 20) for _ in range(3)]
            speed = loader_speed(out, 3 * setup.scale)
            turns += [timed(stream, setup.scale / 2, 20) for _ in range(2)]
        pagecache.evict(out)
        what, usual = f"`{recipe}`, packed, {size_text(speed.bytes_read)}", median(turns).cpu
        yield over_floor(what, speed.loader, speed, 2)
        measured = f"{usual * 1e6:,.0f} µs and {speed.loader.cpu * 1e6:,.0f} µs"
        what = f"OpenCV and NumPy every epoch, over `{recipe}`"
        yield Row(what, measured, usual / speed.loader.cpu, at_least=40)


def online(records: list[Record], recipe: str) -> Iterator[int]:
    """Decode, warp and render one person at a time, and yield 1 for each."""
    random = np.random.default_rng(0)
    image = np.empty((3, *SIZE[::-1]), np.uint8)
    people = [(record, n) for record in records for n in range(record.samples)]
    for record, n in cycle(people[n] for n in random.permutation(len(people))):
        assert record.people is not None
        photo = cv2.imdecode(np.fromfile(record.path, np.uint8), cv2.IMREAD_COLOR)
        assert photo is not None
        scale, turn, turns = random.uniform((0.6, -1.4, 0), (1.4, 1.4, 1)).tolist()
        draw = geometry.Draw(scale, angle=turn * (turns < 0.6))
        matrix = geometry.person_view(record.subjects[n].box, 1.25, SIZE, SIZE, draw)[:2]
        image[:] = cv2.warpAffine(photo, matrix, SIZE).transpose(2, 0, 1)[::-1]
        joints = record.people[n]
        points = joints[:, :2] @ matrix[:, :2].T + matrix[:, 2] - 0.5
        (_heatmaps if recipe == "hrnet" else _bins)(points, joints[:, 2] > 0)
        yield 1


_BELL = np.exp(-(np.arange(-6, 7, dtype=np.float32) ** 2) / 8)
_PATCH = np.outer(_BELL, _BELL)


def _heatmaps(points: Array, labelled: Array) -> Array:
    """Paste one precomputed Gaussian for each joint."""
    rows, columns = SIZE[1] // 4, SIZE[0] // 4
    maps = np.zeros((len(points), rows, columns), np.float32)
    for joint in np.flatnonzero(labelled).tolist():
        x, y = (math.floor(each / 4 + 0.5) - 6 for each in points[joint].tolist())
        left, top, right, bottom = max(x, 0), max(y, 0), min(x + 13, columns), min(y + 13, rows)
        if left < right and top < bottom:
            maps[joint, top:bottom, left:right] = _PATCH[top - y : bottom - y, left - x : right - x]
    return maps


def _bins(points: Array, labelled: Array) -> list[Array]:
    centres = np.rint(2 * points).astype(np.float32)
    offsets = [np.arange(2 * SIZE[n], dtype=np.float32) - centres[:, n, None] for n in (0, 1)]
    return [
        np.exp(np.maximum(each**2 / (-2 * sigma**2), -50)) * labelled[:, None]
        for each, sigma in zip(offsets, (4.9, 5.66), strict=True)
    ]
