"""The warp of training views: `geometry.warp` within one grey level, and straight into planes."""

import math

import cv2
import numpy as np

from precomp import geometry, simd
from precomp.arrays import Array, Bytes, Doubles
from precomp.jit import kernel
from precomp.lanes import Lanes, vector_code

_RUN = 16
"""Pixels that are warped at once."""
_BORDER = 1, 2, 1, 3
"""Grey rows and columns at the top, bottom, left and right. A load takes 8 bytes of two rows."""


def warp_planes(image: Bytes, matrix: Doubles, canvas: geometry.Size) -> Bytes:
    """An `(H, W, 3)` image through `matrix`, onto a grey `(3, height, width)`."""
    source, matrix = geometry.shrunk(image, matrix)
    width, height = max(canvas[0], _RUN), canvas[1]
    spans, axes = [], []
    for (across, down, shift), side in zip(
        geometry.inverse(matrix)[:2].tolist(), source.shape[1::-1], strict=True
    ):
        origin = shift + (across + down - 1) / 2  # From here on, all count pixel centres.
        corners = [origin + across * x + down * y for x in (0, width) for y in (0, height)]
        first = min(max(math.floor(min(corners)), 0), side - 1)
        spans.append(slice(first, max(math.floor(max(corners)) + 2, first + 1)))
        axes.append((across, down, origin - first + 1))
    # The part that shows, in a border, so that the kernel need only clamp its coordinates.
    part = cv2.copyMakeBorder(
        source[spans[1], spans[0]], *_BORDER, cv2.BORDER_CONSTANT, value=geometry.GREY
    )
    planes = np.empty((3, height, width), np.uint8)
    _warp(part, axes[0], axes[1], planes)
    return planes[..., : canvas[0]]


@kernel
def _warp(
    source: Array, u: tuple[float, float, float], v: tuple[float, float, float], planes: Bytes
) -> None:
    """`u` and `v` are the source's column and row, as factors of the canvas's x, y and 1."""
    height, width = planes.shape[1:]
    pitch = 3 * source.shape[1]
    last_u, last_v = source.shape[1] - 3, source.shape[0] - 2
    offsets, shares = np.empty(width + _RUN, np.uint32), np.empty(width + _RUN, np.uint32)
    for y in range(height):
        row_u, row_v = u[1] * y + u[2], v[1] * y + v[2]
        for x in range(0, width, _RUN):
            to = simd.address(offsets) + 4 * x, simd.address(shares) + 4 * x
            _locate(to[0], to[1], x, u[0], row_u, last_u, v[0], row_v, last_v, pitch)
        for start in range(0, width, _RUN):
            x = min(start, width - _RUN)
            at = simd.address(offsets) + 4 * x, simd.address(shares) + 4 * x
            out = simd.address(planes) + y * width + x
            _blend(out, height * width, simd.address(source), pitch, at[0], at[1])


@vector_code
def _locate(
    offsets: Lanes,
    shares: Lanes,
    x: Lanes,
    u_step: Lanes,
    u_start: Lanes,
    u_last: Lanes,
    v_step: Lanes,
    v_start: Lanes,
    v_last: Lanes,
    pitch: Lanes,
) -> None:
    """Where each pixel's upper left neighbour lies, and the right and lower ones' 256ths."""
    columns = (x.astype(np.int32) + x.constant(range(_RUN), np.int32)).astype(np.float32)

    def along(step: Lanes, start: Lanes, last: Lanes) -> Lanes:
        step, start, last = (each.astype(np.float32) * 256 for each in (step, start, last))
        return (columns * step + (start + 0.5)).clip(0, last).astype(np.int32)

    u, v = along(u_step, u_start, u_last), along(v_step, v_start, v_last)
    offsets.store((v >> 8) * pitch.astype(np.int32) + (u >> 8) * 3)
    shares.store(u & 255 | (v & 255) << 16)


@vector_code
def _blend(
    out: Lanes, plane: Lanes, source: Lanes, pitch: Lanes, offsets: Lanes, shares: Lanes
) -> None:
    """Each pixel has two lanes of 16 bits: for red and blue, and then for green and nothing."""
    places = [(offsets + 4 * n).load(np.uint32, 1) for n in range(_RUN)]
    both = shares.load(np.uint16, 2 * _RUN)
    right, lower = (both.take(n // 2 * 2 + axis for n in range(2 * _RUN)) for axis in (0, 1))
    left = (right ^ 255) + 1

    def blended(row: Lanes) -> tuple[Lanes, Lanes]:
        pairs = row.gather(np.uint64, places)
        a, b = ((pairs >> shift).astype(np.uint32).view(np.uint16) for shift in (0, 24))
        return (a & 255) * left + (b & 255) * right, (a >> 8) * left + (b >> 8) * right

    def lower_share(values: Lanes) -> Lanes:
        return (values.astype(np.uint32) * (lower << 8).astype(np.uint32) >> 16).astype(np.uint16)

    red_blue, green = (
        (above - lower_share(above) + lower_share(below) + 128).view(np.uint8)
        for above, below in zip(blended(source), blended(source + pitch), strict=True)
    )
    for channel, (values, byte) in enumerate(((red_blue, 1), (green, 1), (red_blue, 3))):
        (out + plane * channel).store(values.take(range(byte, 4 * _RUN, 4)))
