"""Ignored regions are encoded as the share of each cell that is to be trained on."""

import cv2
import numpy as np

from precomp.arrays import Bytes, Doubles, Floats
from precomp.kernels.jit import kernel
from precomp.targets.checks import map_shape


def encode(ignored: Bytes | None, to_source: Doubles, size: tuple[int, int], stride: int) -> Floats:
    """Return `(1, rows, columns)` shares of the pixel centres that fall on no ignored pixel."""
    mask = np.ones((1, *map_shape(size, stride)), np.float32)
    if ignored is not None:
        _render(ignored, cv2.boundingRect(ignored), to_source, stride, mask[0])  # type: ignore[arg-type]
    return mask


@kernel
def _render(
    ignored: Bytes, box: tuple[int, int, int, int], to_source: Doubles, stride: int, mask: Floats
) -> None:
    left, top, right, bottom = box[0], box[1], box[0] + box[2], box[1] + box[3]
    a, b, shift_x = to_source[0, 0], to_source[0, 1], to_source[0, 2]
    c, d, shift_y = to_source[1, 0], to_source[1, 1], to_source[1, 2]
    reach_x, reach_y = (abs(a) + abs(b)) * stride / 2, (abs(c) + abs(d)) * stride / 2
    for row in range(mask.shape[0]):
        for column in range(mask.shape[1]):
            x, y = (column + 0.5) * stride, (row + 0.5) * stride
            if not (
                left - reach_x <= a * x + b * y + shift_x <= right + reach_x
                and top - reach_y <= c * x + d * y + shift_y <= bottom + reach_y
            ):
                continue
            hits = 0
            for down in range(stride):
                y = row * stride + down + 0.5
                for across in range(stride):
                    x = column * stride + across + 0.5
                    u, v = a * x + b * y + shift_x, c * x + d * y + shift_y
                    if left <= u < right and top <= v < bottom:
                        hits += int(ignored[np.uint32(v), np.uint32(u)] != 0)
            mask[row, column] = 1 - hits / stride**2
