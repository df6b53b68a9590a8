"""From an image's own values, of any depth and any number of bands, to 8-bit RGB."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from precomp.arrays import Array, Bytes, Doubles
from precomp_schemas.recipe import PixelSettings

Window = tuple[float, float]
"""The values that become 0 and 255."""

_SAMPLED_PIXELS = 2**18
_TAIL = 0.001
"""The share of an image's values, at each end, that may be dead or hot pixels."""


class UnusableValues(Exception):
    """The settings do not say how to make RGB of an image. The message follows its name."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Levels(NamedTuple):
    """An image's extreme values, and the range of all but its outliers."""

    least: float
    low: float
    high: float
    most: float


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
    values = chosen_bands(values, settings.bands)
    if values.dtype == np.uint8:
        pixels = values
    elif settings.window != "auto":
        pixels = _windowed(values, settings.window)
    elif values.dtype == np.uint16:
        pixels = (values >> 8).astype(np.uint8)
    else:
        raise UnusableValues(
            "no value window",
            f"has {values.dtype} values, and the dataset has no window for them. Give one to the "
            "build, as in --set pixels.window=0,1.",
        )
    return np.ascontiguousarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))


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
    if values.dtype == np.uint8 or settings.window == "auto":
        return 0.0
    measured, (low, high) = _measured(chosen_bands(values, settings.bands)), settings.window
    return float(((measured < low) | (measured > high)).mean()) if measured.size else 0.0


def levels(values: Array) -> Levels | None:
    """Return the levels of `(H, W, bands)` values, or None if none is a number."""
    finite = _thinned(values)
    if not finite.size:
        return None
    measured = _measured(values)
    low, high = np.quantile(measured if measured.size else finite, (_TAIL, 1 - _TAIL))
    least, most = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    least, most = (
        float(extreme if np.isfinite(extreme) else seen)
        for extreme, seen in ((least, finite.min()), (most, finite.max()))
    )
    return Levels(max(least, -1e38), float(low), float(high), min(most, 1e38))


def fit_window(images: Sequence[Levels]) -> Window:
    """Return the range of these images' values, but for those that lie far from all the rest.

    The core is the range without each image's outliers, and without the most extreme images.
    Whatever lies within half the core's length of it is kept too, so clean data is never clipped.
    """
    found = np.array(images)
    odd = math.ceil(len(found) / 20) if len(found) > 2 else 0
    low, high = np.sort(found[:, 1])[odd], np.sort(found[:, 2])[-1 - odd]
    if high > low:
        reach = (high - low) / 2
        found = found[(found >= low - reach) & (found <= high + reach)]
    low, high = float(found.min()), float(found.max())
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
    rest = some[~np.isin(some, (0, -999, -9999, -32767, -32768, 32767, 65535)) & (abs(some) < 1e30)]
    if not rest.size or rest.min() == rest.max():
        return some[abs(some) < 1e30]
    reach = (rest.max() - rest.min()) / 2
    kept: Doubles = some[(some >= rest.min() - reach) & (some <= rest.max() + reach)]
    return kept
