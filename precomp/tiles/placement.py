"""Where each image of a batch goes: the random draws of training, and evaluation's framing.

A scaled image always has its edges on whole pixels, so a tile equals a crop of a plain resize.
"""

import numpy as np

from precomp.arrays import Array, Doubles, Flags, Ints
from precomp.draws import uniform_rows
from precomp.kernels.jit import kernel
from precomp.tiles.stored import LONGEST_SIDE, refuse
from precomp.tiles.tiling import Size, Tiles, draw_partners, tile_count
from precomp_schemas.recipe import CropSettings

_Out = tuple[Size, Ints, Flags, Ints, Doubles]
"""The size, shapes, flips, rects and maps of `Tiles`."""

_FITS = "long", "short", "none"
_LONG, _SHORT, _NONE = range(3)
_ATTEMPTS = 10
"""A random resized crop falls back to the image's middle after this many that do not fit."""


def draw_tiles(
    crop: CropSettings, size: Size, seed: int, epoch: int, keys: Ints, shapes: Ints, sources: Array
) -> Tiles:
    """Draw the tiles of the samples that `keys` identify within an epoch.

    `shapes` and `sources` are `(B, T, 2)`: the stored and the original size of each sample's image,
    and of those from `draw_partners`. In place of a partner of -1, repeat the sample's own.
    """
    tiles, sources = _blank(size, shapes, sources), np.ascontiguousarray(sources, np.float64)
    if len(keys) != len(shapes) or shapes.shape[1] != tile_count(crop):
        raise ValueError(f"shapes of {shapes.shape} do not match the keys and their partners")
    draws = uniform_rows(keys, 4 + 2 * _ATTEMPTS if crop.area else 16, "tiles", seed, epoch)
    tiles.flips[:] = draws[:, :2] < (crop.flip_horizontal, crop.flip_vertical)
    out = size, tiles.shapes, tiles.flips, tiles.rects, tiles.maps
    ranges = np.array([crop.area or crop.scale, crop.aspect], np.float64)
    if crop.area:
        _draw_resized_crops(draws, ranges, sources, out)
    else:
        mosaics = draw_partners(crop, seed, epoch, keys, 1).max(axis=1, initial=-1) >= 0
        manner = _FITS.index(crop.fit), crop.place == "centre", float(crop.shift)
        _draw_scaled(draws, ranges, mosaics, *manner, sources, out)
    return tiles


def frame_tiles(
    crop: CropSettings,
    size: Size,
    shapes: Ints,
    sources: Array,
    short_side: int | None = None,
    corners: Ints | None = None,
) -> Tiles:
    """Frame one image a sample for evaluation. `shapes` and `sources` are `(B, 1, 2)`.

    An `evaluation_fit` of "long" shows the whole image, with a short side of at most `short_side`.
    "short" gives it exactly that short side. "none" shows the windows at `corners`.
    """
    tiles, sources = _blank(size, shapes, sources), np.ascontiguousarray(sources, np.float64)
    starts = np.full((len(shapes), 2), -1.0) if corners is None else corners.astype(np.float64)
    if starts.shape != (len(shapes), 2):
        raise ValueError(f"corners of {starts.shape} do not match {len(shapes)} samples")
    out = size, tiles.shapes, tiles.flips, tiles.rects, tiles.maps
    fit = _FITS.index(crop.evaluation_fit)
    _frame(fit, crop.place == "centre", short_side or 0, starts, sources, out)
    return tiles


def _blank(size: Size, shapes: Ints, sources: Array) -> Tiles:
    """Check the sizes, and return tiles that show nothing."""
    if shapes.shape != sources.shape or shapes.shape[2:] != (2,):
        raise ValueError(f"sizes must be (B, T, 2), not {shapes.shape} and {sources.shape}")
    good = (shapes > 0) & (shapes <= LONGEST_SIDE) & (sources >= 1) & (sources < 2**31)
    refuse(~(good[..., 0] & good[..., 1]), "sizes", "holds an impossible size")
    count, each = shapes.shape[:2]
    rects, maps = np.zeros((count, each, 4), np.int64), np.zeros((count, each, 2, 2))
    flips = np.zeros((count, 2), bool)
    return Tiles(size, np.ascontiguousarray(shapes, np.int64), rects, maps, flips)


@kernel
def _put(
    out: _Out, n: int, t: int, axis: int, start: float, extent: float, low: float, high: float
) -> None:
    """Along x and then y, scale an image to `extent` at `start`, clip it, and flip the output."""
    size, shapes, flips, rects, maps = out
    first, last = np.rint(max(start, low)), np.rint(min(start + extent, high))
    step = shapes[n, t, axis] / extent
    if flips[n, axis]:
        first, last, start, step = size[axis] - last, size[axis] - first, size[axis] - start, -step
    rects[n, t, axis], rects[n, t, axis + 2] = first, last
    maps[n, t, axis, 0], maps[n, t, axis, 1] = step, -start * step
    if axis and (first >= last or rects[n, t, 0] >= rects[n, t, 2]):
        for side in range(4):
            rects[n, t, side] = 0


@kernel
def _fit(fit: int, size: Size, width: float, height: float) -> float:
    """Return the output's pixels for each of the source's, at a scale of 1."""
    if fit == _LONG:
        return min(size[0] / width, size[1] / height)
    return min(size) / min(width, height) if fit == _SHORT else 1.0


@kernel
def _from_ranges(ranges: Doubles, first: float, second: float) -> tuple[float, float]:
    """Return a scale or an area, which is uniform, and an aspect, whose logarithm is."""
    aspect = ranges[1, 0] * (ranges[1, 1] / ranges[1, 0]) ** second
    return ranges[0, 0] + first * (ranges[0, 1] - ranges[0, 0]), aspect


@kernel
def _draw_scaled(
    draws: Doubles,
    ranges: Doubles,
    mosaics: Flags,
    fit: int,
    centred: bool,
    shift: float,
    sources: Doubles,
    out: _Out,
) -> None:
    for n in range(len(draws)):
        scale, aspect = _from_ranges(ranges, draws[n, 2], draws[n, 3])
        for each in range(8 if mosaics[n] else 2):
            t, axis = divmod(each, 2)
            side, zoom = float(out[0][axis]), scale * np.sqrt(1 / aspect if axis else aspect)
            fitted = sources[n, t, axis] * _fit(fit, out[0], sources[n, t, 0], sources[n, t, 1])
            extent = max(np.rint(fitted * zoom), 1.0)
            middle = side * (0.5 + shift * (2 * draws[n, 4 + axis] - 1))
            start, low, high = np.rint(middle - extent / 2) if centred else 0.0, 0.0, side
            if mosaics[n]:
                # The images meet in the middle half of a canvas of twice the output's side.
                start = np.rint(middle + side * zoom * (draws[n, 6 + axis] - 0.5))
                low = max(np.rint(middle - side * zoom), low)
                high = min(np.rint(middle + side * zoom), high)
                if t >> axis & 1:
                    low = max(low, start)
                else:
                    start, high = start - extent, min(high, start)
            room = extent - (high - low)
            if room > 0 and (fit != _LONG or not (centred or mosaics[n])):
                # Windows that overhang are pushed back in, or the edges would hardly be seen.
                overhang = high - low if fit == _NONE else 0.0
                offset = np.floor(draws[n, 8 + each] * (room + 1 + 2 * overhang)) - overhang
                start = low - min(max(offset, 0.0), room)
            _put(out, n, t, axis, start, extent, low, high)


@kernel
def _draw_resized_crops(draws: Doubles, ranges: Doubles, sources: Doubles, out: _Out) -> None:
    """Each window lies on whole pixels of its source."""
    for n in range(len(draws)):
        width, height, found = sources[n, 0, 0], sources[n, 0, 1], False
        window = (
            min(width, np.rint(height * ranges[1, 1])),
            min(height, np.rint(width / ranges[1, 0])),
        )
        for attempt in range(_ATTEMPTS):
            share, aspect = _from_ranges(
                ranges, draws[n, 4 + 2 * attempt], draws[n, 5 + 2 * attempt]
            )
            area = share * width * height
            sides = np.rint(np.sqrt(area * aspect)), np.rint(np.sqrt(area / aspect))
            if 0 < sides[0] <= width and 0 < sides[1] <= height:
                window, found = sides, True
                break
        for axis in range(2):
            side, whole, part = float(out[0][axis]), sources[n, 0, axis], max(window[axis], 1.0)
            start = np.floor(
                draws[n, 2 + axis] * (whole - part + 1) if found else (whole - part) / 2
            )
            _put(out, n, 0, axis, -start * side / part, whole * side / part, 0.0, side)


@kernel
def _frame(
    fit: int, centred: bool, short_side: int, corners: Doubles, sources: Doubles, out: _Out
) -> None:
    for n in range(len(sources)):
        scale = _fit(fit, out[0], sources[n, 0, 0], sources[n, 0, 1])
        if short_side and fit != _NONE:
            wanted = short_side / min(sources[n, 0, 0], sources[n, 0, 1])
            scale = min(scale, wanted) if fit == _LONG else wanted
        for axis in range(2):
            side, extent = float(out[0][axis]), max(np.rint(sources[n, 0, axis] * scale), 1.0)
            start = np.floor((side - extent) / 2) if centred else 0.0
            if extent > side and corners[n, axis] >= 0:
                start = -corners[n, axis]
            _put(out, n, 0, axis, start, extent, 0.0, side)
