"""Convert between `(H, W, 3)` and `(3, H, W)` in memory, several times as fast as NumPy does."""

import cv2
import numpy as np

from precomp.arrays import Array, Bytes


def planar(image: Bytes) -> Bytes:
    """Return `(H, W, 3)` as `(3, H, W)`. A view of planes is not copied."""
    planes = image.transpose(2, 0, 1)
    if not planes.flags.c_contiguous:
        planes = np.empty(planes.shape, np.uint8)
        cv2.split(image, list(planes))
    return planes


def interleaved(image: Bytes) -> Bytes:
    """Return an `(H, W, 3)` image whose channels also come last in memory."""
    merged: Array = image if image.flags.c_contiguous else cv2.merge(list(planar(image)))
    return merged
