"""A label map has a class id for each pixel, with 255 for ignore and for padding."""

from typing import Any

import numpy as np

from precomp.arrays import Array, Bytes, Floats, as_array, checked_numbers
from precomp.errors import UsageError, whole_number
from precomp.images.class_ids import resample_ids
from precomp.kernels.jit import kernel
from precomp_schemas.recipe import IGNORE

__all__ = ["decode", "encode"]


def encode(ids: Array, to_source: Array, size: tuple[int, int]) -> Bytes:
    """Resample `(h, w)` uint8 ids to (width, height), through a 2×3 affine from there to `ids`.

    Each pixel takes the id under its centre, and 255 where that falls outside.
    """
    source, matrix = as_array(ids), as_array(to_source).astype(np.float64)
    if source.ndim != 2 or source.dtype != np.uint8:
        raise UsageError(f"ids must be uint8 (height, width), not {source.dtype} {source.shape}.")
    if matrix.shape not in ((2, 3), (3, 3)):
        raise UsageError(f"to_source must be a 2x3 affine, not {matrix.shape}.")
    return resample_ids(source, matrix, size)


def decode(scores: Any, *, stride: int = 1) -> Bytes:
    """Return `(B, H * stride, W * stride)` ids of the best class, for `(B, classes, H, W)` scores.

    Scores are upsampled bilinearly first, as by torch's `interpolate` with `align_corners=False`.
    Of equal scores, the first wins.
    """
    shape = tuple(getattr(scores, "shape", ()))
    if len(shape) != 4 or not 1 <= shape[1] <= IGNORE:
        raise UsageError(f"scores must be (B, classes, H, W) with up to 255 classes, not {shape}.")
    if (stride := whole_number("stride", stride, 1)) > 1:
        upsampled = np.zeros((shape[0], shape[2] * stride, shape[3] * stride), np.uint8)
        for sample, out in zip(scores, upsampled, strict=True):
            # An infinite score would become NaN where its weight is 0.
            finite = np.clip(checked_numbers("scores", sample, np.float32), -1e38, 1e38)
            _upsampled_argmax(finite, stride, out)
        return upsampled
    if hasattr(scores, "detach"):  # On its own device, so that only the ids are copied.
        return as_array(scores.detach().argmax(dim=1).byte())
    ids: Bytes = as_array(scores).argmax(axis=1).astype(np.uint8)
    return ids


@kernel
def _upsampled_argmax(scores: Floats, stride: int, out: Bytes) -> None:
    """Work on the pixels between two rows of cells at a time, so that no upsampled map is held."""
    classes, rows, columns = scores.shape
    height, width = out.shape
    lines = np.empty((2, width), np.float32)
    best = np.empty((stride, width), np.float32)
    places = np.maximum((np.arange(width) + 0.5) / stride - 0.5, 0.0)
    lefts = places.astype(np.int64)
    shares = (places - lefts).astype(np.float32)
    for row in range(-1, rows):
        top = row * stride + stride // 2
        best[:] = -np.inf
        for label in range(classes):
            for n in range(2):
                cells = scores[label, min(max(row + n, 0), rows - 1)]
                for x in range(width):
                    left, right = cells[lefts[x]], cells[min(lefts[x] + 1, columns - 1)]
                    lines[n, x] = left + shares[x] * (right - left)
            for y in range(max(top, 0), min(top + stride, height)):
                share = np.float32((y + 0.5) / stride - 0.5 - row)
                highest, ids = best[y - top], out[y]
                for x in range(width):
                    value = lines[0, x] + share * (lines[1, x] - lines[0, x])
                    higher = value > highest[x]
                    highest[x] = value if higher else highest[x]
                    ids[x] = np.uint8(label) if higher else ids[x]
