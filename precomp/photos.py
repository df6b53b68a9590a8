"""Image files as RGB pixels, for the build and for inference alike. It needs no numba."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from precomp.arrays import Array, Bytes
from precomp.text import size_text

MAX_PIXELS = 256_000_000
MAX_FILE_BYTES = 2 * 2**30

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM")
# libjpeg's complaints about lost pixels. It has others, about headers, that do no harm.
_LOST_PIXELS = re.compile(r"premature end|bad (huffman|arithmetic)|instead of RST", re.IGNORECASE)
# For each EXIF orientation: whether to transpose, then the steps along rows and columns.
_TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


class BadSample(Exception):
    """An image that cannot be used. Its `reason` is one of a few, and is counted."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason
        self.detail = detail


def stored_pixels(file: str, path: str) -> tuple[Bytes, int]:
    """`(H, W, 3)` as they lie in the file, and the EXIF orientation. `file` is for messages."""
    with opened(file, path) as (image, data):
        turn = orientation(image)
        stored = _rgb(image, data)
        if image.format == "TIFF":  # Which Pillow has turned already.
            stored = turned(stored, {6: 8, 8: 6}.get(turn, turn))
    return stored, turn


def turned(pixels: Array, turn: int) -> Bytes:
    if turn not in _TURNS:
        return pixels
    transpose, down, across = _TURNS[turn]
    return np.ascontiguousarray((pixels.swapaxes(0, 1) if transpose else pixels)[::down, ::across])


@contextmanager
def opened(file: str, path: str) -> Iterator[tuple[Image.Image, bytes]]:
    """An image and its bytes. Any fault in reading or decoding it becomes a BadSample."""
    try:
        if (size := Path(path).stat().st_size) > MAX_FILE_BYTES:
            raise BadSample(
                "image too large",
                f"{file} has {size_text(size)}, past the limit of 2 GiB for an image file. "
                "Scale it down or cut it into tiles.",
            )
        data = Path(path).read_bytes()
    except OSError as error:
        detail = f"{file} cannot be read: {error.strerror}. Check it and its permissions."
        raise BadSample("unreadable image", detail) from error
    try:
        with strict_pillow(), Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise BadSample(
                    "image too large",
                    f"{file} is {image.width}x{image.height}, past the limit of "
                    f"{MAX_PIXELS // 10**6} megapixels. Scale it down or cut it into tiles.",
                )
            yield image, data
    except (BadSample, MemoryError):
        raise
    except Exception as error:  # Pillow's decoders raise many kinds.
        cause = f"cannot be decoded ({error})"
        if isinstance(error, UnidentifiedImageError):
            cause = f"is not a {', '.join(_FORMATS[:-1])} or {_FORMATS[-1]} image"
        detail = f"{file} {cause if data else 'is empty'}. Replace it with a whole copy."
        raise BadSample("damaged image", detail) from error


@contextmanager
def strict_pillow() -> Iterator[None]:
    """Training scripts often tell Pillow to fill truncated images with grey.

    The settings are global, so threads that read images must all lie within one such block.
    """
    before = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
    Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = None, False
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = before


def orientation(image: Image.Image) -> int:
    if image.format == "PNG":  # Its EXIF may follow the pixels, whose faults must not pass here.
        image.load()
    try:
        value = image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # Viewers show a photo with broken EXIF as it is stored.
        return 1
    return value if isinstance(value, int) and value in _TURNS else 1


def _rgb(image: Image.Image, data: bytes) -> Bytes:
    pixels: Bytes
    if image.format in ("JPEG", "MPO"):
        try:
            pixels = simplejpeg.decode_jpeg(data, "RGB", strict=True)
            if image.mode != "CMYK":
                return pixels
        except ValueError as error:
            if _LOST_PIXELS.search(str(error)):
                raise
    if image.mode == "F":
        raise ValueError("its pixels are floats, whose range is unknown")
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16 bits at 255.
        grey = (np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8)
        return np.repeat(grey[..., None], 3, axis=2)
    return np.asarray(image.convert("RGB"))
