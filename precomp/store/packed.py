"""Packed pixels: each 4×4 block as a line in colour space, `pixel = base + index * step`.

Every loop here runs over all the blocks of one band of the image, and does the same to each, so
that it is vectorised with no change to the order of any sum.
"""

import numpy as np

from precomp.arrays import Array, Bytes, Floats
from precomp.jit import kernel

F = np.float32
_LAST = F(15)
_LONGEST_STEP = F(17)


def pack(planes: Bytes) -> tuple[Bytes, Array, Bytes]:
    """`(3, H, W)` to base `(3, H/4, W/4)`, step of the same shape, and index `(H, W/2)`."""
    channels, height, width = planes.shape
    if channels != 3 or height % 4 or width % 4:
        raise ValueError(f"cannot pack an array of {planes.shape}")
    base = np.empty((3, height // 4, width // 4), np.uint8)
    step = np.empty(base.shape, np.int8)
    index = np.empty((height, width // 4), np.uint16)
    _pack(np.ascontiguousarray(planes).view(np.uint32), base, step, index)
    return base, step, index.view(np.uint8)


@kernel
def _pack(words: Array, base: Bytes, step: Array, index: Array) -> None:
    blocks = words.shape[2]
    lanes = (blocks + 63) // 64 * 64  # No loop has a scalar tail.
    band = np.zeros((3, 4, lanes), np.uint32)
    pixels = np.empty((3, 16, lanes), F)
    mean, line = np.empty((3, lanes), F), np.empty((3, lanes), F)
    places, span = np.empty((16, lanes), F), np.empty((2, lanes), F)
    nibbles, origin = np.empty((4, lanes), np.int32), np.empty((3, lanes), np.int32)
    for row in range(base.shape[1]):
        for channel in range(3):
            for y in range(4):
                for b in range(blocks):
                    band[channel, y, b] = words[channel, 4 * row + y, b]
        _centre(band, pixels, mean)
        _main_axis(pixels, line)
        _project(pixels, line, places, span)
        _whole_steps(span, line)
        _project(pixels, line, places, span)
        _quantise(places, span, line, mean, nibbles, origin)
        for channel in range(3):
            for b in range(blocks):
                base[channel, row, b] = origin[channel, b]
                step[channel, row, b] = np.int32(line[channel, b])
        for y in range(4):
            for b in range(blocks):
                index[4 * row + y, b] = nibbles[y, b]


@kernel
def _centre(band: Array, pixels: Floats, mean: Floats) -> None:
    """Each block's mean colour, and its 16 pixels less that mean."""
    lanes = mean.shape[1]
    for channel in range(3):
        for b in range(lanes):
            pairs = np.uint32(0)
            for y in range(4):
                word = band[channel, y, b]
                pairs = np.uint32(pairs + (word & 0x00FF00FF) + ((word >> 8) & 0x00FF00FF))
            mean[channel, b] = F(np.int32((pairs & 0xFFFF) + (pairs >> 16))) * F(1 / 16)
        for k in range(16):
            y, shift = k // 4, np.uint32(8 * (k % 4))
            for b in range(lanes):
                value = np.int32(np.uint32(band[channel, y, b] >> shift) & 255)
                pixels[channel, k, b] = F(value) - mean[channel, b]


@kernel
def _main_axis(pixels: Floats, line: Floats) -> None:
    """The direction in which a block's colours vary most, with its largest part at 1 or -1."""
    lanes = line.shape[1]
    moments = np.zeros((6, lanes), F)
    for n, (i, j) in enumerate(((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))):
        for y in range(4):
            for b in range(lanes):
                total = moments[n, b]
                for x in range(4):
                    total += pixels[i, 4 * y + x, b] * pixels[j, 4 * y + x, b]
                moments[n, b] = total
    for b in range(lanes):
        rr, gg, bb = moments[0, b], moments[1, b], moments[2, b]
        rg, rb, gb = moments[3, b], moments[4, b], moments[5, b]
        # Power iteration, from the channel that varies most.
        red, green = F(rr > max(gg, bb)), F(gg >= max(rr, bb))
        blue = F(1) - red - green
        for _ in range(3):
            red, green, blue = (
                rr * red + rg * green + rb * blue,
                rg * red + gg * green + gb * blue,
                rb * red + gb * green + bb * blue,
            )
        scale = F(1) / max(abs(red), abs(green), abs(blue), F(1e-12))
        line[0, b], line[1, b], line[2, b] = red * scale, green * scale, blue * scale


@kernel
def _project(pixels: Floats, line: Floats, places: Floats, span: Floats) -> None:
    """Each pixel's place along its block's line, in lengths of it, and the least and greatest."""
    lanes = line.shape[1]
    dual = np.empty((3, lanes), F)
    for b in range(lanes):
        red, green, blue = line[0, b], line[1, b], line[2, b]
        scale = F(1) / max(red * red + green * green + blue * blue, F(0.5))
        dual[0, b], dual[1, b], dual[2, b] = red * scale, green * scale, blue * scale
    for k in range(16):
        for b in range(lanes):
            places[k, b] = (
                pixels[0, k, b] * dual[0, b]
                + pixels[1, k, b] * dual[1, b]
                + pixels[2, k, b] * dual[2, b]
            )
    for b in range(lanes):
        low = high = places[0, b]
        for k in range(1, 16):
            low, high = min(low, places[k, b]), max(high, places[k, b])
        span[0, b], span[1, b] = low, high


@kernel
def _whole_steps(span: Floats, line: Floats) -> None:
    """Stretch the line to whole numbers, so that 15 steps about cover the block."""
    for channel in range(3):
        for b in range(line.shape[1]):
            length = np.ceil((span[1, b] - span[0, b] - F(1)) * F(1 / 15.5))
            line[channel, b] = np.rint(line[channel, b] * min(max(length, F(1)), _LONGEST_STEP))


@kernel
def _quantise(
    places: Floats, span: Floats, line: Floats, mean: Floats, nibbles: Array, origin: Array
) -> None:
    """Choose each pixel's index, then the base that fits them best and keeps all within 0..255."""
    lanes = line.shape[1]
    start, total, last = np.empty(lanes, F), np.zeros(lanes, F), np.empty(lanes, F)
    for b in range(lanes):
        extent = span[1, b] - span[0, b]
        last[b] = min(np.rint(extent), _LAST)
        start[b] = span[0, b] + (extent - last[b]) * F(0.5)
    for y in range(4):
        for b in range(lanes):
            four = F(0)
            for x in range(4):
                level = min(max(np.rint(places[4 * y + x, b] - start[b]), F(0)), last[b])
                total[b] += level
                four += level * F(1 << (4 * x))
            nibbles[y, b] = np.int32(four)
    for channel in range(3):
        for b in range(lanes):
            reach = last[b] * line[channel, b]
            best = np.rint(mean[channel, b] - total[b] * F(1 / 16) * line[channel, b])
            origin[channel, b] = np.int32(min(max(best, -reach, F(0)), F(255) - max(reach, F(0))))
