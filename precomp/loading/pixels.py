"""Kernels that crop and flip pixels straight into a batch.

`out` is `(B, 3, H, W)`, and `crops` is as in `Picks`. Widths and crops are multiples of 4. A row
is written in equal steps, of which the last may overlap the one before.
"""

import numpy as np

from precomp import simd
from precomp.arrays import Array, Bytes, Ints
from precomp.jit import kernel
from precomp.simd import WIDE


@kernel
def crop_raw(images: Ints, canvas: tuple[int, int], crops: Ints, out: Bytes) -> None:
    height, width = out.shape[2:]
    run = WIDE if width >= WIDE else 4
    to = np.int64(out.ctypes.data)
    for n in range(len(out)):
        left, top, mirrored = crops[n, 0], crops[n, 1], crops[n, 2]
        for channel in range(3):
            row = images[n] + (channel * canvas[1] + top) * canvas[0] + left
            for _ in range(height):
                for start in range(0, width, run):
                    x = min(start, width - run)
                    if run == WIDE and mirrored:
                        simd.copy_wide_mirrored(to + x, row + width - run - x)
                    elif run == WIDE:
                        simd.copy_wide(to + x, row + x)
                    elif mirrored:
                        simd.copy_narrow_mirrored(to + x, row + width - run - x)
                    else:
                        simd.copy_narrow(to + x, row + x)
                row += canvas[0]
                to += width


@kernel
def crop_packed(
    bases: Ints, steps: Ints, indices: Ints, canvas: tuple[int, int], crops: Ints, out: Bytes
) -> None:
    height, width = out.shape[2:]
    run = WIDE if width >= WIDE else 4
    to = np.int64(out.ctypes.data)
    for n in range(len(out)):
        left, top, mirrored = crops[n, 0], crops[n, 1], crops[n, 2]
        for channel in range(3):
            for y in range(top, top + height):
                blocks = ((channel * canvas[1] + y) >> 2) * (canvas[0] >> 2)
                for start in range(0, width, run):
                    x = min(start, width - run)
                    at = left + (width - run - x if mirrored else x)
                    base, step = bases[n] + blocks + (at >> 2), steps[n] + blocks + (at >> 2)
                    index = indices[n] + ((y * canvas[0] + at) >> 1)
                    if run == WIDE and mirrored:
                        simd.unpack_wide_mirrored(to + x, base, step, index)
                    elif run == WIDE:
                        simd.unpack_wide(to + x, base, step, index)
                    elif mirrored:
                        simd.unpack_narrow_mirrored(to + x, base, step, index)
                    else:
                        simd.unpack_narrow(to + x, base, step, index)
                to += width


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
