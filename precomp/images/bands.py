"""Convert an image's values, of any depth and any number of bands, to 8-bit RGB."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from precomp.arrays import Array, Bytes, Doubles
from precomp_schemas.recipe import PixelSettings

Window = tuple[float, float]
"""A window has the values that become 0 and 255."""

_SAMPLED_PIXELS = 2**18
_NO_DATA = 0, -999, -9999, -32767, -32768, -(2**31), 32767, 65535
_POINT_TARGET = 100
"""In a labelled area of up to this many pixels, one pixel alone may be the object."""
_TAIL = 0.001
"""This share of an image's values, at each end, may be dead or hot pixels."""


class UnusableValues(Exception):
    """The settings do not say how to make RGB of an image. The message follows its name."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Levels(NamedTuple):
    """An image has extreme values, and a range from `low` to `high` without its outliers."""

    least: float
    low: float
    high: float
    most: float
    median: float
    object_low: float = math.nan
    object_high: float = math.nan
    """Its labelled objects' values span this range, and are never outliers."""


def ask_for_bands(count: int) -> str:
    example = "1,2,3" if count > 2 else "1"
    return (
        f"has {count} bands, and a network's input has three. Choose three, or one for grey, "
        f"counting from 1, as in --set pixels.bands={example}."
    )


def chosen_bands(values: Array, bands: Sequence[int]) -> Array:
    """Return one or three of the bands of `(H, W, bands)`. By default, alpha is dropped."""
    count = values.shape[2]
    if not bands:
        if count > 4:
            raise UnusableValues("unclear bands", ask_for_bands(count))
        return values[..., : 3 if count > 2 else 1]
    if count == 1 and max(bands) <= 3:  # Grey is the same in red, green and blue.
        return values
    if max(bands) > count:
        raise UnusableValues(
            "missing band", f"has no band {max(bands)}, only {count}. Change pixels.bands."
        )
    return values[..., [band - 1 for band in bands]]


def to_rgb(values: Array, settings: PixelSettings) -> Bytes:
    """Return `(H, W, 3)` RGB for `(H, W, bands)` values. The window leaves uint8 values alone."""
    values, window = chosen_bands(values, settings.bands), _window_for(values, settings)
    if values.dtype == np.uint8:
        pixels = values
    elif window:
        pixels = _windowed(values, window)
    elif values.dtype == np.uint16:
        pixels = (values >> 8).astype(np.uint8)
    else:
        raise UnusableValues(
            "no value window",
            f"has {values.dtype} values, and the dataset has no window for them. Give one to the "
            "build, as in --set pixels.window=0,1.",
        )
    return np.ascontiguousarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))


def _window_for(values: Array, settings: PixelSettings) -> Window | None:
    if values.dtype.kind == "f" and settings.float_window != "auto":
        return settings.float_window
    return None if settings.window == "auto" else settings.window


def _windowed(values: Array, window: Window) -> Bytes:
    """A few rows go at a time, so that a large image is never held as doubles. NaN becomes 0."""
    low, high = window
    pixels = np.empty(values.shape, np.uint8)
    step = max(1, 2**16 // values[0].size)
    for top in range(0, len(values), step):
        rows = np.fmin(np.fmax(values[top : top + step], low, dtype=np.float64), high)
        pixels[top : top + step] = np.rint((rows - low) * (255 / (high - low)))
    return pixels


def clipped_share(values: Array, settings: PixelSettings) -> float:
    """Return the share of an image's measured values that lie outside the window."""
    if values.dtype == np.uint8 or not (window := _window_for(values, settings)):
        return 0.0
    measured, (low, high) = _measured(chosen_bands(values, settings.bands)), window
    return float(((measured < low) | (measured > high)).mean()) if measured.size else 0.0


def levels(values: Array, objects: Iterable[Array] = ()) -> Levels | None:
    """Return the levels of `(H, W, bands)` values, or None if none is a number.

    `objects` has the `(pixels, bands)` values of each labelled object.
    """
    finite = _thinned(values)
    if not finite.size:
        return None
    measured = _measured(values)
    low, median, high = np.quantile(measured if measured.size else finite, (_TAIL, 0.5, 1 - _TAIL))
    least, most = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    least, most = (
        float(extreme if np.isfinite(extreme) else seen)
        for extreme, seen in ((least, finite.min()), (most, finite.max()))
    )
    ends = [end for each in objects for end in _object_range(each)] or [math.nan]
    least, most = max(least, -1e38), min(most, 1e38)
    return Levels(least, float(low), float(high), most, float(median), min(ends), max(ends))


def _object_range(pixels: Array) -> list[float]:
    """Return an object's lowest and highest value, without no-data marks and stuck pixels."""
    some = pixels[:: len(pixels) // _SAMPLED_PIXELS + 1].astype(np.float64)
    some = np.sort(some[~np.isin(some, _NO_DATA) & (abs(some) < 1e30)])
    stuck = 0 if len(pixels) <= _POINT_TARGET else math.ceil(_TAIL * len(some))
    return some[[stuck, -1 - stuck]].tolist() if len(some) > 2 * stuck else []


def fit_window(images: Sequence[Levels]) -> Window:
    """Return the range of these images' values, but for those that lie far from all the rest.

    The core is the range without each image's outliers, and without the most extreme images.
    Whatever lies within half the core's length of it is kept too, so clean data is never clipped.
    So are labelled objects, unless their whole image lies outside the range.
    """
    found = np.array(images)[:, :4]
    odd = math.ceil(len(found) / 20) if len(found) > 2 else 0
    low, high = np.sort(found[:, 1])[odd], np.sort(found[:, 2])[-1 - odd]
    if high > low:
        reach = (high - low) / 2
        found = found[(found >= low - reach) & (found <= high + reach)]
    low, high = float(found.min()), float(found.max())
    for image in [each for each in images if low <= each.median <= high]:
        low, high = float(np.fmin(low, image.object_low)), float(np.fmax(high, image.object_high))
    if high == low:
        return (min(low, 0.0), max(high, 0.0)) if low else (0.0, 1.0)
    # Round numbers are easier to read, and change less often as a dataset grows.
    digits = 2 - math.floor(math.log10(high - low))
    scale = 10.0**digits
    low, high = math.floor(low * scale) / scale, math.ceil(high * scale) / scale
    return round(low, digits), round(high, digits)


def _thinned(values: Array) -> Doubles:
    """Return the finite values of evenly spread pixels."""
    step = math.isqrt(values.shape[0] * values.shape[1] // _SAMPLED_PIXELS) + 1
    some = values[::step, ::step].astype(np.float64)
    kept: Doubles = some[np.isfinite(some)]
    return kept


def _measured(values: Array) -> Doubles:
    """Return `_thinned` values without the usual marks of no data, where they stand apart."""
    some = _thinned(values)
    rest = some[~np.isin(some, _NO_DATA) & (abs(some) < 1e30)]
    if not rest.size or rest.min() == rest.max():
        return some[abs(some) < 1e30]
    reach = (rest.max() - rest.min()) / 2
    kept: Doubles = some[(some >= rest.min() - reach) & (some <= rest.max() + reach)]
    return kept
