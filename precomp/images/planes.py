"""Between `(H, W, 3)` and `(3, H, W)` in memory, several times as fast as NumPy's copies."""

import cv2
import numpy as np

from precomp.arrays import Array, Bytes


def planar(image: Bytes) -> Bytes:
    """`(H, W, 3)` as `(3, H, W)`. A view of planes is not copied."""
    planes = image.transpose(2, 0, 1)
    if not planes.flags.c_contiguous:
        planes = np.empty(planes.shape, np.uint8)
        cv2.split(image, list(planes))
    return planes


def interleaved(image: Bytes) -> Bytes:
    """`(H, W, 3)` that also lies so in memory."""
    merged: Array = image if image.flags.c_contiguous else cv2.merge(list(planar(image)))
    return merged
