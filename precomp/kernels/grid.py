"""This kernel fills YOLOv2's grid of anchors."""

import math

import numpy as np

from precomp.arrays import Doubles, Floats
from precomp.kernels.jit import kernel


@kernel
def fill_grid(boxes: Floats, anchors: Doubles, stride: int, out: Floats) -> None:
    """Write `(B, N, 5)` boxes, of any values, into a zeroed `(B, A, 6, rows, columns)`.

    Of two boxes that claim one slot the larger wins, and of equal ones the first.
    """
    rows, columns = out.shape[3:]
    claimed = np.empty((len(anchors), rows, columns), np.float64)
    for image in range(len(boxes)):
        claimed[:] = 0
        for n in range(boxes.shape[1]):
            left, top = np.float64(boxes[image, n, 0]), np.float64(boxes[image, n, 1])
            right, bottom = np.float64(boxes[image, n, 2]), np.float64(boxes[image, n, 3])
            x, y = (left + right) / 2 / stride, (top + bottom) / 2 / stride
            w, h = (right - left) / stride, (bottom - top) / stride
            # Stated as what must hold, so that NaN fails it.
            inside = 0 <= x < columns and 0 <= y < rows
            if not (inside and w > 0 and h > 0 and boxes[image, n, 4] >= 0):
                continue
            anchor, best = 0, -1.0
            for a in range(len(anchors)):
                shared = min(w, anchors[a, 0]) * min(h, anchors[a, 1])
                iou = shared / (w * h + anchors[a, 0] * anchors[a, 1] - shared)
                if iou > best:
                    anchor, best = a, iou
            row, column = int(y), int(x)
            if w * h > claimed[anchor, row, column]:
                claimed[anchor, row, column] = w * h
                slot = out[image, anchor, :, row, column]
                slot[0], slot[1] = x - column, y - row
                slot[2], slot[3] = (
                    math.log(w / anchors[anchor, 0]),
                    math.log(h / anchors[anchor, 1]),
                )
                slot[4], slot[5] = 1, boxes[image, n, 4]
