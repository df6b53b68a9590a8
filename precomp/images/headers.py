"""Read what an image's header says about its pixels. Planning does this for every image."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, NamedTuple

from PIL import Image

from precomp.images import tiff

_ORIENTATION_TAG, _SHORT = 0x0112, 3
_EXIF = b"Exif\0\0"
_PNG_BANDS = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}
_WEBP_ALPHA, _WEBP_EXIF = 0x10, 0x08


class Header(NamedTuple):
    orientation: int = 1
    """The EXIF orientation is from 1 to 8."""
    deep: bool = False
    """A deep image's values are anything but unsigned integers of up to 8 bits."""
    bands: int = 3
    tiff: bool = False
    plain: bool = True
    """Pillow gives a plain image's RGB without loss."""
    floats: bool = False

    @property
    def extra_bands(self) -> bool:
        """Return whether the image is neither grey nor RGB."""
        return self.bands not in (1, 3)


ORDINARY = Header()


def read_header(stream: IO[bytes]) -> Header:
    """Return a file's header. A damaged one counts as ordinary, and decoding reports it."""
    start = stream.read(32)
    with suppress(Exception):  # The libraries raise many kinds.
        if start.startswith(b"\xff\xd8"):
            turn = _jpeg_orientation(stream)
            return ORDINARY if turn == 1 else Header(turn)
        if start.startswith(b"\x89PNG"):
            deep = start[24] > 8
            return Header(_png_orientation(stream), deep, _PNG_BANDS[start[25]], plain=not deep)
        stream.seek(0)
        if start.startswith(tiff.SIGNATURES):
            found = tiff.describe(stream)
            return Header(
                found.orientation, found.deep, found.bands, True, found.plain, found.floats
            )
        if start[8:16] == b"WEBPVP8X":
            exif = Image.open(stream).info.get("exif", b"") if start[20] & _WEBP_EXIF else b""
            return Header(exif_orientation(exif), bands=4 if start[20] & _WEBP_ALPHA else 3)
        if re.match(rb"P[2356f]\s", start):
            largest = re.sub(rb"#.*", b"", stream.read(4096)).split()[3]
            deep = start.startswith(b"Pf") or int(largest) > 255
            return Header(deep=deep, plain=not deep, floats=start.startswith(b"Pf"))
    return ORDINARY


def exif_orientation(exif: bytes) -> int:
    """Return the orientation in an EXIF block, or 1 if it has none or is broken.

    Pillow's `getexif` falls back on XMP, which viewers and OpenCV ignore, and is far slower.
    """
    while exif.startswith(_EXIF):
        exif = exif.removeprefix(_EXIF)
    order = "<" if exif.startswith(b"II") else ">"
    with suppress(struct.error):
        (start,) = struct.unpack_from(f"{order}I", exif, 4)
        (count,) = struct.unpack_from(f"{order}H", exif, start)
        for at in range(start + 2, start + 2 + 12 * count, 12):
            tag, kind = struct.unpack_from(f"{order}HH", exif, at)
            if tag == _ORIENTATION_TAG:
                (value,) = struct.unpack_from(
                    order + ("H" if kind == _SHORT else "I"), exif, at + 8
                )
                return int(value) if 1 <= value <= 8 else 1
    return 1


def jpeg_segments(stream: IO[bytes]) -> Iterator[tuple[int, int]]:
    """Yield each segment's marker and length, with the stream at its contents.

    The last is the first scan's, unless something other than a segment comes before that.
    """
    at = 2
    while stream.seek(at) and len(start := stream.read(4)) == 4:
        marker, length = struct.unpack(">HH", start)
        if not (0xFFC0 <= marker < 0xFFD0 or 0xFFDA <= marker < 0xFFFF) or length < 2:
            return
        yield marker, length - 2
        if marker == 0xFFDA:
            return
        at += 2 + length


def _jpeg_orientation(stream: IO[bytes]) -> int:
    for marker, length in jpeg_segments(stream):
        if marker == 0xFFE1 and stream.read(len(_EXIF)) == _EXIF:
            return exif_orientation(stream.read(length))
        if marker < 0xFFD0:  # The frame and its tables, which follow the metadata.
            break
    return 1


def _png_orientation(stream: IO[bytes]) -> int:
    """Only the chunks before the pixels are searched."""
    at = 8
    while stream.seek(at) and len(start := stream.read(8)) == 8 and start[4:] != b"IDAT":
        length = int.from_bytes(start[:4])
        if start[4:] == b"eXIf":
            return exif_orientation(stream.read(min(length, 2**16)))
        at += 12 + length
    return 1
