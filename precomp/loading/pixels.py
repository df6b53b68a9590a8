"""Kernels that crop and flip pixels straight into a batch.

`out` is `(B, C, H, W)`, and `crops` is as in `Picks`. Sizes and crops are multiples of 4. Four rows
at a time are put together in the first-level cache, and streamed out. A row is written in equal
steps, of which the last may overlap the one before.
"""

import numpy as np

from precomp import simd
from precomp.arrays import Array, Bytes, Ints
from precomp.jit import kernel
from precomp.simd import WIDE

_AHEAD = 6144
"""Bytes between a prefetch and its use."""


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

    run = WIDE if width >= WIDE else 4
    band = np.empty((4, width), np.uint8)
    ahead_plane, ahead_y = divmod(_AHEAD // width, height)
    for n in range(len(starts)):
        mirrored = crops[n // planes, 2] != 0 and not upend
        for y in range(height):
            row, to = starts[n] + y * pitches[n], simd.address(band) + (y & 3) * width
            later = min(ahead_plane, len(starts) - 1)
            ahead = starts[later] + ahead_y * pitches[later]
            ahead_plane, ahead_y = (
                (ahead_plane, ahead_y + 1) if ahead_y + 1 < height else (later + 1, 0)
            )
            for start in range(0, width, run):
                x = min(start, width - run)
                simd.prefetch(ahead + start)
                if run == WIDE and mirrored:
                    simd.copy_wide_mirrored(to + width - run - x, row + x)
                elif run == WIDE:
                    simd.copy_wide(to + x, row + x)
                elif mirrored:
                    simd.copy_narrow_mirrored(to + width - run - x, row + x)
                else:
                    simd.copy_narrow(to + x, row + x)
            simd.prefetch(ahead + width - 1)
            if y & 3 == 3:
                done = (n * height + y - 3) * width
                simd.stream(simd.address(out) + done, simd.address(band), band.size)
    simd.fence()


@kernel
def crop_packed(
    bases: Ints, steps: Ints, indices: Ints, canvas: tuple[int, int], crops: Ints, out: Bytes
) -> None:
    height, width = out.shape[2:]
    run = WIDE if width >= WIDE else 4
    band = np.empty((4, width), np.uint8)
    for n in range(len(out)):
        left, top, mirrored = crops[n, 0], crops[n, 1], crops[n, 2]
        for channel in range(3):
            for y in range(0, height, 4):
                blocks = ((channel * canvas[1] + top + y) >> 2) * (canvas[0] >> 2) + (left >> 2)
                nibbles = indices[n] + (((top + y) * canvas[0] + left) >> 1)
                for start in range(0, width, run):
                    x = min(start, width - run)
                    base, step = bases[n] + blocks + (x >> 2), steps[n] + blocks + (x >> 2)
                    simd.prefetch(base + canvas[0])
                    simd.prefetch(step + canvas[0])
                    for row in range(4):
                        to = simd.address(band) + row * width + (width - run - x if mirrored else x)
                        index = nibbles + ((row * canvas[0] + x) >> 1)
                        simd.prefetch(index + _AHEAD)
                        if run == WIDE and mirrored:
                            simd.unpack_wide_mirrored(to, base, step, index)
                        elif run == WIDE:
                            simd.unpack_wide(to, base, step, index)
                        elif mirrored:
                            simd.unpack_narrow_mirrored(to, base, step, index)
                        else:
                            simd.unpack_narrow(to, base, step, index)
                done = ((3 * n + channel) * height + y) * width
                simd.stream(simd.address(out) + done, simd.address(band), band.size)
    simd.fence()


@kernel
def crop_decoded(words: Array, crop: Ints, out: Bytes) -> None:
    """One `(height, width)` canvas of RGBX words to `(3, H, W)`."""
    height, width = out.shape[1:]
    left, top, mirrored = crop[0], crop[1], crop[2]
    for channel in range(3):
        shift = np.uint32(8 * channel)
        for y in range(height):
            row, to = words[top + y, left : left + width], out[channel, y]
            if mirrored:
                for x in range(width):
                    to[x] = row[np.uint64(width - 1 - x)] >> shift
            else:
                for x in range(width):
                    to[x] = row[x] >> shift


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
