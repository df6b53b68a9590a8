"""Read a record's image, in the orientation and at the size that its labels refer to."""

import math

from PIL import Image

from precomp.images import tiff
from precomp.images.headers import ORDINARY, Header, read_header
from precomp.images.photos import (
    FORMATS,
    MAX_PIXELS,
    BadSample,
    Detail,
    Photo,
    Size,
    stored_photo,
    strict_pillow,
)
from precomp.sources.record import Record
from precomp_schemas.recipe import Recipe


def read_image(record: Record, recipe: Recipe, detail: Detail | None = None) -> Photo:
    """Return the record's photo. Its size is the record's, unless the recipe rescales labels."""
    stored, turn = stored_photo(record.file, record.path, recipe, detail)
    photo = stored.turned(applied_orientation(record, recipe, stored.size, turn))
    _check_size(record, photo.size, recipe.rescale_labels)
    return photo


def image_size(record: Record, recipe: Recipe) -> Size:
    """Return the size that `read_image` would give, from the header alone. Raises BadSample."""
    size = stored_size(record.path)
    turn = applied_orientation(record, recipe, size, file_header(record.path).orientation)
    return size[::-1] if turn >= 5 else size


def file_header(path: str) -> Header:
    """Read an image's header. An unreadable file counts as ordinary, and decoding reports it."""
    try:
        with open(path, "rb", buffering=4096) as stream:
            return read_header(stream)
    except OSError:
        return ORDINARY


def stored_size(path: str) -> Size:
    """Return an image's width and height before any EXIF rotation. Raises BadSample."""
    try:
        with open(path, "rb") as stream:
            if stream.read(4) in tiff.SIGNATURES:
                return tiff.describe(stream).size
            with strict_pillow(), Image.open(stream, formats=FORMATS) as image:
                return image.size
    except Exception as error:  # The libraries raise many kinds.
        raise BadSample("damaged image", f"{path} has no readable header.") from error


def agreement(size: Size, declared: Size | None) -> int:
    """Return 1 if both are wide or both tall, -1 if one is each, and 0 if that says nothing."""
    product = (size[0] - size[1]) * (declared[0] - declared[1]) if declared else 0
    return (product > 0) - (product < 0)


def applied_orientation(record: Record, recipe: Recipe, size: Size, orientation: int) -> int:
    """Return the orientation to apply. A declared size overrides the dataset's setting."""
    if recipe.exif == "ignore":
        return 1
    if orientation >= 5 and (fits_unturned := agreement(size, record.size)):
        return 1 if fits_unturned > 0 else orientation
    return 1 if record.exif_ignored or recipe.exif == "stored" else orientation


def _check_size(record: Record, size: tuple[int, int], rescale: bool) -> None:
    declared = record.size
    if declared is None or declared == size:
        return
    if declared == size[::-1]:
        way_out = "Turn the image as it was when labelled, or correct its width and height."
    elif math.prod(declared) > MAX_PIXELS:
        way_out = "Correct its width and height."
    elif rescale:
        return
    else:
        way_out = "If the images were resized after labelling, add --set rescale_labels=true."
    raise BadSample(
        "wrong image size",
        f"{record.file} is {size[0]}x{size[1]}, but "
        f"{record.label.file + ' is' if record.label else 'its annotations say'} "
        f"{declared[0]}x{declared[1]}. {way_out}",
    )
