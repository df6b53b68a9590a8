"""The usual online pipeline uses OpenCV, pycocotools, and NumPy around each joint or limb.

It samples maps at the cells' centres, which is far less work than the recipe's mean over each cell.
"""

import math
from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np

from benchmarks.peers.fresh import View, online
from benchmarks.peers.job import Array, Batch, Entry, Stored
from precomp.geometry import GREY
from precomp.sources.objects.regions import region_mask


def batches(entry: Entry) -> Iterator[Batch]:
    job = Stored(entry.shards)
    size, joints = (job.side, job.side), len(job.partners)

    def render(view: View, image: Array, maps: Array) -> None:
        source = cv2.imread(view.record.path, cv2.IMREAD_COLOR_RGB)
        assert source is not None
        matrix = view.opencv_matrix
        image[:] = cv2.warpAffine(source, matrix, size, borderValue=GREY).transpose(2, 0, 1)
        maps[:] = 0
        draw_heatmaps(view.people, job.recipe["heatmaps"]["sigma"], job.stride, maps[:joints])
        maps[joints] = 1 - maps[:joints].max(axis=0)
        _pafs(job, view.people, maps[joints + 1 : -1])
        maps[-1] = 1
        if (mask := region_mask(view.record.ignored, (source.shape[1], len(source)))) is not None:
            warped = cv2.warpAffine(mask, matrix, size, flags=cv2.INTER_NEAREST).astype(np.float32)
            maps[-1] -= cv2.resize(warped, maps.shape[1:], interpolation=cv2.INTER_AREA)

    return online(entry, job, render)


def _window(a: float, b: float, reach: float, stride: int, cells: int) -> tuple[slice, Array]:
    """Return the cells within `reach` of the span from `a` to `b`, and their centres."""
    first = max(math.ceil((min(a, b) - reach) / stride - 0.5), 0)
    end = max(first, min(math.floor((max(a, b) + reach) / stride + 0.5), cells))
    return slice(first, end), (np.arange(first, end, dtype=np.float32) + 0.5) * stride


def draw_heatmaps(people: Array, sigma: float, stride: int, maps: Array) -> None:
    window = partial(_window, reach=3 * sigma, stride=stride, cells=maps.shape[1])
    for person in people.tolist():
        for joint, (x, y, labelled) in enumerate(person):
            if labelled:
                (columns, xs), (rows, ys) = window(x, x), window(y, y)
                bump = np.exp(-((xs - x) ** 2 + (ys[:, None] - y) ** 2) / (2 * sigma**2))
                maps[joint, rows, columns] = np.maximum(maps[joint, rows, columns], bump)


def _pafs(job: Stored, people: Array, maps: Array) -> None:
    reach = job.recipe["pafs"]["half_width"]
    window = partial(_window, reach=reach, stride=job.stride, cells=maps.shape[1])
    counts = np.zeros((len(job.limbs), *maps.shape[1:]), np.float32)
    for person in people.tolist():
        for limb, (a, b) in enumerate(job.limbs):
            (ax, ay, av), (bx, by, bv) = person[a], person[b]
            if av and bv and (length := math.hypot(bx - ax, by - ay)):
                ux, uy = (bx - ax) / length, (by - ay) / length
                (columns, xs), (rows, ys) = window(ax, bx), window(ay, by)
                on = np.abs((xs - ax) * uy - (ys[:, None] - ay) * ux) <= reach
                maps[2 * limb, rows, columns] += on * ux
                maps[2 * limb + 1, rows, columns] += on * uy
                counts[limb, rows, columns] += on
    maps /= np.maximum(counts, 1).repeat(2, axis=0)
