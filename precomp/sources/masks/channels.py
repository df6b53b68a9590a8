"""A label image keeps its values in a channel, in its alpha or in its palette.

One image often cannot show this, so a sample of the dataset's labels decides for all of them.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from precomp.arrays import Array, Bytes
from precomp.sources.classes.numbering import is_background
from precomp.sources.classes.table import ClassTable, Colour, Encoding, PixelForm, voc_table

GREYS = np.array([(n, n, n, 255) for n in range(256)], np.uint8)
BLACK, WHITE = (0, 0, 0), (255, 255, 255)
NEAR = 3
"""Colours this close in each channel count as one while a dataset's encoding is detected."""

_GREY_TINT = 16, 16, 16
_PHOTO = -1, -1, -1
"""This stands for the colour of a cut-out photo, which has too many to be a label."""


@dataclass(frozen=True)
class LabelImage:
    values: Array
    """These are `(H, W)` numbers or palette indices, or else `(H, W, 4)` RGBA."""
    palette: Bytes | None = None
    lossy: bool = False
    one_bit: bool = False

    @property
    def form(self) -> PixelForm:
        return "rgb" if self.values.ndim == 3 else "grey" if self.palette is None else "palette"

    @property
    def blank(self) -> bool:
        """Return whether it is all black, white or transparent, and so shows no encoding."""
        values = self.values
        if values.ndim == 3 and not values[..., 3].any():
            return True
        corner = replace(self, values=values[:1, :1]).colours(Encoding())[0, 0, :3]
        if tuple(corner) not in (BLACK, WHITE):
            return False
        return not any((part != values[0, 0]).any() for part in (values[::16, ::16], values))

    def colours(self, encoding: Encoding) -> Bytes:
        """Return `(H, W, 4)` RGBA."""
        if self.values.ndim == 2:
            table = GREYS if self.palette is None else self.palette
            return np.take(table, self._integers(fractions=False), axis=0, mode="clip")
        if encoding.transparent_colour is None:
            return self.values
        return np.where(
            self.values[..., 3:] == 0,
            np.array((*encoding.transparent_colour, 255), np.uint8),
            self.values,
        )

    def greys(self, encoding: Encoding) -> Array | None:
        """Return one uint8 or uint16 a pixel, or None if the image is in colour."""
        values = self.values
        if self.palette is not None and encoding.palette_brightness:
            return np.take(self.palette[:, :3].max(axis=1), values)
        if values.ndim == 3:
            if encoding.alpha and _single_colour(values):
                return np.ascontiguousarray(values[..., 3])
            if encoding.tint is None and _coloured(values[::16, ::16]) > stray_pixels(values):
                return None
            return (
                _brightest(values) if _tint(values) in (_GREY_TINT, encoding.tint or ()) else None
            )
        return self._integers(encoding.fractions)

    def _integers(self, fractions: bool) -> Array:
        if self.values.dtype in (np.uint8, np.uint16):
            return self.values
        values: Array = np.rint(np.nan_to_num(self.values) * (255 if fractions else 1))
        return values.clip(0, 65535).astype(np.uint8 if values.max() < 256 else np.uint16)

    @property
    def is_painted(self) -> bool:
        """Return whether it is one colour, other than black, on a transparent background."""
        return self.values.ndim == 3 and _single_colour(self.values) not in (None, BLACK)

    def void(self, encoding: Encoding) -> Array | None:
        """Return where a float or signed image has NaN, a negative number or a blend of two ids."""
        if self.values.dtype.kind == "u":
            return None
        void: Array = ~(self.values >= 0)
        if not encoding.fractions and not (self.values >= 32).any():
            void |= abs(self.values - np.rint(self.values)) > 0.01
        return void


def stray_pixels(values: Array) -> int:
    """Return how many odd pixels an image may have without changing how it is read."""
    return min(16, int(values.shape[0] * values.shape[1]) // 1000)


def is_common(count: int, total: int) -> bool:
    """Return whether `count` of `total` files are too many to be outliers."""
    return count > 0 and (4 * count >= total or (count > 1 and 50 * count >= total))


def _coloured(rgba: Bytes) -> int:
    return int(np.count_nonzero((rgba[..., 0] != rgba[..., 1]) | (rgba[..., 1] != rgba[..., 2])))


def _brightest(rgba: Bytes) -> Bytes:
    return np.maximum(np.maximum(rgba[..., 0], rgba[..., 1]), rgba[..., 2])


def _tint(rgba: Bytes) -> Colour | None:
    """Return the one hue of which all pixels are shades, in sixteenths, or None."""
    if _coloured(rgba) <= stray_pixels(rgba):
        return _GREY_TINT
    channels = cv2.split(rgba)[:3]
    peaks = np.array([channel.max() for channel in channels])
    shares, brightest = peaks / peaks.max(), channels[int(peaks.argmax())]
    for channel, share in zip(channels, shares, strict=True):
        rounding = int(0 < share < 1)
        if cv2.absdiff(channel, cv2.convertScaleAbs(brightest, alpha=share)).max() > rounding:
            return None
    red, green, blue = np.rint(16 * shares).astype(int).tolist()
    return red, green, blue


def _single_colour(rgba: Bytes) -> Colour | None:
    """Return the one colour that is painted on a transparent background, or None."""
    alpha = rgba[..., 3]
    most = alpha.max()
    if most == 0:
        return BLACK
    if np.count_nonzero(alpha < most) <= stray_pixels(rgba):
        return None
    visible = rgba[alpha > most // 2][:, :3]
    colours, counts = np.unique(visible[:: len(visible) // 4096 + 1], axis=0, return_counts=True)
    if counts.max() >= 0.99 * counts.sum():
        paint: Colour = tuple(colours[counts.argmax()].tolist())
        return paint
    return _PHOTO if len(colours) > 256 else None


def detect_encoding(
    images: Iterable[LabelImage], table: ClassTable | None
) -> tuple[Encoding, bool]:
    """Return how these labels keep their values, and whether they are in colour. None is blank."""
    votes = _EncodingVotes(table)
    for image in images:
        votes.add(image)
    return votes.encoding()


def _majority(votes: Counter[Colour | None]) -> Colour | None:
    """Return what all files but odd ones vote for, or None."""
    for colour, count in votes.most_common(1):
        if not is_common(votes.total() - count, votes.total()):
            return colour
    return None


class _EncodingVotes:
    def __init__(self, table: ClassTable | None) -> None:
        self._table = table
        self._two_classes = table is None or len(table.classes) <= 2
        self._files = self._transparent = 0
        self._paints: Counter[Colour | None] = Counter()
        self._tints: Counter[Colour | None] = Counter()
        """This counts the hues of files that are not grey. None stands for several hues."""
        self._painted_tints: Counter[Colour | None] = Counter()
        """This counts the hues of files that may keep their values in alpha."""
        self._palette_tints: Counter[Colour | None] = Counter()
        self._shades: dict[int, Counter[int]] = defaultdict(Counter)
        """For each palette index, this counts the files that give it each brightness."""
        self._index_pixels = np.zeros(256, np.int64)
        self._floats: Counter[str] = Counter()

    def add(self, image: LabelImage) -> None:
        self._files += 1
        values = image.values
        if image.palette is not None:
            pixels = np.bincount(values.ravel(), minlength=256)
            used = np.flatnonzero(pixels)
            self._index_pixels += pixels
            self._palette_tints[_tint(image.palette[None, used])] += 1
            for index in used.tolist():
                self._shades[index][int(image.palette[index, :3].max())] += 1
        elif values.dtype.kind == "f":
            between = np.count_nonzero((values > 0.001) & (values < 0.999)) > stray_pixels(values)
            self._floats["large" if (values > 1.001).any() else "fractions" if between else ""] += 1
        elif values.ndim == 3:
            paint, transparent = _single_colour(values), (values[..., 3] == 0).mean()
            if paint or transparent > 0.01:
                one_colour = not (values[..., :3] != values[0, 0, :3]).any()
                self._paints[paint if self._two_classes or one_colour else None] += 1
                self._transparent += int(transparent > 0.05)
            if (tint := _tint(values)) != _GREY_TINT:
                tints = self._tints if paint is None else self._painted_tints
                tints[tint if tint and self._holds_shades(values) else None] += 1

    def _holds_shades(self, rgba: Bytes) -> bool:
        """Return whether an image of one hue holds numbers, and not a table's colours."""
        table = self._table
        known = np.array([c for c, _ in (table.colours if table else ()) or voc_table().colours])
        brightest = _brightest(rgba)
        marked = rgba[brightest > 0][:, :3]
        marked = marked[:: len(marked) // 1024 + 1].astype(int)
        known = known[known.any(axis=1)]
        if (abs(marked[:, None] - known) <= NEAR).all(axis=2).any(axis=1).mean() > 0.5:
            return False
        if table and table.colours:
            return bool(np.isin(marked.max(axis=1), [255, *dict(table.ids)]).mean() > 0.95)
        return True

    def encoding(self) -> tuple[Encoding, bool]:
        paint = _majority(self._paints)
        # A blank mask with transparent margins looks like black paint.
        alpha = paint is not None and (paint != BLACK or 2 * self._paints[paint] >= self._files)
        # Either reading replaces a table's colours, which one odd file must not bring about.
        by_colours = bool(self._table and self._table.colours)
        alpha = alpha and (not by_colours or is_common(self._paints[paint], self._files))
        tints = self._tints if alpha else self._tints + self._painted_tints
        tint, floats = _majority(tints), self._floats
        if by_colours and not is_common(tints[tint], self._files):
            tint = None
        encoding = Encoding(
            tint=tint,
            alpha=alpha,
            palette_brightness=self._palettes_are_shuffled(),
            fractions=floats["fractions"] > 0 and not is_common(floats["large"], floats.total()),
            transparent_colour=self._background() if 2 * self._transparent > self._files else None,
        )
        return encoding, tint is None and is_common(tints.total(), self._files)

    def _background(self) -> Colour | None:
        table = self._table or ClassTable(())
        numbers = [n for n, each in enumerate(table.classes) if is_background(each.name)]
        return next((colour for colour, n in table.colours if n in numbers), None)

    def _palettes_are_shuffled(self) -> bool:
        """Return whether the palettes' indices are arbitrary, as in GIFs of grey masks."""
        if len(self._palette_tints) != 1 or None in self._palette_tints:
            return False
        if self._table and self._table.colours:
            return False
        shades = {index: each.most_common(1)[0][0] for index, each in self._shades.items()}
        brightest = max(max(each) for each in self._shades.values())
        varied = any(max(each) - min(each) >= 32 for each in self._shades.values())
        commonest = int(self._index_pixels.argmax())
        background_moved = commonest != 0 and shades[commonest] == 0
        soft = len(shades) > 16 and self._two_classes and brightest >= 248
        return brightest >= 128 and (varied or background_moved or soft)
