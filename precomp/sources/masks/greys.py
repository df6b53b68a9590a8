"""Find the greys that a mask shows, apart from its soft edges, JPEG noise and stray pixels."""

from dataclasses import dataclass

import cv2
import numpy as np

from precomp.arrays import Array, Ints
from precomp.sources.classes.table import ClassTable
from precomp.sources.masks.channels import stray_pixels

WHITE, DEEP_WHITE = 255, 65535
SAME = 7
"""Greys this close, out of 255, look alike."""

_SMALL = 32
"""Values below this are ids, unless the mask is soft."""
_SQUARE = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Tones:
    pixels: Ints
    """This counts the pixels of each value."""
    shown: frozenset[int]
    """These values fill whole regions. White is 255 at any bit depth."""
    white: int
    """White has this value in the image."""
    soft: bool
    """This is true if edges are smoothed or noisy."""

    @property
    def holds_ids(self) -> bool:
        """Return whether the mask's objects have the id 1, so that any white in it is ignore."""
        return 1 in self.shown and bool(self.pixels[1] > self.pixels[self.white])


def _count(values: Array, size: int, where: Array | None = None) -> Ints:
    """Count the pixels of each value below `size`. OpenCV does so without the GIL."""
    mask = None if where is None else where.view(np.uint8)
    return cv2.calcHist([values], [0], mask, [size], [0, size]).ravel().astype(np.int64)


def _region_pixels(values: Array, pixels: Ints, white: int, lossy: bool) -> tuple[Ints, bool]:
    """Count each value's pixels that are no edge or noise, and say whether the mask is soft."""
    used, near = np.flatnonzero(pixels), SAME * white // WHITE
    low, high = cv2.erode(values, _SQUARE), cv2.dilate(values, _SQUARE)
    flat = _count(values, len(pixels), low == high)
    thin = used[4 * flat[used] < pixels[used]]
    bright = thin[(thin > white // 2) & (thin < white)]
    # An edge of white passes through bright greys. Without any, thin values are small objects.
    ramp = len(thin) >= 3 if len(bright) else len(thin) >= 8 and used[-1] != white
    soft = lossy or (ramp and 2 * len(thin) > len(used))
    if soft:  # A wide blur has flat steps too, but each is as common as the next.
        inner = np.where((4 * flat >= pixels) & (pixels > 4 * np.median(pixels[used])), flat, 0)
    else:  # A pixel on a slope has both a darker and a brighter neighbour.
        inner = _count(values, len(pixels), (values == low) | (values == high))
        inner[4 * inner < pixels] = 0
        inner[:_SMALL] = pixels[:_SMALL]
        if (bright >= white - near).any():  # Faint noise.
            inner[thin[(thin > 0) & (thin <= near)]] = 0
    # Edges are the lesser part of a mask, so a map with detail everywhere has none to discount.
    edges = pixels[near + 1 : white - near][inner[near + 1 : white - near] == 0].sum()
    if not lossy and edges > (0.5 if soft else 0.3) * values.size:
        return pixels, False
    return inner, soft


def find_tones(values: Array, lossy: bool) -> Tones:
    """Analyse a uint8 or uint16 mask."""
    most = int(values.max())
    white = DEEP_WHITE if most >= DEEP_WHITE - SAME * 257 else WHITE
    near = SAME * white // WHITE
    pixels = _count(values, max(white, most) + 1)
    used = np.flatnonzero(pixels)
    inner, soft = pixels, False
    if len(used) > 2 and (most >= _SMALL or lossy):
        inner, soft = _region_pixels(values, pixels, white, lossy)
    shown = set(np.flatnonzero(inner > stray_pixels(values) // 2).tolist())
    if len(used) <= 2:
        shown |= {1, white} & set(used.tolist())  # However small the object is.
    if (soft and most >= _SMALL) or (lossy and len(used) == 1):
        near *= 2
        shown = {0 if value <= near else value for value in shown}
    if soft and white // 2 < most <= white and not shown - {0}:
        shown.add(white)  # Thin lines have no flat part.
    shown = {WHITE if 0 <= white - value <= near else value for value in shown}
    return Tones(pixels, frozenset(shown), white, soft)


def _levels(tones: Tones, table: ClassTable) -> Ints:
    """Return the value that each of the table's levels has in this image."""
    levels = np.array([level for level, _ in table.ids])
    white = DEEP_WHITE if levels.max() > WHITE and len(levels) > 2 else tones.white
    return np.where((levels == WHITE) | (levels == DEEP_WHITE), white, levels)


def nearest_levels(tones: Tones, table: ClassTable) -> tuple[Ints, Array]:
    """Return for each value its level's place in `table.ids` or -1, and whether it is exact."""
    levels, values = _levels(tones, table), np.arange(len(tones.pixels))
    if tones.holds_ids and sum(n is not None for _, n in table.ids) == 2:
        nearest = np.full(len(values), -1)
        nearest[:2] = [place for place, (_, n) in enumerate(table.ids) if n is not None]
        return nearest, nearest >= 0
    distances = abs(values[:, None] - levels)
    nearest, distance = distances.argmin(axis=1), distances.min(axis=1)
    # A region of another grey is no soft edge, and belongs to no class.
    for tone in tones.shown:
        value = tones.white if tone == WHITE else tone
        if len(levels) == 2 and 200 * tones.pixels[value] < tones.pixels.sum():
            continue  # So few are the peaks of thin smoothed lines.
        if distance[value] > 2 * SAME * tones.white // WHITE or (value == 1 and not tones.soft):
            reach = SAME if tones.soft and value > 1 else 0
            nearest[max(value - reach, 0) : value + reach + 1] = -1
    return nearest, (distance == 0) & (nearest >= 0)


def between_levels(values: Array, tones: Tones, table: ClassTable) -> Array | None:
    """Return where a soft edge from one level to another passes through the grey of a third."""
    if len(table.ids) < 3 or not tones.soft:
        return None
    levels = np.sort(_levels(tones, table))
    rank = np.searchsorted((levels[1:] + levels[:-1]) / 2, np.arange(len(tones.pixels)))
    ranks = rank.astype(np.uint8)[values]
    around = np.ones((5, 5), np.uint8)
    between: Array = (cv2.erode(ranks, around) < ranks) & (ranks < cv2.dilate(ranks, around))
    return between
