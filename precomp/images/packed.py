"""Packing stores each 4×4 block as a line in colour space: `pixel = base + index * step`.

Each lane of a vector holds one block, so the code below reads as if it packed a single one.
"""

import operator
from collections.abc import Callable, Iterable
from functools import reduce

import numpy as np

from precomp.arrays import Array, Bytes
from precomp.kernels import simd
from precomp.kernels.jit import kernel
from precomp.kernels.lanes import Lanes, vector_code

Colour = list[Lanes]

_BLOCKS = 16
"""This many blocks are packed at once."""
_LAST = 15
_LONGEST_STEP = 17


def pack(planes: Bytes) -> tuple[Bytes, Array, Bytes]:
    """Pack `(3, H, W)` into base and step `(3, H/4, W/4)`, and index `(H, W/2)`."""
    channels, height, width = planes.shape
    if channels != 3 or height % 4 or width % 4:
        raise ValueError(f"cannot pack an array of {planes.shape}")
    if width < 4 * _BLOCKS:
        base, step, index = pack(np.pad(planes, ((0, 0), (0, 0), (0, 4 * _BLOCKS - width))))
        base, step = base[..., : width // 4].copy(), step[..., : width // 4].copy()
        return base, step, index[:, : width // 2].copy()
    base = np.empty((3, height // 4, width // 4), np.uint8)
    step = np.empty(base.shape, np.int8)
    index = np.empty((height, width // 2), np.uint8)
    _pack(np.ascontiguousarray(planes), base, step, index)
    return base, step, index


@kernel
def _pack(planes: Bytes, base: Bytes, step: Array, index: Bytes) -> None:
    rows, columns = base.shape[1:]
    for row in range(rows):
        for start in range(0, columns, _BLOCKS):
            column = min(start, columns - _BLOCKS)  # The last may overlap the one before.
            _pack_blocks(
                simd.address(planes) + 16 * row * columns + 4 * column,
                simd.address(base) + row * columns + column,
                simd.address(step) + row * columns + column,
                simd.address(index) + 8 * row * columns + 2 * column,
                columns,
                rows * columns,
            )


@vector_code
def _pack_blocks(
    planes: Lanes, base: Lanes, step: Lanes, index: Lanes, columns: Lanes, blocks: Lanes
) -> None:
    """The addresses are those of the first block, in an image of `blocks` in rows of `columns`."""
    centred = [_centred(planes + blocks * (16 * channel), columns * 4) for channel in range(3)]
    means, channels = zip(*centred, strict=True)
    pixels = [list(pixel) for pixel in zip(*channels, strict=True)]

    # Stretch the line to whole numbers, so that 15 steps about cover the block.
    line = _main_axis(channels)
    _, _, extent = _project(pixels, line)
    length = ((extent - 1) * (1 / 15.5)).ceil().clip(1, _LONGEST_STEP)
    line = [(part * length).rint() for part in line]

    places, low, extent = _project(pixels, line)
    last = extent.rint().minimum(_LAST)
    start = low + (extent - last) * 0.5
    levels = [(place - start).rint().clip(0, last) for place in places]
    for y in range(4):
        nibbles = _sum(levels[4 * y + x] * 16**x for x in range(4))
        (index + columns * (2 * y)).store(nibbles.astype(np.int32).astype(np.uint16))

    # The base fits those levels best, and keeps them all within 0..255.
    middle = _sum(levels) * (1 / 16)
    for channel, (mean, part) in enumerate(zip(means, line, strict=True)):
        reach, best = last * part, (mean - middle * part).rint()
        best = best.clip((reach * -1).maximum(0), reach.maximum(0) * -1 + 255)
        for member, values in ((base, best), (step, part)):
            (member + blocks * channel).store(values.astype(np.int32).astype(np.int8))


def _sum(values: Iterable[Lanes]) -> Lanes:
    return _in_pairs(operator.add, list(values))


def _in_pairs(join: Callable[[Lanes, Lanes], Lanes], values: list[Lanes]) -> Lanes:
    """Combine values as a tree, whose branches the CPU works on side by side."""
    if not (half := len(values) // 2):
        return values[0]
    return join(_in_pairs(join, values[:half]), _in_pairs(join, values[half:]))


def _dot(first: Iterable[Lanes], second: Iterable[Lanes]) -> Lanes:
    return _sum(a * b for a, b in zip(first, second, strict=True))


def _centred(first: Lanes, width: Lanes) -> tuple[Lanes, list[Lanes]]:
    """Return one channel's mean, and its 16 pixels less that mean."""
    rows = [(first + width * y).load(np.int32, _BLOCKS) for y in range(4)]
    values = [(row >> 8 * x & 255).astype(np.float32) for row in rows for x in range(4)]
    mean = _sum(values) * (1 / 16)
    return mean, [value - mean for value in values]


def _main_axis(channels: tuple[list[Lanes], ...]) -> Colour:
    """Return the direction in which a block's colours vary most, with a largest part of ±1."""
    upper = {(i, j): _dot(channels[i], channels[j]) for j in range(3) for i in range(j + 1)}
    moments = [[upper[min(i, j), max(i, j)] for j in range(3)] for i in range(3)]
    # Power iteration, from the channel that varies most.
    rr, gg, bb = (moments[n][n] for n in range(3))
    line = [
        rr.choose(">", gg.maximum(bb), red, gg.choose(">=", bb, green, blue))
        for red, green, blue in moments
    ]
    for _ in range(2):
        line = [_dot(row, line) for row in moments]
    scale = reduce(Lanes.maximum, map(abs, line)).maximum(1e-12).reciprocal()
    return [part * scale for part in line]


def _project(pixels: list[Colour], line: Colour) -> tuple[list[Lanes], Lanes, Lanes]:
    """Return each pixel's place along the line, in its lengths, and their least and their range."""
    scale = _dot(line, line).maximum(0.5).reciprocal()
    dual = [part * scale for part in line]
    places = [_dot(pixel, dual) for pixel in pixels]
    low, high = _in_pairs(Lanes.minimum, places), _in_pairs(Lanes.maximum, places)
    return places, low, high - low
