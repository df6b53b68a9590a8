"""A layer is a transparent picture of one target, with the names that go on it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

import cv2
import numpy as np
from anyascii import anyascii
from PIL import Image

from precomp.arrays import Array, Bytes
from precomp.geometry import Size
from precomp.reports.pictures.colours import (
    Colour,
    Legend,
)

TAG_HEIGHT = 15

_BITS = 4
"""OpenCV's fixed-point coordinates have this many fractional bits."""
_LETTER = 7
"""No Latin letter of a tag is wider than this many pixels."""
_LONGEST_TAG = 20
_THICK_FROM = 16
"""A box with a shorter side than this has a thin line, so that its object shows."""
_MOST_HIDDEN, _MOST_TAGGED = 0.08, 0.12
"""Names may hide this share of a box's outline, and cover this share of the picture."""


@dataclass(frozen=True)
class Tag:
    """This is a name on a patch, placed by its top left corner, or top right with `before`."""

    x: float
    y: float
    text: str
    colour: Colour
    before: bool = False


@dataclass(frozen=True)
class Layer:
    pixels: Bytes
    """These are `(H, W, 4)` RGBA."""
    legend: Legend = field(default_factory=dict)
    tags: Sequence[Tag] = ()
    dims: bool = False
    """This says whether the photo below it is darkened."""
    joins: str = ""
    """It goes under the layer of this name, if there is one, and gets no panel of its own."""


class Pen:
    """A pen draws smooth lines. Coordinates are continuous, and are multiplied by `scale`."""

    def __init__(self, size: Size, scale: float = 1.0) -> None:
        self._pixels = np.zeros((size[1], size[0], 4), np.uint8)
        self._scale = scale

    def line(self, start: Array, end: Array, colour: Colour, width: int) -> None:
        ends = self._at(start), self._at(end)
        cv2.line(self._pixels, *ends, (*colour, 255), width, cv2.LINE_AA, _BITS)

    def dot(self, centre: Array, radius: float, colour: Colour) -> None:
        size = round(radius * 2**_BITS)
        cv2.circle(self._pixels, self._at(centre), size, (*colour, 255), -1, cv2.LINE_AA, _BITS)

    def box(self, corners: Array, colour: Colour) -> None:
        """Draw inside the box's edges, so that one on the picture's border shows."""
        left, top, right, bottom = np.rint(corners.clip(-1e4, 1e4) * self._scale).astype(int)
        for inset in range(1 + (min(right - left, bottom - top) >= _THICK_FROM)):
            ends = (left + inset, top + inset), (right - 1 - inset, bottom - 1 - inset)
            cv2.rectangle(self._pixels, *ends, (*colour, 255))

    def layer(self) -> Layer:
        return Layer(self.over())

    def over(self, below: Bytes | None = None) -> Bytes:
        # Blending into clear black leaves colours multiplied by their alpha.
        size = self._pixels.shape[1::-1]
        drawn = Image.frombytes("RGBa", size, self._pixels.tobytes()).convert("RGBA")
        if below is not None:
            drawn = Image.alpha_composite(Image.fromarray(below), drawn)
        return np.array(drawn)

    def _at(self, point: Array) -> list[int]:
        """OpenCV counts from pixel centres."""
        moved = np.nan_to_num(point[:2] * self._scale).clip(-1e4, 1e4) - 0.5
        return [round(value * 2**_BITS) for value in moved.tolist()]


def shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_TAG else f"{name[: _LONGEST_TAG - 3]}..."


def tag_width(text: str) -> int:
    """Estimate a tag's width in pixels, as a PNG spells it."""
    return _LETTER * len(anyascii(text)) + 4


def place_tags(tags: list[Tag], size: Size) -> list[Tag]:
    """Move tags inside the picture and apart. Those that find no room are only in the legend."""
    placed: list[Tag] = []
    for tag in tags:
        x = max(min(tag.x, size[0] - tag_width(tag.text)), 0)
        for y in np.clip([tag.y, tag.y + TAG_HEIGHT], 0, size[1] - TAG_HEIGHT).tolist():
            if _is_free(x, y, tag_width(tag.text), placed):
                placed.append(Tag(float(x), y, tag.text, tag.colour))
                break
    return placed


def name_boxes(corners: Array, names: Sequence[tuple[str, Colour]], size: Size) -> list[Tag]:
    """Put names against `(N, 4)` boxes, in turn, where they hide no other name and no outline.

    Those that find no such place are only in the legend.
    """
    corners = np.rint(corners).clip(0, size * 2)
    allowed = _MOST_HIDDEN * 2 * (corners[:, 2:] - corners[:, :2]).sum(axis=1)
    placed: list[Tag] = []
    room = _MOST_TAGGED * size[0] * size[1]
    for (left, top, right, bottom), (text, colour) in zip(corners.tolist(), names, strict=True):
        width = tag_width(text)
        places = list(product((top - TAG_HEIGHT, bottom), (left, right - width)))
        if (right - left) * (bottom - top) > 5 * width * TAG_HEIGHT:
            places += product((top + 2, bottom - 2 - TAG_HEIGHT), (left + 2, right - 2 - width))
        for y, start in places:
            x = max(min(start, size[0] - width), 0)
            if not (0 <= y <= size[1] - TAG_HEIGHT and _is_free(x, y, width, placed)):
                continue
            hidden = _outline_under(corners, np.array([x, y, x + width, y + TAG_HEIGHT]))
            if (hidden <= allowed).all():
                placed.append(Tag(x, y, text, colour))
                allowed, room = allowed - hidden, room - width * TAG_HEIGHT
                break
        if room < 0:
            break
    return placed


def _is_free(x: float, y: float, width: int, placed: list[Tag]) -> bool:
    return not any(
        abs(y - other.y) < TAG_HEIGHT and -width < x - other.x < tag_width(other.text)
        for other in placed
    )


def _outline_under(corners: Array, patch: Array) -> Array:
    """Return how many pixels of each box's outline a patch covers."""
    spans = (np.minimum(corners[:, 2:], patch[2:]) - np.maximum(corners[:, :2], patch[:2])).clip(0)
    lines = corners.reshape(-1, 2, 2) + np.array([[0.5], [-0.5]])
    crossed = ((lines > patch[:2]) & (lines < patch[2:])).sum(axis=1)
    return np.asarray((crossed * spans[:, ::-1]).sum(axis=1))
