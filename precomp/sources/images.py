"""A record's image, in the orientation and at the size that its labels refer to."""

import math

from precomp.arrays import Bytes
from precomp.photos import MAX_PIXELS, BadSample, opened, orientation, stored_pixels, turned
from precomp.sources.record import Record
from precomp_schemas.recipe import Recipe


def read_image(record: Record, recipe: Recipe) -> Bytes:
    """`(H, W, 3)`. Its size is the record's, unless the recipe rescales the labels."""
    stored, turn = stored_pixels(record.file, record.path)
    size = stored.shape[1], stored.shape[0]
    if recipe.exif == "ignore" or (turn >= 5 and _fits_unturned(size, record.size)):
        turn = 1
    pixels = turned(stored, turn)
    _check_size(record, (pixels.shape[1], pixels.shape[0]), recipe.rescale_labels)
    return pixels


def image_size(record: Record, recipe: Recipe) -> tuple[int, int]:
    """What `read_image` would give a record that declares none, from the header alone."""
    with opened(record.file, record.path) as (image, _):
        width, height = image.size
        # Looking for a PNG's EXIF decodes it, and Pillow gives a TIFF's size as it is when upright.
        turn = 1 if image.format == "PNG" and "exif" not in image.info else orientation(image)
        swapped = turn >= 5 and (recipe.exif == "ignore") == (image.format == "TIFF")
    return (height, width) if swapped else (width, height)


def _fits_unturned(size: tuple[int, int], declared: tuple[int, int] | None) -> bool:
    """Whether both are wide, or both tall."""
    return declared is not None and (size[0] - size[1]) * (declared[0] - declared[1]) > 0


def _check_size(record: Record, size: tuple[int, int], rescale: bool) -> None:
    declared = record.size
    if declared is None or declared == size:
        return
    if declared == size[::-1]:
        way_out = "Turn the image as it was when labelled, or mend its width and height."
    elif math.prod(declared) > MAX_PIXELS:
        way_out = "Mend its width and height."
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
