"""From a rendered field to the values of its members."""

import simplejpeg

from precomp.arrays import Array
from precomp.images.packed import pack
from precomp.images.planes import interleaved, planar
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
            pixels = interleaved(value)
            return (simplejpeg.encode_jpeg(pixels, JPEG_QUALITY, "RGB", "420", fastdct=False),)
        case MapsField():
            return (sparse_cells(value, field.fill),)
        case _:
            return (value,)
