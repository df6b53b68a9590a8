"""Kernels that crop and flip pixels straight into a batch.

`out` is `(B, C, H, W)`, and `crops` is as in `Picks`. Sizes and crops are multiples of 4. All is
written past the caches. Packed pixels are first put together in the first-level cache, four rows at
a time, in equal steps of which the last may overlap the one before.
"""

import numpy as np

from precomp import simd
from precomp.arrays import Array, Bytes, Ints
from precomp.jit import kernel
from precomp.simd import LINE, RUN, WIDE

_AHEAD = 6144
"""Bytes between a prefetch and its use."""
_BANDS_AHEAD = 4


@kernel
def crop_planes(
    images: Ints, canvas: tuple[int, int], crops: Ints, origins: Ints, upend: bool, out: Bytes
) -> None:
    """A flip takes plane `c` from `origins[c]`, and reverses rows if `upend`, or else columns."""
    planes, height, width = out.shape[1:]
    starts = np.empty(len(out) * planes, np.int64)
    pitches = np.full(len(starts), canvas[0])
    for n in range(len(starts)):
        sample, plane = divmod(n, planes)
        left, top, flipped = crops[sample, 0], crops[sample, 1], crops[sample, 2]
        if flipped and upend:
            top, pitches[n] = top + height - 1, -canvas[0]
        plane = origins[plane] if flipped else plane
        starts[n] = images[sample] + (plane * canvas[1] + top) * canvas[0] + left

    to = simd.address(out)
    ahead_plane, ahead_y = divmod(_AHEAD // width, height)
    for n in range(len(starts)):
        mirrored = crops[n // planes, 2] != 0 and not upend
        for y in range(height):
            row, later = starts[n] + y * pitches[n], min(ahead_plane, len(starts) - 1)
            ahead = starts[later] + ahead_y * pitches[later]
            ahead_plane, ahead_y = (
                (ahead_plane, ahead_y + 1) if ahead_y + 1 < height else (later + 1, 0)
            )
            for x in range(0, width + LINE - 1, LINE):
                simd.prefetch(ahead + x)
            _send_row(to, row, width, mirrored)
            to += width
    simd.fence()


@kernel
def _send_row(to: int, row: int, width: int, mirrored: bool) -> None:
    in_runs = (to | width) & (RUN - 1) == 0
    if in_runs and mirrored:
        for x in range(0, width, RUN):
            simd.send_run_mirrored(to + x, row + width - RUN - x, 0)
    elif in_runs:
        for x in range(0, width, RUN):
            simd.send_run(to + x, row + x, 0)
    elif mirrored:
        for x in range(0, width, 4):
            simd.send_four_mirrored(to + x, row + width - 4 - x, 0)
    else:
        for x in range(0, width, 4):
            simd.send_four(to + x, row + x, 0)


@kernel
def crop_packed(
    bases: Ints, steps: Ints, indices: Ints, canvas: tuple[int, int], crops: Ints, out: Bytes
) -> None:
    height, width = out.shape[2:]
    run = WIDE if width >= WIDE else 4
    room = width + -width % LINE  # A load from a store that crossed two lines has to wait for it.
    memory = np.empty(12 * room + LINE, np.uint8)
    columns, pitch = canvas[0] >> 2, canvas[0] >> 1
    blocks = columns * (canvas[1] >> 2)
    for n in range(len(out)):
        left, top, mirrored = crops[n, 0], crops[n, 1], crops[n, 2]
        for y in range(0, height, 4):
            band = ((simd.address(memory) + LINE - 1) & -LINE) + (room - width) * mirrored
            first = ((top + y) >> 2) * columns + (left >> 2)
            base, step = bases[n] + first, steps[n] + first
            index = indices[n] + (top + y) * pitch + (left >> 1)
            for start in range(0, width, run):
                for row in range(4):
                    simd.prefetch(index + (4 * _BANDS_AHEAD + row) * pitch + (start >> 1))
                for colour in range(3):
                    ahead = colour * blocks + _BANDS_AHEAD * columns + (start >> 2)
                    simd.prefetch(base + ahead)
                    simd.prefetch(step + ahead)
                x = min(start, width - run)
                to = band + (width - run - x if mirrored else x)
                tile = to, room, base + (x >> 2), step + (x >> 2), blocks, index + (x >> 1), pitch
                if run == WIDE and mirrored:
                    simd.unpack_wide_mirrored(*tile)
                elif run == WIDE:
                    simd.unpack_wide(*tile)
                elif mirrored:
                    simd.unpack_narrow_mirrored(*tile)
                else:
                    simd.unpack_narrow(*tile)
            for colour in range(3):
                to = simd.address(out) + ((3 * n + colour) * height + y) * width
                for row in range(4):
                    _send_row(to + row * width, band + (4 * colour + row) * room, width, False)
    simd.fence()


@kernel
def crop_decoded(words: Array, crop: Ints, out: Bytes) -> None:
    """One `(height, width)` canvas of RGBX words to `(3, H, W)`."""
    height, width = out.shape[1:]
    left, top, mirrored = crop[0], crop[1], crop[2]
    to = simd.address(out)
    run = RUN if (to | width) % RUN == 0 else 4
    for shift in (0, 8, 16):
        for y in range(height):
            row = simd.address(words) + 4 * ((top + y) * words.shape[1] + left)
            for x in range(0, width, run):
                source = row + 4 * (width - run - x if mirrored else x)
                if run == RUN and mirrored:
                    simd.pick_run_mirrored(to + x, source, shift)
                elif run == RUN:
                    simd.pick_run(to + x, source, shift)
                elif mirrored:
                    simd.pick_four_mirrored(to + x, source, shift)
                else:
                    simd.pick_four(to + x, source, shift)
            to += width
    simd.fence()


@kernel
def interleave(planes: Bytes, out: Bytes) -> None:
    """`(B, C, pixels)` to `(B, pixels * C)`. The usual counts have loops that are vectorised."""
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
