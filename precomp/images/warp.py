"""Warp training views straight into planes. But for rounding, this equals `geometry.warp`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from precomp import geometry
from precomp.arrays import Array, Bytes, Doubles
from precomp.geometry import Size
from precomp.images.area import shrunk_part
from precomp.kernels import simd
from precomp.kernels.jit import kernel
from precomp.kernels.lanes import Lanes, vector_code

_RUN = 16
"""This many pixels are warped at once."""
_BORDER = 1, 2, 1, 3
"""Rows and columns pad the top, bottom, left and right. A load takes 8 bytes of two rows."""

_Axis = tuple[float, float, float]
"""An axis gives a bordered window's column or row, as factors of the canvas's x, y and 1."""


class _Window(NamedTuple):
    """A view shows this part of an image, once the area filter has given the image `size`."""

    size: Size
    columns: range
    u: _Axis
    rows: range
    v: _Axis


def warp_planes(
    image: Bytes, matrices: Sequence[Doubles], canvas: Size, padding: Sequence[int] = geometry.GREY
) -> list[Bytes]:
    """Warp an `(H, W, 3)` image through each matrix, onto a `(3, height, width)` of `padding`.

    The kernel reads a copy with a border, so that it need only clamp its coordinates. Views share
    that copy, but the pixels of one do not depend on the others.
    """
    size, width = (image.shape[1], image.shape[0]), max(canvas[0], _RUN)
    windows = [_window(size, matrix, (width, canvas[1])) for matrix in matrices]
    if unfiltered := [each for each in windows if each.size == size]:
        top, bottom = _extent([each.rows for each in unfiltered])
        left, right = _extent([each.columns for each in unfiltered])
        shared = _bordered(image[top:bottom, left:right], padding)
    views = []
    for shrunk, columns, u, rows, v in windows:
        if shrunk == size:
            source, corner = shared, (columns.start - left, rows.start - top)
        else:
            source, corner = _bordered(shrunk_part(image, shrunk, rows, columns), padding), (0, 0)
        planes = np.empty((3, canvas[1], width), np.uint8)
        _warp(source, corner, (len(columns) + 1, len(rows) + 1), u, v, planes)
        views.append(planes[..., : canvas[0]])
    return views


def _window(image: Size, matrix: Doubles, canvas: Size) -> _Window:
    size, matrix = geometry.shrinking(image, matrix)

    def along(side: int, across: float, down: float, shift: float) -> tuple[range, _Axis]:
        origin = shift + (across + down - 1) / 2  # From here on, all count pixel centres.
        corners = [origin + across * x + down * y for x in (0, canvas[0]) for y in (0, canvas[1])]
        # With a pixel to spare, so that no rounding reaches the border within the image.
        first = min(max(math.floor(min(corners)) - 1, 0), side - 1)
        end = min(max(math.floor(max(corners)) + 3, first + 1), side)
        return range(first, end), (across, down, origin - first + 1)

    u, v, _ = geometry.inverse(matrix).tolist()
    return _Window(size, *along(size[0], *u), *along(size[1], *v))


def _extent(spans: Sequence[range]) -> tuple[int, int]:
    return min(span.start for span in spans), max(span.stop for span in spans)


def _bordered(image: Bytes, padding: Sequence[int]) -> Array:
    return cv2.copyMakeBorder(image, *_BORDER, cv2.BORDER_CONSTANT, value=padding)


@kernel
def _warp(source: Array, corner: Size, last: Size, u: _Axis, v: _Axis, planes: Bytes) -> None:
    """`u` and `v` count from `corner`, and are clamped to `last`."""
    height, width = planes.shape[1:]
    pitch = 3 * source.shape[1]
    first = corner[1] * pitch + 3 * corner[0]
    offsets, shares = np.empty(width + _RUN, np.uint32), np.empty(width + _RUN, np.uint32)
    for y in range(height):
        row_u, row_v = u[1] * y + u[2], v[1] * y + v[2]
        for x in range(0, width, _RUN):
            to = simd.address(offsets) + 4 * x, simd.address(shares) + 4 * x
            _locate(to[0], to[1], x, u[0], row_u, last[0], v[0], row_v, last[1], pitch)
        for start in range(0, width, _RUN):
            x = min(start, width - _RUN)
            at = simd.address(offsets) + 4 * x, simd.address(shares) + 4 * x
            out = simd.address(planes) + y * width + x
            _blend(out, height * width, simd.address(source) + first, pitch, at[0], at[1])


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
    """Store where each pixel's upper left neighbour lies, and the right and lower ones' 256ths."""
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
