"""Decode JPEGs with simplejpeg, which reports lost pixels and can shrink as it decodes."""

import io
import re
from collections.abc import Callable
from contextlib import suppress

import simplejpeg
from PIL import Image

from precomp.arrays import Bytes
from precomp.images.headers import jpeg_segments

Size = tuple[int, int]
Decoded = tuple[Bytes, Size, int]
"""A result has the RGB pixels, the image's own size, and the factor that they are reduced by."""
Reduction = Callable[[Size], int]
"""A reduction returns 1, 2, 4 or 8 for an image of some size."""

# libjpeg's complaints about lost pixels. It has others, about headers, that do no harm.
_LOST_PIXELS = re.compile(r"premature end|bad (huffman|arithmetic)|instead of RST", re.IGNORECASE)
_START, _SCAN, _EXIF_OR_XMP = b"\xff\xd8", 0xFFDA, 0xFFE1
_DCT_FRAMES = {0xFFC0, 0xFFC1, 0xFFC2}


def decode_plain(data: bytes, reduction: Reduction, max_pixels: int) -> Decoded | None:
    """Decode a flawless JPEG with no orientation. Pillow would add a sixth to the time."""
    if not (markers := _header_markers(data)) or _EXIF_OR_XMP in markers:
        return None
    with suppress(ValueError, KeyError):
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
        if colours in ("YCbCr", "Gray") and width * height <= max_pixels:
            return _decoded(data, (width, height), reduction, markers)
    return None


def decode_opened(image: Image.Image, data: bytes, reduction: Reduction) -> Decoded | None:
    """Decode any other JPEG, or return None to leave the image to Pillow."""
    if image.format in ("JPEG", "MPO"):
        try:
            decoded = _decoded(data, image.size, reduction, _header_markers(data))
            if image.mode != "CMYK":
                return decoded
        except ValueError as error:
            if _LOST_PIXELS.search(str(error)):
                raise
    return None


def _header_markers(data: bytes) -> set[int]:
    """Return a JPEG's markers up to its first scan, or none if anything lies between them."""
    segments = jpeg_segments(io.BytesIO(data)) if data.startswith(_START) else ()
    markers = {marker for marker, _ in segments}
    return markers if _SCAN in markers else set()


def _decoded(data: bytes, size: Size, reduction: Reduction, markers: set[int]) -> Decoded:
    # The decoder cannot reduce a lossless JPEG, and would write past the end of its buffer.
    factor = reduction(size) if _DCT_FRAMES & markers else 1
    width, height = (-(-side // factor) for side in size)
    least = {"min_height": height, "min_width": width} if factor > 1 else {}
    pixels = simplejpeg.decode_jpeg(data, "RGB", strict=True, **least)
    if pixels.shape[:2] != (height, width):
        raise ValueError("the decoders differ on its size")
    return pixels, size, factor
