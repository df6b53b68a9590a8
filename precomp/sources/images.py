"""A record's image, in the orientation and at the size that its labels refer to."""

import math

from precomp.photos import MAX_PIXELS, BadSample, Detail, Photo, opened, orientation, stored_photo
from precomp.sources.record import Record
from precomp_schemas.recipe import Recipe


def read_image(record: Record, recipe: Recipe, detail: Detail | None = None) -> Photo:
    """Its size is the record's, unless the recipe rescales the labels."""
    stored, turn = stored_photo(record.file, record.path, detail)
    if recipe.exif == "ignore" or (turn >= 5 and _fits_unturned(stored.size, record.size)):
        turn = 1
    photo = stored.turned(turn)
    _check_size(record, photo.size, recipe.rescale_labels)
    return photo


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
