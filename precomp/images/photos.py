"""Decode image files to RGB, for the build and for inference alike. This needs no numba."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from precomp.arrays import Array, Bytes
from precomp.errors import DataError
from precomp.images import jpegs, tiff
from precomp.images.bands import UnusableValues, clipped_share, to_rgb
from precomp.images.headers import exif_orientation, read_header
from precomp.text.formatting import size_text
from precomp_schemas.recipe import Recipe

Size = tuple[int, int]

MAX_PIXELS = 256_000_000
MAX_FILE_BYTES = 2 * 2**30
MAX_DECODED_BYTES = 4 * 2**30

FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM")
_NO_MEMORY = re.compile("Insufficient memory|bad_alloc")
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
    """An image cannot be used. The `reason` is one of a few, and is counted."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason
        self.detail = detail


@dataclass(frozen=True)
class Photo:
    pixels: Bytes
    """Each of these `(H, W, 3)` pixels stands for `reduction` by `reduction` of the image's."""
    size: Size
    """This is the width and height of the image itself."""
    reduction: int = 1
    overhang: Size = (0, 0)
    """After a turn, the reduced pixels may begin this far before the image's left and top."""
    clipped: float = 0.0
    """This share of the image's values lay outside the value window."""

    def turned(self, turn: int) -> "Photo":
        """Return this photo upright, given its EXIF orientation."""
        if turn not in _TURNS:
            return self
        transpose, down, across = _TURNS[turn]
        width, height = self.size[::-1] if transpose else self.size
        overhang = (across < 0) * (-width % self.reduction), (down < 0) * (-height % self.reduction)
        pixels = turned(self.pixels, turn)
        return replace(self, pixels=pixels, size=(width, height), overhang=overhang)


Detail = Callable[[Size], float]
"""This returns the largest scale at which an image of some size will be seen."""


def stored_photo(
    file: str, path: str, recipe: Recipe, detail: Detail | None = None
) -> tuple[Photo, int]:
    """Return a photo as it lies in its file, and its EXIF orientation. `file` is for messages.

    With `detail`, it may be reduced by 2, 4 or 8, as far as every view still has a scale below 0.5.
    So the area filter still runs, without which fine patterns would alias.
    """
    data, settings, clipped = _contents(file, path), recipe.pixels, 0.0
    reduction = partial(_reduction, detail=detail)
    if not settings.bands and (jpeg := jpegs.decode_plain(data, reduction, MAX_PIXELS)):
        return Photo(*jpeg), 1
    if recipe.version > 1 and (settings.bands or not read_header(io.BytesIO(data)).plain):
        with _as_bad_sample(file, data):
            values, turn = _values(file, data)
            stored, clipped = to_rgb(values, settings), clipped_share(values, settings)
    else:
        with _decoding(file, data, xmp=recipe.version == 1) as image:
            turn = _with_xmp(image) if recipe.version == 1 else orientation(image)
            if jpeg := jpegs.decode_opened(image, data, reduction):
                return Photo(*jpeg), turn
            stored = as_stored(_rgb(image), image, turn)
    size = stored.shape[1], stored.shape[0]
    if (factor := reduction(size)) > 1:
        stored = np.asarray(Image.fromarray(stored).reduce(factor))
    return Photo(stored, size, factor, clipped=clipped), turn


def stored_values(file: str, path: str) -> Array:
    """Return an image's own values as `(H, W, bands)`, as it lies in its file."""
    data = _contents(file, path)
    with _as_bad_sample(file, data):
        return _values(file, data)[0]


def _values(file: str, data: bytes) -> tuple[Array, int]:
    """Return `(H, W, bands)` values as they lie in the file, and the EXIF orientation."""
    header = read_header(stream := io.BytesIO(data))
    if header.tiff and not header.plain:
        found = tiff.describe(stream)
        _check_pixels(file, found.size)
        if found.decoded_bytes > MAX_DECODED_BYTES:
            raise _too_large(f"{file} unpacks to {size_text(found.decoded_bytes)}", "4 GiB")
        return tiff.decode(stream), found.orientation
    with _decoding(file, data) as image:
        turn = orientation(image)
        if header.deep:  # Pillow would round colours to 8 bits, and rescale a PGM.
            image.load()  # It says what is wrong with a file, where OpenCV prints to the terminal.
            values = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
            if values is None:
                raise ValueError("OpenCV cannot read its values")
            if values.ndim == 2:
                return values[..., None], turn
            return values[..., [0, 3] if header.bands == 2 else [2, 1, 0, 3][: header.bands]], turn
        if jpeg := jpegs.decode_opened(image, data, lambda _: 1):
            return jpeg[0], turn
        pixels = np.asarray(image if image.mode in ("LA", "RGBA") else image.convert("RGB"))
        return as_stored(pixels, image, turn), turn


def as_stored(pixels: Bytes, image: Image.Image, turn: int) -> Bytes:
    """Undo the turn that Pillow gives a TIFF as it decodes it."""
    return turned(pixels, {6: 8, 8: 6}.get(turn, turn)) if image.format == "TIFF" else pixels


def _reduction(size: Size, detail: Detail | None) -> int:
    if detail is None or min(size) < 16:
        return 1
    if (scale := detail(size)) < 0.25:
        scale = max(scale, detail((size[1], size[0])))  # It may yet be turned.
    return next((factor for factor in (8, 4, 2) if scale * factor < 0.5), 1)


def turned(pixels: Array, turn: int) -> Bytes:
    if turn not in _TURNS:
        return pixels
    transpose, down, across = _TURNS[turn]
    return np.ascontiguousarray((pixels.swapaxes(0, 1) if transpose else pixels)[::down, ::across])


@contextmanager
def opened(file: str, path: str) -> Iterator[tuple[Image.Image, bytes]]:
    """Yield an image and its bytes. Any fault in reading or decoding it becomes a BadSample."""
    data = _contents(file, path)
    with _decoding(file, data) as image:
        yield image, data


def _contents(file: str, path: str) -> bytes:
    try:
        if (size := Path(path).stat().st_size) > MAX_FILE_BYTES:
            raise _too_large(f"{file} has {size_text(size)}", "2 GiB for an image file")
        return Path(path).read_bytes()
    except OSError as error:
        detail = f"{file} cannot be read: {error.strerror}. Check it and its permissions."
        raise BadSample("unreadable image", detail) from error


def _check_pixels(file: str, size: Size) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise _too_large(f"{file} is {size[0]}x{size[1]}", f"{MAX_PIXELS // 10**6} megapixels")


def _too_large(what: str, limit: str) -> BadSample:
    detail = f"{what}, past the limit of {limit}. Scale it down or cut it into tiles."
    return BadSample("image too large", detail)


@contextmanager
def _decoding(file: str, data: bytes, xmp: bool = False) -> Iterator[Image.Image]:
    with (
        _as_bad_sample(file, data),
        strict_pillow(),
        Image.open(io.BytesIO(data), formats=FORMATS) as image,
    ):
        _check_pixels(file, image.size)
        if not xmp:
            _forget_xmp(image)
        yield image


@contextmanager
def naming_memory_errors(file: str) -> Iterator[None]:
    """Stop with the file's name if memory runs out. That depends on the machine, not the file."""
    try:
        yield
    except (MemoryError, cv2.error) as error:
        if isinstance(error, cv2.error) and not _NO_MEMORY.search(str(error)):
            raise
        raise DataError(
            f"Memory ran out on {file}. Scale it down or cut it into tiles, or allow more memory. "
            "A build needs less with fewer --workers."
        ) from error


@contextmanager
def _as_bad_sample(file: str, data: bytes) -> Iterator[None]:
    try:
        with naming_memory_errors(file):
            yield
    except (BadSample, DataError):
        raise
    except UnusableValues as error:
        raise BadSample(error.reason, f"{file} {error}") from error
    except Exception as error:  # The decoders raise many kinds.
        cause = f"cannot be decoded ({error})"
        if isinstance(error, UnidentifiedImageError):
            cause = f"is not a {', '.join(FORMATS[:-1])} or {FORMATS[-1]} image"
        detail = f"{file} {cause if data else 'is empty'}. Replace it with a whole copy."
        raise BadSample("damaged image", detail) from error


@contextmanager
def strict_pillow() -> Iterator[None]:
    """Make Pillow refuse truncated images, which training scripts often let it fill with grey.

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
    """Return the EXIF orientation, from 1 to 8. One in XMP does not count."""
    if image.format == "PNG":  # Its EXIF may follow the pixels, whose faults must not pass here.
        image.load()
    if isinstance(exif := image.info.get("exif"), bytes):
        return exif_orientation(exif)
    _forget_xmp(image)
    return _with_xmp(image)


def _with_xmp(image: Image.Image) -> int:
    """Return the orientation as Pillow has it: from EXIF, or else from XMP."""
    if image.format == "PNG":
        image.load()
    try:
        value = image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # Viewers show a photo with broken EXIF as it is stored.
        return 1
    return value if isinstance(value, int) and value in _TURNS else 1


def _forget_xmp(image: Image.Image) -> None:
    for key in ("xmp", "XML:com.adobe.xmp"):
        image.info.pop(key, None)


def _rgb(image: Image.Image) -> Bytes:
    """Deep images come here only for a dataset of recipe version 1, which kept the high byte."""
    if image.mode == "F":
        raise ValueError("its pixels are floats, whose range is unknown")
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16 bits at 255.
        grey = (np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8)
        return np.repeat(grey[..., None], 3, axis=2)
    return np.asarray(image.convert("RGB"))
