"""Whether a label image that could hold either ids or colours holds the one or the other.

One image often cannot say: all 0 is both the first id and black. So the dataset's labels decide
together, for each way of storing pixels.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import get_args

import numpy as np

from precomp.arrays import Array, Bytes, Ints
from precomp.sources.classes import ClassTable, Colour, PixelForm
from precomp_schemas.recipe import IGNORE

GREYS = np.array([(n, n, n, 255) for n in range(256)], np.uint8)

_BLACK = 0, 0, 0
_NEAR = 3
"""In each channel, between a palette's colour and the table's."""
_BLURRED_IDS = 32
"""Ids in a JPEG stay below this, and would all snap to black."""
_ENOUGH = 16
"""Labels that tell."""


@dataclass(frozen=True)
class LabelImage:
    values: Array
    """`(H, W)` ids or palette indices, or else `(H, W, 4)` RGBA."""
    palette: Bytes | None
    lossy: bool

    @property
    def form(self) -> PixelForm:
        return "rgb" if self.values.ndim == 3 else "grey" if self.palette is None else "palette"

    def ids(self) -> Array | None:
        """None if it is in colour. Some tools save ids in three equal channels."""
        if self.values.ndim == 2:
            return self.values
        for some in (self.values[::16, ::16], self.values):
            if (some[..., :2] != some[..., 1:3]).any():
                return None
        return self.values[..., 0]

    def colours(self) -> Bytes:
        if self.values.ndim == 3:
            return self.values
        colours: Bytes = (GREYS if self.palette is None else self.palette)[self.values.clip(0, 255)]
        return colours


def meaning(image: LabelImage, table: ClassTable) -> Array | None:
    """Its ids or its colours. None if it is in colour and the table has none."""
    ids = image.ids() if table.ids else None
    if ids is None or not table.colours:
        return image.colours() if table.colours else ids
    if image.palette is None:
        told = _greys_are_colours(image, ids, table)
        by_colour = image.form in table.coloured if told is None else told
    else:
        by_colour = "palette" in table.coloured and not _in_order(image.palette, ids, table)
    return image.colours() if by_colour else ids


def coloured_forms(images: Iterable[LabelImage], table: ClassTable) -> tuple[PixelForm, ...]:
    """The forms in which these labels hold colours. It reads only as many as it needs."""
    votes: Counter[tuple[PixelForm, bool]] = Counter()
    for image in images:
        if (ids := image.ids()) is None:
            told: bool | None = True
        elif image.palette is None:
            told = _greys_are_colours(image, ids, table)
        else:
            told = _palette_fits(image.palette, ids, table)
        if told is not None:
            votes[image.form, told] += 1
        if votes.total() == _ENOUGH:
            break

    def coloured(form: PixelForm) -> bool:
        colours, ids = votes[form, True], votes[form, False]
        if form == "palette":  # One that has nothing to do with the table may meet it by chance.
            return colours >= 9 * ids
        return colours > ids if colours != ids else form == "rgb" or _all_grey(table)

    return tuple(filter(coloured, get_args(PixelForm)))


def _pixels(ids: Array) -> Ints:
    """Of each value. The last count is of all above 255."""
    return np.bincount(ids.astype(np.int64).clip(0, 256).ravel(), minlength=257)


def _all_grey(table: ClassTable) -> bool:
    return all(len(set(colour)) == 1 for colour, _ in table.colours)


def _greys_are_colours(image: LabelImage, ids: Array, table: ClassTable) -> bool | None:
    """For an image with only greys. None if it reads as well either way."""
    if ids.dtype != np.uint8:
        return False
    used = np.flatnonzero(_pixels(ids)).tolist()
    as_colours = {(value,) * 3 for value in used} <= dict(table.colours).keys()
    as_ids = set(used) <= {IGNORE, *dict(table.ids)}
    if image.lossy:
        as_ids = used[-1] < _BLURRED_IDS
    if as_colours and as_ids:
        return None
    return as_colours or (not as_ids and (image.form == "rgb" or image.lossy or _all_grey(table)))


def _palette_fits(palette: Bytes, ids: Array, table: ClassTable) -> bool | None:
    """Whether most of it shows the table's colours. Black tells nothing: most palettes have it."""
    pixels = _pixels(ids)[:IGNORE] * palette[:IGNORE, :3].any(axis=1)
    if not pixels.any():
        return None
    known = np.array([colour for colour, _ in table.colours if colour != _BLACK]).reshape(-1, 3)
    near = (abs(palette[:IGNORE, None, :3] - known) <= _NEAR).all(axis=2).any(axis=1)
    return bool(2 * pixels[near].sum() > pixels.sum())


def _in_order(palette: Bytes, ids: Array, table: ClassTable) -> bool:
    """Whether each index has its own class's colour. 255 is then ignore, in any colour."""
    by_id, by_colour = dict(table.ids), dict(table.colours)
    for value in np.flatnonzero(_pixels(ids)).tolist():
        colour: Colour = tuple(palette[value, :3].tolist())
        if by_colour.get(colour, None if value == IGNORE else -1) != by_id.get(value):
            return False
        if value not in by_id and value != IGNORE:
            return False
    return True
