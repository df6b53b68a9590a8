"""Gather a task's statistics, from each sample and its views."""

import math
from collections import Counter
from typing import Any

import numpy as np

from precomp.annotations.sample import Sample, Scene
from precomp.arrays import Array, Bytes, Flags, Ints
from precomp.building.rendering.renderer import Renderer
from precomp.images.planes import planar
from precomp.kernels.jit import kernel
from precomp_schemas.statistics import Statistics


class StatisticsCollector:
    """`add` keeps rows for `result`, which sums a whole task's in a few array operations."""

    def __init__(self, renderer: Renderer) -> None:
        self._kinds, self._targets = renderer.targets.kinds, renderer.targets.built_in
        self._counts: Counter[str] = Counter()
        self._moments = np.zeros((2, 3), np.int64)
        self._rows: list[list[dict[str, Array]]] = [[] for _ in self._kinds]
        self._shown: list[Flags] = []
        """For each sample, these say which of its objects some view shows."""

    def add(self, sample: Sample, scene: Scene) -> None:
        """Count a sample with its plain view."""
        self._counts["samples"] += 1
        self._shown.append(self._kinds[0].shown(scene))
        if scene.pixels is not None:
            self._add_pixels(planar(scene.pixels), *_without_padding(scene, sample.size))
        for kind, rows in zip(self._kinds, self._rows, strict=True):
            rows.append(kind.measure(sample, scene))
        for target in self._targets:
            self._counts.update(target.count(scene))

    def add_view(self, scene: Scene) -> None:
        """Count another view of the sample that was added last."""
        if self._shown and not self._shown[-1].all():
            self._shown[-1] |= self._kinds[0].shown(scene)

    def _add_pixels(self, planes: Bytes, rows: range, columns: range) -> None:
        _add_moments(planes, (rows.start, rows.stop), (columns.start, columns.stop), self._moments)
        self._counts["pixels"] += len(rows) * len(columns)

    def result(self) -> Statistics:
        if not self._shown:
            return Statistics()
        sums: dict[str, Any] = {
            **self._counts,
            "pixel_sums": self._moments[0],
            "pixel_squares": self._moments[1],
            "unseen": np.count_nonzero(~np.concatenate(self._shown)),
        }
        for kind, rows in zip(self._kinds, self._rows, strict=True):
            sums |= kind.sums(
                {key: np.concatenate([each[key] for each in rows]) for key in rows[0]}
            )
        values: dict[str, Any] = {
            name: " ".join(map(str, np.trim_zeros(value, "b").tolist()))
            if np.ndim(value)
            else int(value)
            for name, value in sums.items()
        }
        return Statistics(**values)


def _without_padding(scene: Scene, size: tuple[int, int]) -> tuple[range, range]:
    """Return the rows and columns of an upright view that lie within the source image."""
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
