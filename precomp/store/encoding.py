"""From a rendered field to the values of its members."""

import cv2
import numpy as np
import simplejpeg

from precomp.arrays import Array, Bytes
from precomp.store.packed import pack
from precomp.store.sparse import sparse_cells
from precomp_schemas.manifest import MapsField, PixelsField, StoredField

JPEG_QUALITY = 95


def encode_field(field: StoredField, value: Array) -> tuple[Array | bytes, ...]:
    """The values of `field_members(field)`, in that order."""
    match field:
        case PixelsField(storage="raw"):
            return (planar(value),)
        case PixelsField(storage="packed"):
            return pack(planar(value))
        case PixelsField():
            return (simplejpeg.encode_jpeg(value, JPEG_QUALITY, "RGB", "420", fastdct=False),)
        case MapsField():
            return (sparse_cells(value, field.fill),)
        case _:
            return (value,)


def planar(image: Bytes) -> Bytes:
    """`(H, W, 3)` to `(3, H, W)`, several times as fast as NumPy's transpose."""
    planes = np.empty((3, *image.shape[:2]), np.uint8)
    cv2.split(image, list(planes))
    return planes
