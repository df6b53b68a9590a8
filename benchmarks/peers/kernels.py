"""The other loaders are given these kernels, since none can crop and flip such targets itself."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
import simplejpeg
from llvmlite import ir
from numba.extending import intrinsic

from benchmarks.peers.job import HEADER, Array, Entry, Stored

Rule = tuple[int, int, bool, Array, Array, Array]
"""A rule has the canvas's side, the stride, whether maps are dense, and their fill and flip."""

Function = TypeVar("Function", bound=Callable[..., Any])


def _kernel(function: Function) -> Function:
    return cast(Function, numba.njit(nogil=True, cache=True, error_model="numpy")(function))


def _mover(source: Any, target: Any, lanes: int) -> Any:
    """Return an intrinsic that copies `lanes` values, reversed if asked. It also scales floats."""

    def move(context: Any, to: Any, start: Any, backwards: Any, factor: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            to, start, backwards, factor = arguments
            narrow, wide = ir.VectorType(source, lanes), ir.VectorType(target, lanes)
            places = ir.VectorType(ir.IntType(32), lanes)
            values = builder.load(builder.inttoptr(start, narrow.as_pointer()), align=1)
            mirror = builder.shuffle_vector(values, values, places(list(range(lanes))[::-1]))
            values = builder.select(backwards, mirror, values)
            if source != target:
                one = builder.insert_element(wide(None), factor, ir.IntType(32)(0))
                factors = builder.shuffle_vector(one, one, places(None))
                values = builder.fmul(builder.fpext(values, wide), factors)
            builder.store(values, builder.inttoptr(to, wide.as_pointer()), align=1)

        return numba.void(numba.int64, numba.int64, numba.boolean, numba.float32), generate

    return intrinsic(move)


_move_bytes = _mover(ir.IntType(8), ir.IntType(8), 32)
_move_halves = _mover(ir.HalfType(), ir.FloatType(), 8)


@_kernel
def _crop_planes(pixels: Array, canvas: int, left: int, top: int, flip: bool, out: Array) -> None:
    side, first, start = out.shape[2], np.int64(out.ctypes.data), np.int64(pixels.ctypes.data)
    for channel in range(3):
        for y in range(side):
            row = start + (channel * canvas + top + y) * canvas + left
            to = first + (channel * side + y) * side
            for step in range(0, side, 32):
                x = min(step, side - 32)
                _move_bytes(to + (side - 32 - x if flip else x), row + x, flip, 1)


@_kernel
def _crop_decoded(pixels: Array, left: int, top: int, flip: bool, out: Array) -> None:
    """Crop `(canvas, canvas, 3)` pixels into `(3, H, W)`."""
    side = out.shape[2]
    rows = np.empty((3, side), np.uint8)
    first, start = np.int64(out.ctypes.data), np.int64(rows.ctypes.data)
    for y in range(side):
        row = pixels[top + y].reshape(-1)[3 * left :]
        for x in range(side):
            for channel in range(3):
                rows[channel, x] = row[np.uint64(3 * x + channel)]
        for channel in range(3):
            to = first + (channel * side + y) * side
            for step in range(0, side, 32):
                x = min(step, side - 32)
                at = start + channel * side + x
                _move_bytes(to + (side - 32 - x if flip else x), at, flip, 1)


@_kernel
def _crop_dense(maps: Array, rule: Rule, left: int, top: int, flip: bool, out: Array) -> None:
    canvas, stride, _, _, channels, signs = rule
    side, stored = out.shape[2], canvas // stride
    first, start = np.int64(out.ctypes.data), np.int64(maps.ctypes.data)
    for channel in range(len(out)):
        goal, sign = (channels[channel], signs[channel]) if flip else (channel, np.float32(1))
        for y in range(side):
            row = start + 2 * ((channel * stored + top + y) * stored + left)
            to = first + 4 * (goal * side + y) * side
            for step in range(0, side, 8):
                x = min(step, side - 8)
                _move_halves(to + 4 * (side - 8 - x if flip else x), row + 2 * x, flip, sign)


@_kernel
def _scatter(maps: Array, rule: Rule, left: int, top: int, flip: bool, out: Array) -> None:
    _, _, _, fill, channels, signs = rule
    side, cells = out.shape[2], maps.view(np.uint16)
    for n in range(len(out)):
        plane, usual = out[n].reshape(-1), fill[n]
        for at in range(len(plane)):
            plane[at] = usual
    for at in range(0, len(cells), 4):
        channel, y, x = np.int64(cells[at]), cells[at + 1] - top, cells[at + 2] - left
        if 0 <= y < side and 0 <= x < side:
            half = np.int64(cells[at + 3])
            size = half & 0x7FFF
            bits = (half & 0x8000) << 16 | ((size << 13) + (112 << 23) if size else 0)
            value = np.uint32(bits).view(np.float32)
            if flip:
                out[channels[channel], y, side - 1 - x] = value * signs[channel]
            else:
                out[channel, y, x] = value


@_kernel
def pixel_bytes(record: Array) -> Array:
    return record[HEADER + record[:HEADER].view(np.int64)[1] :]


@_kernel
def place(record: Array, decoded: Array, rule: Rule, image: Array, maps: Array) -> int:
    """Draw a crop and flip, write the sample, and return its number.

    `decoded` is empty where the record has raw pixels.
    """
    canvas, stride, dense = rule[:3]
    number, size = record[:HEADER].view(np.int64)[:2]
    room = (canvas - image.shape[2]) // stride + 1
    left, top, flip = np.random.randint(room), np.random.randint(room), np.random.random() < 0.5
    if len(decoded):
        _crop_decoded(decoded, left * stride, top * stride, flip, image)
    else:
        _crop_planes(pixel_bytes(record), canvas, left * stride, top * stride, flip, image)
    if dense:
        _crop_dense(record[HEADER : HEADER + size], rule, left, top, flip, maps)
    else:
        _scatter(record[HEADER : HEADER + size], rule, left, top, flip, maps)
    return int(number)


@_kernel
def _place_all(
    data: Array, spans: Array, rule: Rule, numbers: Array, images: Array, maps: Array
) -> None:
    nothing = np.empty((0, 0, 3), np.uint8)
    for n in range(len(spans)):
        numbers[n] = place(data[spans[n, 0] : spans[n, 1]], nothing, rule, images[n], maps[n])


class Cropper:
    """A cropper writes records into a batch, and is safe to call from many threads."""

    def __init__(self, entry: Entry) -> None:
        self.stored = job = Stored(entry.shards)
        dense = entry.maps == "dense"
        self.rule: Rule = job.canvas, job.stride, dense, job.fill, job.channels, job.signs
        self.decoded_shape = (job.canvas, job.canvas, 3) if job.image == "jpeg" else (0, 0, 3)

    def from_records(self, records: Any, numbers: Array, images: Array, maps: Array) -> None:
        """Take one batch from an iterator of buffers, and use each while it is in the cache."""
        decoded = np.empty(self.decoded_shape, np.uint8)
        for n in range(len(numbers)):
            record = np.frombuffer(next(records), np.uint8)
            if len(decoded):  # The rough and quick way, as FFCV decodes.
                jpeg = pixel_bytes(record)
                simplejpeg.decode_jpeg(jpeg, fastdct=True, fastupsample=True, buffer=decoded)
            numbers[n] = place(record, decoded, self.rule, images[n], maps[n])

    def from_map(self, data: Array, spans: Array, *batch: Array) -> None:
        if self.decoded_shape[0]:
            self.from_records((data[start:end] for start, end in spans.tolist()), *batch)
        else:
            _place_all(data, spans, self.rule, *batch)
