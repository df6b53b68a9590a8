"""These kernels crop and flip pixels straight into a batch.

`out` is `(B, C, H, W)`, and `crops` is as in `Picks`. Sizes and crops are multiples of 4. All goes
from registers past the caches, in order: any ordinary store in between would wait for those writes.
The vector code is explicit, because LLVM's own leaves up to a third of a row to a scalar loop.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from precomp.arrays import Array, Bytes, Ints
from precomp.kernels import simd
from precomp.kernels.jit import kernel
from precomp.kernels.lanes import Lanes, vector_code
from precomp.kernels.simd import LINE

_AHEAD = 6144
"""Raw pixels are prefetched this many bytes before their use."""
_RUN = 16
"""The CPU joins stores of this many pixels into whole lines."""

_Read = Callable[[Lanes, int], Lanes]
"""`read(x, count)` gives pixels of a cropped row."""


def _send_row(to: Lanes, width: Lanes, flip: bool, read: _Read, whole_runs: bool = False) -> None:
    """Emit the code that writes one row. It is shorter if `to` and `width` are `whole_runs`."""
    zero, unit = width * 0, LINE if whole_runs else _RUN
    head = ((zero - to) & unit - 1).minimum(width)
    counts = (_RUN, LINE, _RUN) if whole_runs else (4, LINE, _RUN, 4)
    ends = [head, *(head + ((width - head) & -count) for count in counts[1:-1]), width]
    for start, end, count in zip([zero, *ends], ends, counts, strict=False):
        for x in start.until(end, count):
            pixels = read(width - count - x, count).reversed() if flip else read(x, count)
            for first in range(0, count, unit):
                (to + x + first).stream(pixels.take(range(first, min(first + unit, count))))


@vector_code
def _send_raw(to: Lanes, width: Lanes, mirrored: Lanes, row: Lanes) -> None:
    for ragged in ((to | width) & _RUN - 1).branches():
        for flip in mirrored.branches():
            _send_row(to, width, flip, lambda x, count: (row + x).load(np.uint8, count), not ragged)


@vector_code
def _send_decoded(to: Lanes, width: Lanes, mirrored: Lanes, row: Lanes, shift: Lanes) -> None:
    def read(x: Lanes, count: int) -> Lanes:
        return ((row + x * 4).load(np.uint32, count) >> shift.astype(np.uint32)).astype(np.uint8)

    for flip in mirrored.branches():
        _send_row(to, width, flip, read)


@vector_code
def _send_packed(
    to: Lanes, width: Lanes, mirrored: Lanes, base: Lanes, step: Lanes, index: Lanes, pitch: Lanes
) -> None:
    """Write the four rows of one band of blocks."""

    def read(row: Lanes, x: Lanes, count: int) -> Lanes:
        pairs = (row + (x >> 1)).load(np.uint8, count // 2).astype(np.uint16)
        levels = ((pairs | pairs << 4) & 0x0F0F).view(np.uint32)
        bases = (base + (x >> 2)).load(np.uint8, count // 4).take(n // 4 for n in range(count))
        steps = (step + (x >> 2)).load(np.int8, count // 4).astype(np.uint32)
        # Every pixel is within 0..255, so no byte carries into the next.
        return (bases.view(np.uint32) + levels * steps).view(np.uint8)

    for ragged in ((to | width) & _RUN - 1).branches():
        for flip in mirrored.branches():
            for y in width.constant([0]).until(width.constant([4]), 1):
                _send_row(to + y * width, width, flip, partial(read, index + y * pitch), not ragged)


@kernel
def crop_planes(
    images: Ints, canvas: tuple[int, int], crops: Ints, origins: Ints, flip_rows: bool, out: Bytes
) -> None:
    """Crop uint8 planes. A flip takes plane `c` from `origins[c]`, and reverses columns or rows."""
    planes, height, width = out.shape[1:]
    starts = np.empty(len(out) * planes, np.int64)
    pitches = np.full(len(starts), canvas[0])
    for n in range(len(starts)):
        sample, plane = divmod(n, planes)
        left, top, flipped = crops[sample, 0], crops[sample, 1], crops[sample, 2]
        if flipped and flip_rows:
            top, pitches[n] = top + height - 1, -canvas[0]
        plane = origins[plane] if flipped else plane
        starts[n] = images[sample] + (plane * canvas[1] + top) * canvas[0] + left

    to = simd.address(out)
    ahead_plane, ahead_y = divmod(_AHEAD // width, height)
    for n in range(len(starts)):
        mirrored = 0 if flip_rows else crops[n // planes, 2]
        for y in range(height):
            row, later = starts[n] + y * pitches[n], min(ahead_plane, len(starts) - 1)
            ahead = starts[later] + ahead_y * pitches[later]
            ahead_plane, ahead_y = (
                (ahead_plane, ahead_y + 1) if ahead_y + 1 < height else (later + 1, 0)
            )
            for x in range(0, width + LINE - 1, LINE):
                simd.prefetch(ahead + x)
            _send_raw(to, width, mirrored, row)
            to += width
    simd.fence()


@kernel
def crop_packed(
    bases: Ints, steps: Ints, indices: Ints, canvas: tuple[int, int], crops: Ints, out: Bytes
) -> None:
    """Unpack and crop pixels. Each four rows prefetch a share of the next colour and sample."""
    height, width = out.shape[2:]
    columns, pitch = canvas[0] >> 2, canvas[0] >> 1
    blocks, share = columns * (canvas[1] >> 2), 4 * pitch // 3 + 1
    to = simd.address(out)
    for n in range(len(out)):
        left, top, mirrored = crops[n, 0], crops[n, 1], crops[n, 2]
        after = min(n + 1, len(out) - 1)
        index = indices[n] + top * pitch + (left >> 1)
        index_ahead = indices[after] + crops[after, 1] * pitch
        for colour in range(3):
            later = n if colour < 2 else after
            ahead = (colour + 1) % 3 * blocks + (crops[later, 1] >> 2) * columns
            base_ahead, step_ahead = bases[later] + ahead, steps[later] + ahead
            first = colour * blocks + (top >> 2) * columns + (left >> 2)
            base, step = bases[n] + first, steps[n] + first
            for y in range(0, height, 4):
                band = (y >> 2) * columns
                for at in range(0, share, LINE):
                    simd.prefetch(index_ahead + at)
                for at in range(band, band + columns, LINE):
                    simd.prefetch(base_ahead + at)
                    simd.prefetch(step_ahead + at)
                _send_packed(
                    to, width, mirrored, base + band, step + band, index + y * pitch, pitch
                )
                to, index_ahead = to + 4 * width, index_ahead + share
    simd.fence()


@kernel
def crop_decoded(words: Array, crop: Ints, out: Bytes) -> None:
    """Crop one `(height, width)` canvas of RGBX words into `(3, H, W)`."""
    height, width = out.shape[1:]
    to = simd.address(out)
    for shift in (0, 8, 16):
        for y in range(height):
            row = simd.address(words) + 4 * ((crop[1] + y) * words.shape[1] + crop[0])
            _send_decoded(to, width, crop[2], row, shift)
            to += width
    simd.fence()


@kernel
def interleave(planes: Bytes, out: Bytes) -> None:
    """Copy `(B, C, pixels)` to `(B, pixels * C)`. The loops for 3 and 4 channels vectorise."""
    count, length = planes.shape[1:]
    for n in range(len(out)):
        source, to = planes[n], out[n]
        if count == 3:
            for at in range(length):
                for channel in range(3):
                    to[np.uint64(3 * at + channel)] = source[channel, at]
        elif count == 4:
            for at in range(length):
                for channel in range(4):
                    to[np.uint64(4 * at + channel)] = source[channel, at]
        else:
            for channel in range(count):
                for at in range(length):
                    to[np.uint64(count * at + channel)] = source[channel, at]
