"""Colour augmentation: its draws, and vector code that applies them to planar bytes in cache.

Hue, saturation and value change as they do in HSV, but no pixel is converted to it and back.
"""

from collections.abc import Callable
from functools import reduce

import numpy as np

from precomp.arrays import Bytes, Doubles, Ints
from precomp.draws import uniform_rows
from precomp.kernels import simd
from precomp.kernels.lanes import Lanes, vector_code
from precomp.kernels.vectors import (
    WIDE,
    add_clipped,
    multiply_rounded,
    narrow,
    repeat,
    subtract_clipped,
    widen,
    widest,
)
from precomp.tiles.jit import kernel
from precomp.tiles.tiling import Colour, Size

_Change = Callable[..., list[Lanes]]

HOLE = 6
"""The column of `fixed_point`'s rows at which the erased rectangle starts."""
_ONE = 4096
"""A gain of 1 in fixed point."""


def draw_colours(colour: Colour, size: Size, seed: int, epoch: int, keys: Ints) -> Doubles:
    """Return `(B, 9)`: the turn of hue, the four gains, and the hole's left, top, right, bottom."""
    draws = uniform_rows(keys, 10, "colour", seed, epoch)
    reach = colour.hue, colour.saturation, colour.value, colour.brightness, colour.contrast
    changes = (2 * draws[:, :5] - 1) * reach + (0, 1, 1, 1, 1)
    sides = np.rint((0.2 + 0.2 * draws[:, 5:7]) * size)
    start = np.floor(draws[:, 7:9] * (size - sides + 1))
    return np.hstack([changes, np.hstack([start, start + sides]) * (draws[:, 9:] < colour.erase)])


def fixed_point(colours: Doubles | None, count: int, size: Size) -> Ints:
    """Return the rows of `draw_colours` as the integers that kernels take. None changes nothing."""
    if colours is None:
        return np.tile([0, 0, _ONE, _ONE, _ONE, 0, 0, 0, 0, 0], (count, 1))
    if colours.shape != (count, 9) or not (abs(colours[:, 1:5] - 1) <= 1).all():
        raise ValueError(f"colours must be {(count, 9)}, with gains from 0 to 2")
    hue, saturation, value, brightness, contrast = colours[:, :5].T
    thirds = np.rint(3 * hue)  # A third of a turn only swaps channels.
    gains = np.array([6 * hue - 2 * thirds, saturation, value, brightness * contrast]) * _ONE
    hole = np.clip(colours[:, 5:], 0, size * 2)
    rows = np.column_stack([thirds % 3, *gains, 8 * 128 * (1 - contrast), hole])
    return np.rint(rows).astype(np.int64)


def recolour(images: Bytes, colours: Doubles, fill: tuple[int, int, int]) -> None:
    """Change `(B, 3, H, W)` in place. Tiles are recoloured by `place_pixels` instead."""
    count, channels, height, width = images.shape
    if channels != 3 or images.dtype != np.uint8 or not images.flags.carray:
        raise ValueError("images must be contiguous bytes of (B, 3, H, W)")
    rows = fixed_point(colours, count, (width, height))
    _recolour(images.reshape(count, 3, -1), rows, np.zeros((3, WIDE), np.uint8))
    for image, (left, top, right, bottom) in zip(images, rows[:, HOLE:].tolist(), strict=True):
        image[:, top:bottom, left:right] = np.reshape(fill, (3, 1, 1))


@kernel
def _recolour(images: Bytes, colours: Ints, rest: Bytes) -> None:
    length = images.shape[2]
    whole = length - length % WIDE
    for n in range(len(images)):
        recolour_run(simd.address(images[n]), length, whole, simd.address(colours[n]))
        for channel, at in np.ndindex(3, length - whole):
            rest[channel, at] = images[n, channel, whole + at]
        recolour_run(simd.address(rest), WIDE, WIDE, simd.address(colours[n]))
        for channel, at in np.ndindex(3, length - whole):
            images[n, channel, whole + at] = rest[channel, at]


@vector_code
def recolour_run(red: Lanes, plane: Lanes, count: Lanes, colour: Lanes) -> None:
    """Change `count` pixels, rounded up to whole vectors, by the row at the address `colour`."""
    thirds, hue, saturation, value, gain, offset = (
        (colour + 8 * n).load(np.int64, 1) for n in range(HOLE)
    )
    zero, size = count * 0, widest()

    def change(
        needed: Lanes, reads: list[Lanes], writes: list[Lanes], how: _Change, *by: Lanes
    ) -> None:
        gains = [repeat(each, np.int16, size) for each in by]
        for x in zero.until(needed.choose("!=", 0, count, 0), size):
            pixels = [(red + plane * n + x).load(np.uint8, size) for n in reads]
            for n, result in zip(writes, how(pixels, *gains), strict=True):
                (red + plane * n + x).store(result)

    # Swapping green and blue turns the other way.
    order = [zero, hue.choose("<", 0, 2, 1), hue.choose("<", 0, 1, 2)]
    turned = [(n - thirds).choose("<", 0, n - thirds + 3, n - thirds) for n in order]
    change(thirds | hue, turned, order, _turn_hue, hue.maximum(zero - hue))
    rgb, scaled = [zero + n for n in range(3)], saturation - _ONE | value - _ONE
    for clips in (saturation.maximum(value).maximum(_ONE) - _ONE).branches():
        change(scaled, rgb, rgb, _raise_hsv if clips else _lower_hsv, saturation, value)
    change(gain - _ONE | offset, rgb, rgb, _scale, gain, offset + 4)


def _times(values: Lanes, gains: list[Lanes]) -> list[Lanes]:
    """Return widened bytes times a gain for each half."""
    return [multiply_rounded(a << 3, b) for a, b in zip(widen(values), gains, strict=True)]


def _turn_hue(pixels: list[Lanes], sixths: Lanes) -> list[Lanes]:
    """Turn the hue forwards by up to a sixth."""
    lesser, greater = pixels[0].minimum(pixels[1]), pixels[0].maximum(pixels[1])
    low, high = lesser.minimum(pixels[2]), greater.maximum(pixels[2])
    middle = lesser.maximum(greater.minimum(pixels[2]))
    turn, results = narrow(*_times(high - low, [sixths] * 2)), []
    for n, own in enumerate(pixels):
        # The middle channel moves first, and the lowest or highest takes what is left of the turn.
        risen = add_clipped(own, subtract_clipped(turn, subtract_clipped(middle, own)))
        fallen = subtract_clipped(own, subtract_clipped(turn, subtract_clipped(own, middle)))
        results.append(pixels[n - 1].choose(">=", pixels[n - 2], risen, fallen).clip(low, high))
    return results


def _lower_hsv(pixels: list[Lanes], saturation: Lanes, value: Lanes) -> list[Lanes]:
    """Scale saturation and value by gains of at most 1."""
    high = reduce(Lanes.maximum, pixels)
    top, both = narrow(*_times(high, [value] * 2)), multiply_rounded(saturation << 2, value << 1)
    return [subtract_clipped(top, narrow(*_times(high - own, [both] * 2))) for own in pixels]


def _raise_hsv(pixels: list[Lanes], saturation: Lanes, value: Lanes) -> list[Lanes]:
    """Scale saturation and value, each until it is full."""
    low, high = reduce(Lanes.minimum, pixels), reduce(Lanes.maximum, pixels)
    tops, factors = [], []
    for top, chroma in zip(widen(high), widen(high - low), strict=True):
        tops.append(multiply_rounded(top << 3, value).minimum(255))
        wanted = multiply_rounded(chroma << 3, saturation).minimum(top)
        factors.append(_ratio(wanted * tops[-1], chroma * top))
    return [subtract_clipped(narrow(*tops), narrow(*_times(high - own, factors))) for own in pixels]


def _scale(pixels: list[Lanes], gain: Lanes, eighths: Lanes) -> list[Lanes]:
    """Multiply by a gain, and add an offset in eighths."""
    return [
        narrow(*(multiply_rounded(half << 6, gain) + eighths >> 3 for half in widen(own)))
        for own in pixels
    ]


def _ratio(above: Lanes, below: Lanes) -> Lanes:
    """Divide unsigned 16-bit lanes, to int16 with `_ONE` for 1."""
    a, b = above.view(np.uint32), below.view(np.uint16).maximum(1).view(np.uint32)
    halves = []
    for pair in ((a & 0xFFFF, b & 0xFFFF), (a >> 16, b >> 16)):
        x, y = (each.astype(np.float32) for each in pair)
        quotient = Lanes(x.builder, x.builder.fdiv(x.value, y.value), x.dtype)
        # Next to 2048, a float's lowest bits count 4096ths.
        halves.append((quotient + 2048.0).view(np.uint32))
    return (halves[0] & 0xFFFF | halves[1] << 16).view(np.int16)
