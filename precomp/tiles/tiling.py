"""The tiles of a batch: which window of each stored image fills which part of the output."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from precomp.arrays import Bytes, Doubles, Flags, Ints
from precomp.draws import uniform_rows
from precomp_schemas.recipe import CropSettings

Size = tuple[int, int]

MOST_TILES = 4
OVERLAP = 0.2
"""By default, the windows of evaluation share at least this much of a side."""


@dataclass(frozen=True)
class Colour:
    """Each is from 0 to 1: the largest turn of hue, or the largest change of a gain from 1."""

    hue: float = 0.0
    saturation: float = 0.0
    value: float = 0.0
    brightness: float = 0.0
    contrast: float = 0.0
    """Contrast is scaled about mid-grey."""
    erase: float = 0.0
    """This share of the samples gets a hole of 20–40% of each side."""


@dataclass(frozen=True)
class Tiles:
    """`T` tiles for each of `B` samples. Those of one sample do not overlap."""

    size: Size
    shapes: Ints
    """`(B, T, 2)`: each stored image's width and height."""
    rects: Ints
    """`(B, T, 4)`: left, top, right and bottom in the output, or zeros if nothing is shown."""
    maps: Doubles
    """`(B, T, 2, 2)`: for x and for y, the step and origin in `stored = origin + step * output`."""
    flips: Flags
    """`(B, 2)`: whether the sample is flipped along x, and along y."""

    @cached_property
    def shown(self) -> Flags:
        """`(B, T)`: the tiles whose members are read."""
        return self.rects[..., 2] > 0

    @cached_property
    def mirrored(self) -> Flags:
        """`(B,)`: whether left and right change places. Two flips are a rotation."""
        return np.not_equal(self.flips[:, 0], self.flips[:, 1])

    @property
    def content(self) -> Ints:
        """`(B, 4)`: the bounds of what is not padding."""
        ends = self.rects[..., 2:].max(axis=1)
        starts = np.where(self.shown[..., None], self.rects[..., :2], ends[:, None]).min(axis=1)
        return np.hstack([starts, ends])

    def to_source(self, stored_to_source: Doubles) -> Doubles:
        """Return `(B, T, 2, 3)` from the output to each source, given the stored images' own."""
        linear, matrices = stored_to_source[..., :2], stored_to_source.copy()
        matrices[..., :2] *= self.maps[..., None, :, 0]
        matrices[..., 2] += (linear * self.maps[..., None, :, 1]).sum(axis=-1)
        return matrices

    def of_sample(self, n: int) -> "Tiles":
        part = slice(n, n + 1)
        return Tiles(
            self.size, self.shapes[part], self.rects[part], self.maps[part], self.flips[part]
        )

    @contextmanager
    def writing(self, out: Bytes, *channels: int) -> Iterator[Bytes]:
        """Yield an array with rows of whole words, and leave it in `(B, *channels, H, W)`."""
        shape = len(self.rects), *channels, *self.size[::-1]
        if out.shape != shape or out.dtype != np.uint8 or not out.flags.carray:
            raise ValueError(f"tiles need contiguous bytes of {shape}")
        width = self.size[0]
        if not (width | out.ctypes.data) % 4:
            yield out
        else:
            yield (wider := np.empty((*shape[:-1], width + -width % 4), np.uint8))
            out[:] = wider[..., :width]


def tile_count(crop: CropSettings) -> int:
    """Return the number of images that a training sample is made from."""
    return MOST_TILES if crop.mosaic and not crop.area else 1


def draw_partners(
    crop: CropSettings, seed: int, epoch: int, keys: Ints, choices: int | Ints
) -> Ints:
    """Return `(B, T - 1)`: a mosaic's other images, each below `choices`, or -1 without mosaic."""
    if tile_count(crop) == 1:
        return np.empty((len(keys), 0), np.int64)
    draws = uniform_rows(keys, MOST_TILES, "partners", seed, epoch)
    partners = (draws[:, 1:] * np.reshape(choices, (-1, 1))).astype(np.int64)
    return np.where(draws[:, :1] < crop.mosaic, partners, -1)


def windows_per_epoch(sources: Ints, size: Size) -> Ints:
    """Return how often an epoch draws from each of `(N, 2)` images, to cover its area once."""
    counts: Ints = np.rint(np.maximum(sources / size, 1).prod(axis=-1)).astype(np.int64)
    return counts


def window_counts(sources: Ints, size: Size, overlap: float) -> Ints:
    """Return `(N, 2)`: the windows across and down that cover each of `(N, 2)` images."""
    steps = np.maximum(np.multiply(size, 1 - overlap).astype(np.int64), 1)
    counts: Ints = 1 - -np.maximum(sources - size, 0) // steps
    return counts


def window_corners(sources: Ints, size: Size, overlap: float, numbers: Ints) -> Ints:
    """Return `(N, 2)`: the left and top of one window of each image, counted in reading order."""
    counts = window_counts(sources, size, overlap)
    places = np.column_stack([numbers, numbers // counts[:, 0]]) % counts
    corners: Ints = places * np.maximum(sources - size, 0) // np.maximum(counts - 1, 1)
    return corners


def covering_windows(source: Size, size: Size, overlap: float = OVERLAP) -> Ints:
    """Return `(N, 2)`: left and top of windows that cover an image and share at least `overlap`."""
    sources = np.array([source], np.int64)
    count = int(window_counts(sources, size, overlap).prod())
    return window_corners(sources.repeat(count, axis=0), size, overlap, np.arange(count))
