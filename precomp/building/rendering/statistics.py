"""A shard's statistics are summed from measures of its records, which its receipt keeps.

So an update gets exact statistics for a shard without rendering the records that it only copies.
"""

import hashlib
import math
import zlib
from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import msgspec
import numpy as np

from precomp.annotations.sample import Sample, Scene
from precomp.arrays import Bytes, Flags, Ints
from precomp.building.rendering.renderer import Renderer
from precomp.building.rendering.sample import KnownPhoto, known_photo
from precomp.images.planes import planar
from precomp.kernels.jit import kernel
from precomp_schemas.statistics import Statistics

_Rows = dict[str, tuple[str, tuple[int, ...], bytes]]
"""These are the arrays of a kind's `measure`, each as its type, shape and bytes."""


class Measures(msgspec.Struct, frozen=True, array_like=True):
    """These are one record's share of a shard's counts and statistics, and what its pixels show."""

    fixes: dict[str, int]
    counts: dict[str, int]
    rows: list[list[_Rows]]
    """Each sample has rows for each annotation kind."""
    moments: list[int]
    """This has the number of pixels, then three channels' sums, and then their sums of squares."""
    photo: KnownPhoto | None
    matrices: list[bytes]
    """Each view has a digest of its samples' matrices."""

    def encode(self) -> msgspec.Raw:
        return msgspec.Raw(msgspec.json.encode(zlib.compress(msgspec.msgpack.encode(self), 1)))

    @classmethod
    def decode(cls, raw: msgspec.Raw) -> Self:
        """Undo `encode`, or raise ValueError."""
        try:
            data = zlib.decompress(msgspec.json.decode(raw, type=bytes))
        except zlib.error as error:
            raise ValueError(error) from error
        return msgspec.msgpack.decode(data, type=cls)


class Measurer:
    """This measures one record. Without its photo, the pixels' measures come from `earlier`."""

    def __init__(self, renderer: Renderer, earlier: Measures | None) -> None:
        self.fixes: Counter[str] = Counter()
        self._kinds, self._targets = renderer.targets.kinds, renderer.targets.built_in
        self._earlier = earlier
        self._counts: Counter[str] = Counter()
        self._rows: list[list[_Rows]] = []
        self._moments = np.array(earlier.moments if earlier else [0] * 7, np.int64)
        self._photo = earlier.photo if earlier else None
        self._matrices: dict[int, bytes] = {}
        self._shown: list[Flags] = []
        """For each sample, these say which of its objects some view shows."""

    def add(self, sample: Sample, view: int, scene: Scene) -> None:
        """Count a view of a sample. View 0, the plain one, comes first."""
        matrices = self._matrices.get(view, b"") + scene.to_source.tobytes()
        self._matrices[view] = hashlib.blake2b(matrices, digest_size=8).digest()
        if view == 0:
            self._add_plain_view(sample, scene)
        elif self._shown and not self._shown[-1].all():
            self._shown[-1] |= self._kinds[0].shown(scene)

    def _add_plain_view(self, sample: Sample, scene: Scene) -> None:
        self._counts["samples"] += 1
        self._shown.append(self._kinds[0].shown(scene))
        if sample.photo and scene.pixels is not None:
            self._photo = known_photo(sample)
            rows, columns = _without_padding(scene, sample.size)
            spans = (rows.start, rows.stop), (columns.start, columns.stop)
            _add_moments(planar(scene.pixels), *spans, self._moments[1:].reshape(2, 3))
            self._moments[0] += len(rows) * len(columns)
        measured = (kind.measure(sample, scene) for kind in self._kinds)
        self._rows.append(
            [{key: (a.dtype.str, a.shape, a.tobytes()) for key, a in x.items()} for x in measured]
        )
        for target in self._targets:
            self._counts.update(target.count(scene))

    def has_earlier_matrices(self) -> bool:
        """Say whether every view lies where it did, so that the earlier pixels are still right."""
        earlier = self._earlier.matrices if self._earlier else []
        return list(self._matrices.values()) == earlier[: len(self._matrices)]

    def result(self) -> Measures:
        counts = {name: int(count) for name, count in self._counts.items()}
        counts["unseen"] = sum(len(each) - int(np.count_nonzero(each)) for each in self._shown)
        fixes = {name: int(count) for name, count in self.fixes.items()}
        matrices = list(self._matrices.values())
        return Measures(fixes, counts, self._rows, self._moments.tolist(), self._photo, matrices)


def sum_measures(
    renderer: Renderer, measures: Sequence[Measures]
) -> tuple[dict[str, int], Statistics]:
    """Return a shard's counts of what was fixed, and its statistics."""
    fixes, counts = Counter[str](), Counter[str]()
    for each in measures:
        fixes.update(each.fixes)
        counts.update(each.counts)
    moments = np.sum([each.moments for each in measures], axis=0)
    sums: dict[str, Any] = {
        **counts,
        "pixels": moments[0],
        "pixel_sums": moments[1:4],
        "pixel_squares": moments[4:],
    }
    for n, kind in enumerate(renderer.targets.kinds):
        rows = [sample[n] for each in measures for sample in each.rows]
        sums |= kind.sums({key: _joined([each[key] for each in rows]) for key in rows[0]})
    values: dict[str, Any] = {
        name: " ".join(map(str, np.trim_zeros(value, "b").tolist()))
        if np.ndim(value)
        else int(value)
        for name, value in sums.items()
    }
    return dict(sorted(fixes.items())), Statistics(**values)


def _joined(arrays: list[tuple[str, tuple[int, ...], bytes]]) -> Any:
    return np.concatenate([np.ndarray(shape, dtype, data) for dtype, shape, data in arrays])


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
