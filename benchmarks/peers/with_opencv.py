"""These lean pipelines, in OpenCV and NumPy, stand for the loaders that users write themselves.

Each runs in one process and one thread, and leaves pixels and class ids as bytes.
"""

import json
import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from benchmarks.peers.fresh_usual import draw_heatmaps
from benchmarks.peers.job import Array, Batch, endless_batches
from benchmarks.scenes import CAMERAS, CLASSES
from precomp.recipes import load_recipe

Sample = Callable[[], tuple[Array, ...]]


def batches(entry: tuple[str, Path]) -> Iterator[Batch]:
    cv2.setNumThreads(0)
    samples = _samples(*entry)
    for numbers in endless_batches(len(samples), 2):
        parts = zip(*(samples[n]() for n in numbers), strict=True)
        yield torch.tensor(numbers), *(torch.from_numpy(np.stack(each)) for each in parts)


def _samples(name: str, folder: Path) -> list[Sample]:
    if name == "cam2bev":
        classes = np.zeros(2**24, np.uint8)
        for _, value, colours in CLASSES:
            classes[np.dot(colours, (1, 2**8, 2**16))] = value
        files = sorted((folder / "data/train/bev").iterdir())
        return [partial(_cam2bev, file, classes) for file in files]
    if name == "cityscapes":
        files, masks = sorted((folder / "train/images").iterdir()), folder / "train/masks"
        return [partial(_crop, file, masks, (1024, 512), (1, 4)) for file in files]
    if name == "segmentation":
        files = [
            file for file, _ in _annotated(folder / "coco.json", folder / "detect/images", "id")
        ]
        return [partial(_crop, file, folder / "masks", (512, 512), (1, 1.5)) for file in files]
    if name == "cpm-mobile":
        people = _annotated(folder / "people.json", folder / "pose/images", "keypoints")
        return [partial(_heatmaps, file, rows.reshape(-1, 17, 3)) for file, rows in people]
    yolo = load_recipe("yolov2").yolo
    assert yolo
    objects = _annotated(folder / "coco.json", folder / "detect/images", "bbox")
    return [partial(_grid, file, rows, np.array(yolo.anchors)) for file, rows in objects]


def _annotated(file: Path, images: Path, key: str) -> list[tuple[Path, Array]]:
    document, rows = json.loads(file.read_bytes()), defaultdict[int, list[Any]](list)
    for each in document["annotations"]:
        rows[each["image_id"]].append(each[key])
    return [(images / each["file_name"], np.array(rows[each["id"]])) for each in document["images"]]


def _read(file: Path, flags: int = cv2.IMREAD_COLOR_RGB) -> Array:
    image = cv2.imread(str(file), flags)
    assert image is not None
    return image


def _crop(
    file: Path, masks: Path, size: tuple[int, int], scales: tuple[float, float]
) -> tuple[Array, ...]:
    """Scale, crop and flip, in the order of mmsegmentation's pipeline."""
    photo, ids = _read(file), _read(masks / f"{file.stem}.png", cv2.IMREAD_GRAYSCALE)
    scale = random.uniform(*scales) * max(np.divide(size, ids.shape[::-1]))
    photo = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_LINEAR)
    ids = cv2.resize(ids, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST)
    left, top = (random.randint(0, room) for room in np.subtract(ids.shape[::-1], size))
    window, way = np.s_[top : top + size[1], left : left + size[0]], random.choice((1, -1))
    return photo[window][:, ::way].transpose(2, 0, 1), ids[window][:, ::way]


def _warp(file: Path, side: int, scales: tuple[float, float], angle: float) -> tuple[Array, Array]:
    """Fit a photo into a square, zoom, turn and flip it. Return it with the matrix."""
    photo = _read(file)
    centre = np.divide(photo.shape[1::-1], 2)
    scale = random.uniform(*scales) * side / max(photo.shape)
    matrix: Array = cv2.getRotationMatrix2D(centre.tolist(), random.uniform(-angle, angle), scale)
    matrix[:, 2] += side / 2 - centre
    if random.getrandbits(1):
        matrix[0] = (0, 0, side) - matrix[0]
    return cv2.warpAffine(photo, matrix, (side, side)).transpose(2, 0, 1), matrix


def _heatmaps(file: Path, people: Array) -> tuple[Array, ...]:
    image, matrix = _warp(file, 192, (0.95, 1.2), 15)
    maps = np.zeros((people.shape[1], 96, 96), np.float32)
    points = people[..., :2] @ matrix[:, :2].T + matrix[:, 2]
    draw_heatmaps(np.dstack([points, people[..., 2]]), 6.0, 2, maps)
    return image, maps


def _grid(file: Path, boxes: Array, anchors: Array) -> tuple[Array, ...]:
    image, matrix = _warp(file, 416, (0.8, 1.4), 0)
    centres = ((boxes[:, :2] + boxes[:, 2:] / 2) @ matrix[:, :2].T + matrix[:, 2]) / 32
    inside = ((centres >= 0) & (centres < 13)).all(axis=1)
    centres, sides = centres[inside], np.maximum(boxes[inside, 2:] * matrix[1, 1] / 32, 0.01)
    shared = np.minimum(sides[:, None], anchors).prod(axis=2)
    best = (shared / (sides.prod(axis=1)[:, None] + anchors.prod(axis=1) - shared)).argmax(axis=1)
    grid, (x, y) = np.zeros((len(anchors), 13, 13, 5), np.float32), centres.astype(int).T
    grid[best, y, x] = np.c_[centres % 1, np.log(sides / anchors[best]), np.ones(len(best))]
    return image, grid


def _cam2bev(file: Path, classes: Array) -> tuple[Array, ...]:
    def ids(view: str) -> Array:
        picture = _read(file.parents[1] / view / file.name)
        margin = (len(picture) - picture.shape[1] // 2) // 2
        picture = cv2.resize(picture[margin:-margin], (512, 256), interpolation=cv2.INTER_NEAREST)
        words = cv2.cvtColor(picture, cv2.COLOR_RGB2RGBA).view(np.uint32)[..., 0]
        return classes.take(words & 0xFFFFFF)

    return tuple(map(ids, (*CAMERAS, "bev")))
