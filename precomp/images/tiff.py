"""Read TIFFs of any depth and any number of bands. Pillow reads few of these, and rounds others."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np

from precomp.arrays import Array

if TYPE_CHECKING:
    from tifffile import TiffPage, TiffPageSeries

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2
_QUIET = logging.NullHandler()
"""Without a handler, tifffile's remarks on odd tags would be printed for every file."""


class Description(NamedTuple):
    size: tuple[int, int]
    """This is the width and height as stored."""
    orientation: int
    deep: bool
    bands: int
    plain: bool
    """Pillow reads plain files: 8-bit grey or RGB, and those like CMYK that it converts."""
    decoded_bytes: int
    floats: bool = False


def describe(stream: IO[bytes]) -> Description:
    with _first_image(stream) as (page, image, band_axis):
        shape = list(image.shape)
        bands = 1 if band_axis is None else shape.pop(band_axis)
        turn = page.tags.valueof("Orientation")
        turn = int(turn) if turn in range(1, 9) else 1
        size, deep = (shape[1], shape[0]), page.bitspersample > 8 or page.sampleformat != 1
        usual = 3 if page.photometric == _RGB else 1
        direct = (_BLACK_IS_ZERO, _RGB, _WHITE_IS_ZERO) if deep else (_BLACK_IS_ZERO, _RGB)
        if page.photometric not in direct or page.bitspersample < 8:
            return Description(size, turn, False, 3, True, image.nbytes)
        plain = not deep and bands == usual
        return Description(size, turn, deep, bands, plain, image.nbytes, page.sampleformat == 3)


def decode(stream: IO[bytes]) -> Array:
    """Return `(H, W, bands)` values. GDAL's no-data value becomes NaN, or the lowest integer."""
    with _first_image(stream) as (page, image, band_axis):
        values = image.asarray(maxworkers=1).reshape(image.shape)
        values = values[..., None] if band_axis is None else np.moveaxis(values, band_axis, 2)
        if values.dtype.kind not in "uif":
            raise ValueError(f"its values are {values.dtype}")
        with suppress(TypeError, ValueError):
            missing = values == float(page.tags.valueof("GDAL_NODATA"))
            if values.dtype != np.uint8 and missing.any():
                lowest = math.nan if values.dtype.kind == "f" else np.iinfo(values.dtype).min
                return np.where(missing, values.dtype.type(lowest), values)
        return values


@contextmanager
def _first_image(
    stream: IO[bytes],
) -> Iterator[tuple["TiffPage", "TiffPage | TiffPageSeries", int | None]]:
    """Yield the first page, the image that it starts, and that image's axis of bands.

    Grey pages of one size are the bands of one image. Any other later pages are passed over.
    """
    import tifffile  # It is slow to import, and most datasets have no TIFF.

    logging.getLogger("tifffile").addHandler(_QUIET)
    stream.seek(0)
    with tifffile.TiffFile(stream, is_ome=False) as file:
        page = file.pages.first
        image: Any = page
        if file.pages.is_multipage and file.series[0].ndim == 3 and page.ndim == 2:
            image = file.series[0]
        if image.ndim not in (2, 3):
            raise ValueError("it is a volume")
        if image.ndim == 2:
            yield page, image, None
        elif image is page:
            yield page, image, max(page.axes.find("S"), 0)
        else:  # tifffile writes an (H, W, bands) array as H pages.
            yield page, image, 2 if image.shape[2] < min(image.shape[:2]) else 0
