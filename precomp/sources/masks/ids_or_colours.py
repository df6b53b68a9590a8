"""Decide whether a label image that could hold either ids or colours holds ids or colours.

One image often cannot say: all 0 is both the first id and black. So the dataset's labels decide
together, for each way of storing pixels.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import get_args

import numpy as np

from precomp.arrays import Array, Bytes, Ints
from precomp.sources.classes.table import ClassTable, Colour, PixelForm
from precomp.sources.masks.channels import BLACK, NEAR, LabelImage, stray_pixels
from precomp_schemas.recipe import IGNORE

_BLURRED_IDS = 32
"""Ids in a JPEG stay below this, and would all snap to black."""


def ids_or_colours(image: LabelImage, table: ClassTable) -> Array | None:
    """Return its ids or its colours, or None if it is in colour and the table has none."""
    encoding = table.encoding
    if table.grey_levels and len(table.ids) == 2 and not encoding.alpha and image.is_painted:
        encoding = replace(encoding, alpha=True)  # The dataset's sample missed this file.
    ids = image.greys(encoding) if table.ids else None
    if ids is None or not table.colours:
        return image.colours(table.encoding) if table.colours else ids
    if image.palette is None:
        own = _greys_are_colours(image, ids, table)
        by_colour = image.form in table.coloured if own is None else own
    else:
        by_colour = "palette" in table.coloured and not _in_order(image.palette, ids, table)
    return image.colours(table.encoding) if by_colour else ids


def coloured_forms(images: Iterable[LabelImage], table: ClassTable) -> tuple[PixelForm, ...]:
    """Return the forms in which these labels hold colours.

    A form whose labels all read both ways follows the dataset's other labels.
    """
    votes: Counter[tuple[PixelForm, bool]] = Counter()
    both_ways = 0  # Palettes that give each id its class's colour.
    for image in images:
        if (ids := image.greys(table.encoding)) is None:
            vote: bool | None = True
        elif image.palette is None:
            vote = _greys_are_colours(image, ids, table)
        else:
            vote = _palette_fits(image.palette, ids, table)
            both_ways += bool(vote) and _in_order(image.palette, ids, table)
        if vote is not None:
            votes[image.form, vote] += 1

    def coloured(form: PixelForm) -> bool:
        colours, ids = votes[form, True], votes[form, False]
        if form == "palette" and colours + ids:  # Any palette may meet the table by chance.
            return colours >= 9 * ids
        if colours == ids:
            colours = sum(n for (_, vote), n in votes.items() if vote) - both_ways
            ids = sum(n for (_, vote), n in votes.items() if not vote)
            ids += both_ways * (form == "grey")
        return colours > ids if colours != ids else form != "grey" or _all_grey(table)

    return tuple(filter(coloured, get_args(PixelForm)))


def _pixels(ids: Array) -> Ints:
    """Count the pixels of each value of a uint8 image."""
    return np.bincount(ids.ravel(), minlength=256)


def _all_grey(table: ClassTable) -> bool:
    return all(len(set(colour)) == 1 for colour, _ in table.colours)


def _greys_are_colours(image: LabelImage, ids: Array, table: ClassTable) -> bool | None:
    """Judge an image that has only greys. Return None if it fits both readings, or neither."""
    if ids.dtype != np.uint8:
        return False
    pixels, enough = _pixels(ids), ids.size - stray_pixels(ids)
    greys = [colour[0] for colour, _ in table.colours if len(set(colour)) == 1]
    in_colours = pixels[greys].sum()
    in_ids = pixels[list({IGNORE, *(value for value, _ in table.ids if value < 256)})].sum()
    as_colours, as_ids = in_colours >= enough, in_ids >= enough
    if image.lossy:
        as_ids = not pixels[_BLURRED_IDS:].any()
        as_colours = as_colours or not as_ids
    elif not as_colours and in_ids > in_colours and image.form == "grey" and not _all_grey(table):
        return False  # As colours, unknown ids would snap to black.
    return None if as_colours == as_ids else bool(as_colours)


def _palette_fits(palette: Bytes, ids: Array, table: ClassTable) -> bool | None:
    """Return whether most pixels that are not black show the table's colours."""
    pixels = _pixels(ids)[:IGNORE] * palette[:IGNORE, :3].any(axis=1)
    if not pixels.any():
        return None
    known = np.array([colour for colour, _ in table.colours if colour != BLACK]).reshape(-1, 3)
    near = (abs(palette[:IGNORE, None, :3] - known) <= NEAR).all(axis=2).any(axis=1)
    return bool(2 * pixels[near].sum() > pixels.sum())


def _in_order(palette: Bytes, ids: Array, table: ClassTable) -> bool:
    """Return whether each index has its own class's colour. 255 is then ignore, in any colour."""
    by_id, by_colour = dict(table.ids), dict(table.colours)
    for value in np.flatnonzero(_pixels(ids)).tolist():
        colour: Colour = tuple(palette[value, :3].tolist())
        if by_colour.get(colour, None if value == IGNORE else -1) != by_id.get(value):
            return False
        if value not in by_id and value != IGNORE:
            return False
    return True
