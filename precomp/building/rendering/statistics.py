"""Gather a task's statistics, from each sample and its views."""

import math
from typing import Any

import numpy as np

from precomp.arrays import Array, Bytes, Doubles, Flags, Ints
from precomp.building.rendering.pose_statistics import pose_sums
from precomp.building.rendering.renderer import Renderer
from precomp.building.rendering.sample import Sample
from precomp.images.planes import planar
from precomp.kernels.jit import kernel
from precomp.sources.record import Record
from precomp.targets import yolo
from precomp.targets.scene import Scene
from precomp_schemas.manifest import BoxesField
from precomp_schemas.recipe import IGNORE
from precomp_schemas.statistics import Statistics

_SLACK = 0.02
"""Of an image's side. Labels at the border often overshoot it a little."""


class StatisticsCollector:
    """`add` keeps labels for `result`, which measures a whole task's in a few array operations."""

    def __init__(self, renderer: Renderer) -> None:
        self._choice = renderer.choice
        self._samples = self._pixels = self._slots = self._label_pixels = 0
        self._moments = np.zeros((2, 3), np.int64)
        self._ids = np.zeros(IGNORE + 1, np.int64)
        self._record: Record | None = None
        self._per_image: list[int] = []
        self._objects: list[Array] = []
        """On the canvas."""
        self._shares: list[Doubles] = []
        """Their points, in shares of the source image's sides."""
        self._shown: list[Flags] = []
        """For each sample, these say which of its objects some view shows."""
        boxes = (f for f in renderer.layout.fields if isinstance(f, BoxesField))
        self._min_area = next((field.min_area for field in boxes if field.name == "boxes"), 0.0)
        recipe = renderer.choice.recipe
        self._anchors = np.array(recipe.yolo.anchors if recipe.yolo else (), np.float64)
        columns, rows = self._cells = [side // recipe.stride for side in renderer.layout.canvas]
        self._grid = np.zeros((1, len(self._anchors), 6, rows, columns), np.float32)

    def add(self, sample: Sample, scene: Scene) -> None:
        """Count a sample with its plain view."""
        record, recipe = sample.record, self._choice.recipe
        self._samples += 1
        self._shown.append(self._shows(scene))
        if scene.pixels is not None:
            self._add_pixels(planar(scene.pixels), *_without_padding(scene, sample.size))
        if sample.labels is not None:
            _count_ids(sample.labels, self._ids)
            self._label_pixels += sum(each.size for each in (sample.labels, *sample.cameras))
        elif recipe.yolo and record.boxes is not None:
            self._per_image.append(len(scene.boxes))
            self._objects.append(scene.boxes)
            sides = (1, 1) if record.in_shares else sample.labelled_size
            self._shares.append(record.boxes[:, :4].reshape(-1, 2, 2) / sides)
            self._grid[:] = 0
            yolo.fill_grid(scene.boxes[None], self._anchors, recipe.stride, self._grid)
            self._slots += int(np.count_nonzero(self._grid[0, :, 4]))
        elif record.people is not None:
            if record is not self._record:  # One-person samples share theirs.
                self._per_image.append(len(record.people))
            self._record = record
            self._objects.append(scene.keypoints)
            self._shares.append(sample.people[..., :2] / sample.size)

    def add_view(self, scene: Scene) -> None:
        """Count another view of the sample that was added last."""
        if self._shown and not self._shown[-1].all():
            self._shown[-1] |= self._shows(scene)

    def _shows(self, scene: Scene) -> Flags:
        """Return, for each box or person, whether this view shows it."""
        shown: Flags
        if self._choice.recipe.yolo:
            corners = scene.boxes[:, :4].reshape(-1, 2, 2)
            kept = np.diff(corners.clip(0, scene.canvas), axis=1).prod(axis=(1, 2))
            shown = (kept > 0) & (
                kept >= self._min_area * np.diff(corners, axis=1).prod(axis=(1, 2))
            )
        else:
            points, labelled = scene.keypoints[..., :2], scene.keypoints[..., 2] > 0
            inside = ((points >= 0) & (points < scene.canvas)).all(axis=2)
            shown = np.asarray((inside & labelled).any(axis=1))
        return shown

    def _add_pixels(self, planes: Bytes, rows: range, columns: range) -> None:
        _add_moments(planes, (rows.start, rows.stop), (columns.start, columns.stop), self._moments)
        self._pixels += len(rows) * len(columns)

    def result(self) -> Statistics:
        sums: dict[str, Any] = {
            "samples": self._samples,
            "pixels": self._pixels,
            "pixel_sums": self._moments[0],
            "pixel_squares": self._moments[1],
            "per_image": np.bincount(np.array(self._per_image, np.int64)),
            "classes": self._ids[:IGNORE],
            "ignored": self._ids[IGNORE],
            "label_pixels": self._label_pixels,
        }
        if self._objects:
            sums |= self._object_sums(np.concatenate(self._objects).astype(np.float64))
            sums["unseen"] = np.count_nonzero(~np.concatenate(self._shown))
        values: dict[str, Any] = {
            name: " ".join(map(str, np.trim_zeros(value, "b").tolist()))
            if np.ndim(value)
            else int(value)
            for name, value in sums.items()
        }
        return Statistics(**values)

    def _object_sums(self, objects: Doubles) -> dict[str, Any]:
        beyond = abs(np.concatenate(self._shares) - 0.5).max(axis=2) > 0.5 + _SLACK
        if rig := self._choice.rig:
            seen = objects[..., 2:] > 0
            sides = objects[..., :2].max(axis=1, where=seen, initial=-np.inf)
            sides -= objects[..., :2].min(axis=1, where=seen, initial=np.inf)
            sides = sides[seen.sum(axis=(1, 2)) >= 2]
            sums = pose_sums(objects, rig.skeleton) | {"outside": beyond.sum()}
        else:
            sides = objects[:, 2:4] - objects[:, :2]
            classes = np.bincount(objects[:, 4].astype(np.int64))
            centres = (objects[:, :2] + objects[:, 2:4]) / (2 * self._choice.recipe.stride)
            claims = ((centres >= 0) & (centres < self._cells) & (sides > 0)).all(axis=1).sum()
            outside = beyond.any(axis=1).sum()
            sums = {"classes": classes, "outside": outside, "crowded": claims - self._slots}
        longer = sides.max(axis=1)
        return sums | {
            "sizes": np.bincount(np.frexp(np.floor(longer))[1]),
            "small": (longer < self._choice.recipe.stride).sum(),
        }


def _without_padding(scene: Scene, size: tuple[int, int]) -> tuple[range, range]:
    """The rows and columns within the source's outermost centres. A plain view is upright."""
    spans = []
    for axis, (side, row) in enumerate(zip(size, scene.to_source.tolist(), strict=False)):
        scale, shift = row[axis], row[2]
        first, last = ((edge - shift) / scale - 0.5 for edge in (0.5, side - 0.5))
        end = min(math.floor(last + 1e-6) + 1, scene.canvas[axis])
        spans.append(range(max(math.ceil(first - 1e-6), 0), end))
    return spans[1], spans[0]


@kernel
def _add_moments(
    planes: Bytes, rows: tuple[int, int], columns: tuple[int, int], moments: Ints
) -> None:
    for channel in range(3):
        for y in range(rows[0], rows[1]):
            total = squares = np.uint32(0)  # They hold a row of the widest canvas.
            for x in range(columns[0], columns[1]):
                value = np.uint32(planes[channel, y, np.uint64(x)])
                total, squares = np.uint32(total + value), np.uint32(squares + value * value)
            moments[0, channel] += total
            moments[1, channel] += squares


def _count_ids(labels: Bytes, counts: Ints) -> None:
    ids = np.require(labels, requirements=["C", "A", "W"]).reshape(-1)
    _add_ids(ids, ids[: len(ids) // 8 * 8].view(np.uint64), counts)


@kernel
def _add_ids(ids: Bytes, words: Array, counts: Ints) -> None:
    """`words` are the ids eight at a time. In a label map, most equal the one before."""
    start = 0
    for end in range(1, len(words) + 1):
        if end == len(words) or words[end] != words[start]:
            for at in range(8 * start, 8 * start + 8):
                counts[ids[at]] += end - start
            start = end
    for at in range(8 * len(words), len(ids)):
        counts[ids[at]] += 1
