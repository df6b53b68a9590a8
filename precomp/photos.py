"""Image files as RGB pixels, for the build and for inference alike. It needs no numba."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from precomp.arrays import Array, Bytes
from precomp.text import size_text

Size = tuple[int, int]

MAX_PIXELS = 256_000_000
MAX_FILE_BYTES = 2 * 2**30

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM")
# libjpeg's complaints about lost pixels. It has others, about headers, that do no harm.
_LOST_PIXELS = re.compile(r"premature end|bad (huffman|arithmetic)|instead of RST", re.IGNORECASE)
_JPEG_START, _SCAN, _EXIF_OR_XMP = b"\xff\xd8", b"\xff\xda", b"\xff\xe1"
_DCT_FRAMES = {b"\xff\xc0", b"\xff\xc1", b"\xff\xc2"}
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


@dataclass(frozen=True)
class Photo:
    pixels: Bytes
    """`(H, W, 3)`, of which each stands for a square of `reduction` by `reduction` in the image."""
    size: Size
    """Of the image."""
    reduction: int = 1
    overhang: Size = (0, 0)
    """How far the squares begin before the image's left and top, as they may after a turn."""

    def turned(self, turn: int) -> "Photo":
        """From the way that it lies in its file."""
        if turn not in _TURNS:
            return self
        transpose, down, across = _TURNS[turn]
        width, height = self.size[::-1] if transpose else self.size
        overhang = (across < 0) * (-width % self.reduction), (down < 0) * (-height % self.reduction)
        return Photo(turned(self.pixels, turn), (width, height), self.reduction, overhang)


Detail = Callable[[Size], float]
"""For an image of some size, the largest scale at which it will be seen."""


def stored_photo(file: str, path: str, detail: Detail | None = None) -> tuple[Photo, int]:
    """As it lies in the file, and the EXIF orientation. `file` is for messages.

    With `detail`, it may be reduced by 2, 4 or 8, as far as every view still has a scale below 0.5.
    So the area filter still runs, without which fine patterns would alias.
    """
    data = _contents(file, path)
    if photo := _plain_jpeg(data, detail):
        return photo, 1
    with _decoding(file, data) as image:
        turn = orientation(image)
        if photo := _jpeg(image, data, detail):
            return photo, turn
        stored = _rgb(image)
        if image.format == "TIFF":  # Which Pillow has turned already.
            stored = turned(stored, {6: 8, 8: 6}.get(turn, turn))
    size = stored.shape[1], stored.shape[0]
    if (reduction := _reduction(size, detail)) > 1:
        stored = np.asarray(Image.fromarray(stored).reduce(reduction))
    return Photo(stored, size, reduction), turn


def _reduction(size: Size, detail: Detail | None) -> int:
    if detail is None or min(size) < 16:
        return 1
    if (scale := detail(size)) < 0.25:
        scale = max(scale, detail((size[1], size[0])))  # It may yet be turned.
    return next((factor for factor in (8, 4, 2) if scale * factor < 0.5), 1)


def _header_markers(data: bytes) -> set[bytes]:
    """A JPEG's, before its first scan. There are none unless each segment follows the last."""
    markers, at = set(), 2 if data.startswith(_JPEG_START) else len(data)
    while (marker := data[at : at + 2]) != _SCAN:
        if not (b"\xff\xc0" <= marker < b"\xff\xd0" or _SCAN < marker < b"\xff\xff"):
            return set()
        markers.add(marker)
        at += 2 + int.from_bytes(data[at + 2 : at + 4])
    return markers


def _plain_jpeg(data: bytes, detail: Detail | None) -> Photo | None:
    """A flawless one with no orientation needs no Pillow, which adds a sixth to its decoding."""
    if not (markers := _header_markers(data)) or _EXIF_OR_XMP in markers:
        return None
    with suppress(ValueError, KeyError):
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
        if colours in ("YCbCr", "Gray") and width * height <= MAX_PIXELS:
            return _decoded(data, (width, height), detail)
    return None


def _jpeg(image: Image.Image, data: bytes, detail: Detail | None) -> Photo | None:
    """None for what is left to Pillow."""
    if image.format in ("JPEG", "MPO"):
        try:
            photo = _decoded(data, image.size, detail)
            if image.mode != "CMYK":
                return photo
        except ValueError as error:
            if _LOST_PIXELS.search(str(error)):
                raise
    return None


def _decoded(data: bytes, size: Size, detail: Detail | None) -> Photo:
    # The decoder cannot reduce a lossless JPEG, and would write past the end of its buffer.
    reduction = _reduction(size, detail) if _DCT_FRAMES & _header_markers(data) else 1
    width, height = (-(-side // reduction) for side in size)
    least = {"min_height": height, "min_width": width} if reduction > 1 else {}
    pixels = simplejpeg.decode_jpeg(data, "RGB", strict=True, **least)
    if pixels.shape[:2] != (height, width):
        raise ValueError("the decoders differ on its size")
    return Photo(pixels, size, reduction)


def turned(pixels: Array, turn: int) -> Bytes:
    if turn not in _TURNS:
        return pixels
    transpose, down, across = _TURNS[turn]
    return np.ascontiguousarray((pixels.swapaxes(0, 1) if transpose else pixels)[::down, ::across])


@contextmanager
def opened(file: str, path: str) -> Iterator[tuple[Image.Image, bytes]]:
    """An image and its bytes. Any fault in reading or decoding it becomes a BadSample."""
    data = _contents(file, path)
    with _decoding(file, data) as image:
        yield image, data


def _contents(file: str, path: str) -> bytes:
    try:
        if (size := Path(path).stat().st_size) > MAX_FILE_BYTES:
            raise BadSample(
                "image too large",
                f"{file} has {size_text(size)}, past the limit of 2 GiB for an image file. "
                "Scale it down or cut it into tiles.",
            )
        return Path(path).read_bytes()
    except OSError as error:
        detail = f"{file} cannot be read: {error.strerror}. Check it and its permissions."
        raise BadSample("unreadable image", detail) from error


@contextmanager
def _decoding(file: str, data: bytes) -> Iterator[Image.Image]:
    try:
        with strict_pillow(), Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise BadSample(
                    "image too large",
                    f"{file} is {image.width}x{image.height}, past the limit of "
                    f"{MAX_PIXELS // 10**6} megapixels. Scale it down or cut it into tiles.",
                )
            yield image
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


def _rgb(image: Image.Image) -> Bytes:
    if image.mode == "F":
        raise ValueError("its pixels are floats, whose range is unknown")
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16 bits at 255.
        grey = (np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8)
        return np.repeat(grey[..., None], 3, axis=2)
    return np.asarray(image.convert("RGB"))
