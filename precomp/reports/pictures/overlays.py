"""One sample's targets, each as a clear layer to lay over its pixels.

Layers are drawn at the size they are shown at, so that lines stay sharp. Maps keep their square
cells, so that the picture shows what the network is given.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from PIL import Image

from precomp.arrays import Array, Bytes, Floats
from precomp.geometry import Size, resize_nearest
from precomp.reports.pictures.colours import (
    MASKED,
    MIDDLE,
    Colour,
    Legend,
    class_colour,
    direction_colours,
    ink_on,
)
from precomp_schemas.recipe import IGNORE

TAG_HEIGHT = 15

_BITS = 4
"""Of OpenCV's fixed-point coordinates."""
_BLACK = 0, 0, 0
_LETTER = 7
"""A generous width, in pixels."""
_LONGEST_TAG = 20


@dataclass(frozen=True)
class Tag:
    """A name on a patch of colour, by its top left corner. With `before`, by its top right."""

    x: float
    y: float
    text: str
    colour: Colour
    before: bool = False


@dataclass(frozen=True)
class Layer:
    pixels: Bytes
    """`(H, W, 4)` RGBA."""
    legend: Legend = field(default_factory=dict)
    tags: Sequence[Tag] = ()
    dims: bool = False
    """Whether it needs a darkened photo below it."""


class Pen:
    """Smooth lines on a clear layer. Coordinates are continuous, and multiplied by `scale`."""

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
        """Inside its edges, so that one on the picture's border shows."""
        left, top, right, bottom = np.rint(corners.clip(-1e4, 1e4) * self._scale).astype(int)
        for inset in range(2):
            ends = (left + inset, top + inset), (right - 1 - inset, bottom - 1 - inset)
            cv2.rectangle(self._pixels, *ends, (*colour, 255))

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


def skeletons(
    size: Size, scale: float, people: Floats, limbs: Sequence[Sequence[int]], colours: list[Colour]
) -> Layer:
    """Joints with a `v` below 2 are rings, if others have 2: some sets give every joint a 1."""
    pen, rings = Pen(size, scale), False
    for person in people[(people[..., 2] > 0).any(axis=1)]:
        seen = person[:, 2] > 0
        large = np.ptp(person[seen, :2], axis=0).max() * scale > 70
        drawn = [(a, b) for a, b in limbs if seen[a] and seen[b]]
        for a, b in drawn if large else ():
            pen.line(person[a], person[b], _BLACK, 3)
        for a, b in drawn:  # Each half has its joint's side, so that a crossed limb shows.
            middle = (person[a] + person[b]) / 2
            for near, far in ((a, b), (b, a)):
                colour = colours[far if colours[near] == MIDDLE else near]
                pen.line(person[near], middle, colour, 1 + int(large))
        radius = 3.0 if large or not drawn else 1.5
        for joint in np.flatnonzero(seen):
            pen.dot(person[joint], radius + 1, _BLACK)
            pen.dot(person[joint], radius, colours[joint])
            if person[joint, 2] < 2 <= people[..., 2].max():
                pen.dot(person[joint], radius / 2, _BLACK)
                rings = True
    return Layer(pen.over(), {("a ring is a hidden joint", None): None} if rings else {})


def boxes(size: Size, scale: float, rows: Array, names: Sequence[str]) -> Layer:
    """Rows of `x1, y1, x2, y2, class`, and perhaps a score."""
    pen, tags = Pen(size, scale), []
    legend: Legend = {}
    rows = rows[rows[:, 4] >= 0]
    for row in rows[np.argsort(-(rows[:, 2:4] - rows[:, :2]).prod(axis=1), kind="stable")]:
        name, colour = _name(names, int(row[4])), class_colour(int(row[4]) + 1)
        pen.box(row[:4], colour)
        text = shortened(name) + "".join(f" {score:.2f}" for score in row[5:])
        tags.append(Tag(row[0] * scale, row[1] * scale - TAG_HEIGHT, text, colour))
        legend[name, colour] = None
    return Layer(pen.over(), legend, _apart(tags, size))


def grid(size: Size, slots: Floats, anchors: Sequence[Sequence[float]]) -> Layer:
    """The cells that hold a box, and the boxes that those cells decode to."""
    cell = size[0] / slots.shape[3]
    pen = Pen(size, cell)
    for anchor, row, column in np.argwhere(slots[:, 4]).tolist():
        tx, ty, tw, th, _, number = slots[anchor, :, row, column].tolist()
        centre, reach = np.array([column + tx, row + ty]), np.exp([tw, th]) * anchors[anchor] / 2
        pen.box(np.concatenate([centre - reach, centre + reach]), class_colour(int(number) + 1))
        pen.dot(centre, 2, class_colour(int(number) + 1))
    rows, columns = np.indices(slots.shape[2:])
    share = np.where(slots[:, 4].any(axis=0), 0.45, 0.06 * ((rows + columns) % 2))
    note = "a light cell of the grid holds a box's centre", None
    return Layer(pen.over(_cells(size, np.array(MIDDLE), share)), {note: None}, dims=True)


def loss_mask(size: Size, mask: Floats) -> Layer:
    pixels = _cells(size, np.array(MASKED), 0.55 * (1 - mask[0]))
    return Layer(pixels, {("masked from the loss", MASKED): None})


def maps(size: Size, strengths: Array, colours: Sequence[Colour]) -> Layer:
    """Each cell has its strongest channel's colour, and is opaque at 1."""
    strengths = np.nan_to_num(strengths[: len(colours)], posinf=1, neginf=0)
    tint = np.array(colours)[strengths.argmax(axis=0)]
    return Layer(_cells(size, tint, strengths.max(axis=0)), dims=True)


def pafs(size: Size, fields: Array) -> Layer:
    """Each cell's strongest limb, with its direction as a hue and, here and there, an arrow."""
    fields = np.nan_to_num(fields, posinf=0, neginf=0).clip(-1e3, 1e3)
    strongest = np.hypot(fields[0::2], fields[1::2]).argmax(axis=0)[None]
    x, y = (np.take_along_axis(fields[part::2], strongest, axis=0)[0] for part in (0, 1))
    length, cell, pen = np.hypot(x, y), size[0] / x.shape[1], Pen(size)
    tint, step = direction_colours(x, y), max(1, math.ceil(13 / cell))
    taken = np.zeros(length.shape, np.bool_)
    for place in np.argsort(-length, axis=None, kind="stable")[: (length > 0.5).sum()].tolist():
        row, column = divmod(place, length.shape[1])
        if taken[row, column]:
            continue
        taken[max(row - step + 1, 0) : row + step, max(column - step + 1, 0) : column + step] = True
        way = complex(x[row, column], y[row, column]) / length[row, column]
        tip = complex(column + 0.5, row + 0.5) * cell + 5 * way
        for back in (10, 3.5 + 2.5j, 3.5 - 2.5j):
            ends = (np.array([end.real, end.imag]) for end in (tip, tip - back * way))
            pen.line(next(ends), next(ends), ink_on(tint[row, column]), 1)
    tints = direction_colours(np.array([[1, 0, -1, 0]]), np.array([[0, 1, 0, -1]]))[0]
    words = (f"PAF {way}" for way in ("to the right", "down", "to the left", "up"))
    legend: Legend = dict.fromkeys(zip(words, map(tuple, tints.astype(int).tolist()), strict=True))
    below = _cells(size, tint, length.clip(0, 1))
    return Layer(pen.over(below), legend, dims=True)


def labels(
    size: Size, ids: Array, names: Sequence[str], colours: Bytes, opacity: float = 0.55
) -> Layer:
    """With edges, a name in each large region, and stripes where there is no class."""
    shown = resize_nearest(ids.astype(np.uint8), size)
    edges = np.zeros(shown.shape, np.bool_)
    edges[1:] = shown[1:] != shown[:-1]
    edges[:, 1:] |= shown[:, 1:] != shown[:, :-1]
    tint, share = colours[shown], np.where(edges, 1.0, opacity)
    ignored = shown == IGNORE
    tint[ignored] = (np.indices(shown.shape).sum(axis=0) % 8 < 2)[ignored, None] * 110
    share[ignored] = max(opacity, 0.7)

    legend: Legend = {}
    edges[[0, -1]] = edges[:, [0, -1]] = True
    depths, tags = cv2.distanceTransform((~edges).astype(np.uint8), cv2.DIST_L2, 3), []
    for number in np.setdiff1d(ids, [IGNORE]).tolist():
        name, colour = _name(names, number), tuple(colours[number].tolist())
        legend[name, colour] = None
        _, depth, _, (x, y) = cv2.minMaxLoc(depths, (shown == number).astype(np.uint8))
        if depth >= 5:
            tags.append(
                Tag(x - _width(shortened(name)) / 2, y - TAG_HEIGHT / 2, shortened(name), colour)
            )
    if ignored.any():
        legend["stripes are ignore (255)", None] = None
    return Layer(_cells(size, tint, share), legend, _apart(tags, size))


def _cells(size: Size, tint: Array, share: Array) -> Bytes:
    cells = np.empty((*share.shape, 4), np.uint8)
    cells[..., :3], cells[..., 3] = np.rint(tint), np.rint(share.clip(0, 1) * 255)
    return resize_nearest(cells, size)


def _name(names: Sequence[str], number: int) -> str:
    return names[number] if number < len(names) else str(number)


def shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_TAG else f"{name[: _LONGEST_TAG - 3]}..."


def _width(text: str) -> int:
    """Letters past the alphabets are mostly twice as wide."""
    return sum(_LETTER * (1 + (letter >= "\u2e80")) for letter in text) + 4


def _apart(tags: list[Tag], size: Size) -> list[Tag]:
    """Inside the picture, and clear of those before it. The legend has any that find no room."""
    placed: list[Tag] = []
    for tag in tags:
        x = max(min(tag.x, size[0] - _width(tag.text)), 0)
        for y in np.clip([tag.y, tag.y + TAG_HEIGHT], 0, size[1] - TAG_HEIGHT).tolist():
            if not any(
                abs(y - other.y) < TAG_HEIGHT
                and -_width(tag.text) < x - other.x < _width(other.text)
                for other in placed
            ):
                placed.append(Tag(float(x), y, tag.text, tag.colour))
                break
    return placed
