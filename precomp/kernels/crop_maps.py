"""These kernels crop and flip sparse maps. `crops` is as in `Picks`.

`mirror_signs` holds a float32's sign bit for each channel that a flip negates. Both kernels return
a sample that has a cell out of place, or else -1.
"""

import numba
import numpy as np

from precomp.arrays import Array, Floats, Ints
from precomp.kernels import simd
from precomp.kernels.jit import kernel
from precomp.kernels.lanes import Lanes, vector_code
from precomp.kernels.simd import LINE

_CELLS = 16
"""This many cells are decoded at once."""
_CHANNEL, _PLACE, _BITS = range(3)
_NO_CHANNEL = 2**16


@kernel
def scatter_maps(
    addresses: Ints,
    sizes: Ints,
    crops: Ints,
    stride: int,
    canvas: tuple[int, int],
    fill: Floats,
    mirror_channels: Ints,
    mirror_signs: Array,
    channels_last: bool,
    out: Floats,
) -> int:
    """Fill `(B, C, H/s, W/s)`.

    Cells come by channel, so each map is put together in the first-level cache. With
    `channels_last`, a sample's maps are one group.
    """
    channels = len(fill)
    height, width = out.shape[1:3] if channels_last else out.shape[2:4]
    group = channels if channels_last else 1
    size = height * width * group
    plane = np.empty(size + group, np.uint32)  # Cells outside the crop go past its end.
    cells = _cell_buffer(sizes)
    fill_bits = fill.view(np.uint32)
    for place in range(0, size, group):
        for lane in range(group):
            plane[place + lane] = fill_bits[lane]
    held = fill_bits[0]
    for n in range(len(out)):
        mirrored, after = crops[n, 2], min(n + 1, len(out) - 1)
        count = _decode(addresses[n], sizes[n], crops[n], stride, canvas, width, height, cells)
        share = (sizes[after] // (LINE * channels) + 1) * LINE
        at = np.uint64(0)
        for channel in range(channels):
            for ahead in range(share * channel, share * (channel + 1), LINE):
                simd.prefetch(addresses[after] + ahead)
            to = mirror_channels[channel] if mirrored else channel
            sign, first = mirror_signs[channel] * mirrored, at
            if group > 1:
                while cells[_CHANNEL, at] == channel:
                    plane[np.uint64(cells[_PLACE, at] * group + to)] = cells[_BITS, at] ^ sign
                    at += np.uint64(1)
                continue
            if fill_bits[channel] != held:
                held = fill_bits[channel]
                for place in range(size):
                    plane[np.uint64(place)] = held
            while cells[_CHANNEL, at] == channel:
                plane[cells[_PLACE, at]] = cells[_BITS, at] ^ sign
                at += np.uint64(1)
            start = 4 * (n * channels + to) * size
            simd.stream(simd.address(out) + start, simd.address(plane), 4 * size)
            for each in range(first, at):
                plane[cells[_PLACE, each]] = held
        if np.int64(at) < count:
            return n
        if group > 1:
            simd.stream(simd.address(out) + 4 * n * size, simd.address(plane), 4 * size)
            for cell in range(count):
                to = np.int64(cells[_CHANNEL, cell])
                to = mirror_channels[to] if mirrored else to
                plane[np.uint64(cells[_PLACE, cell] * group + to)] = fill_bits[to]
    simd.fence()
    return -1


@kernel
def list_cells(
    addresses: Ints,
    sizes: Ints,
    crops: Ints,
    stride: int,
    canvas: tuple[int, int],
    fill: Floats,
    mirror_channels: Ints,
    mirror_signs: Array,
    channels_last: bool,
    size: tuple[int, int],
    places: Ints,
    values: Array,
) -> tuple[int, int]:
    """List the places and bits that `scatter_maps` would set, and also return their count."""
    channels, height, width, count = len(fill), size[1] // stride, size[0] // stride, 0
    per_channel, per_cell = (1, channels) if channels_last else (height * width, 1)
    cells = _cell_buffer(sizes)
    for n in range(len(crops)):
        mirrored = crops[n, 2]
        stored = _decode(addresses[n], sizes[n], crops[n], stride, canvas, width, height, cells)
        for at in range(stored):
            channel, place = np.int64(cells[_CHANNEL, at]), np.int64(cells[_PLACE, at])
            if channel >= channels:
                return n, count
            if place < height * width:
                to = mirror_channels[channel] if mirrored else channel
                places[count] = n * channels * height * width + to * per_channel + place * per_cell
                values[count] = cells[_BITS, at] ^ mirror_signs[channel] * mirrored
                count += 1
    return -1, count


@kernel
def _cell_buffer(sizes: Ints) -> Array:
    """Return room for any sample's decoded cells, with a last row for its final stored ones."""
    most = 0
    for size in sizes:  # `sizes.max()` takes a second to compile.
        most = max(most, size)
    return np.empty((4, most // 8 + 2 * _CELLS), np.uint32)


@kernel
def _decode(
    address: int,
    size: int,
    crop: Ints,
    stride: int,
    canvas: tuple[int, int],
    width: int,
    height: int,
    cells: Array,
) -> int:
    """Fill in each cell's channel, place in a cropped map and float32 bits, and return their count.

    A cell outside the crop has the place after the map's last. One outside the canvas has no
    channel, and nor has the one after the last.
    """
    count = size // 8
    whole = count - count % _CELLS
    rest = numba.carray(simd.pointer(address + 8 * whole), 2 * (count - whole), np.uint32)
    for word in range(len(rest)):  # A whole step from there could pass the end of its file.
        cells[3, word] = rest[word]
    left, top, pitch = crop[0] // stride, crop[1] // stride, 4 * cells.shape[1]
    origin, direction = (width - 1 + left, -1) if crop[2] else (-left, 1)
    columns, rows = canvas[0] // stride, canvas[1] // stride
    for at in range(0, count, _CELLS):
        source = address + 8 * at if at < whole else simd.address(cells) + 3 * pitch
        to = simd.address(cells) + 4 * at
        _decode_step(to, pitch, source, columns, rows, origin, direction, top, width, height)
    cells[_CHANNEL, count] = _NO_CHANNEL
    return count


@vector_code
def _decode_step(to: Lanes, pitch: Lanes, source: Lanes, *numbers: Lanes) -> None:
    columns, rows, origin, direction, top, width, height = (n.astype(np.uint32) for n in numbers)
    words = source.load(np.uint32, 2 * _CELLS)
    low, high = (words.take(range(first, 2 * _CELLS, 2)) for first in (0, 1))
    channel, y, x, half = low & 0xFFFF, low >> 16, high & 0xFFFF, high >> 16
    channel = y.choose("<", rows, x.choose("<", columns, channel, _NO_CHANNEL), _NO_CHANNEL)
    y, x, beyond = y - top, x * direction + origin, width * height
    place = y.choose("<", height, x.choose("<", width, y * width + x, beyond), beyond)
    # No float16 that is stored is subnormal, so a shift widens it.
    length = half & 0x7FFF
    bits = (half & 0x8000) << 16 | length.choose("==", 0, 0, (length << 13) + 0x38000000)
    for row, values in ((_CHANNEL, channel), (_PLACE, place), (_BITS, bits)):
        (to + pitch * row).store(values)
