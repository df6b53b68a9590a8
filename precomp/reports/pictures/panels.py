"""Each field of a sample draws itself on a `Panel`, which collects pictures and their layers.

Layers are drawn at the size they are shown at, so that lines stay sharp. Maps keep their square
cells, so that the picture shows what the network is given.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import cv2
import numpy as np

from precomp.arrays import Array, Bytes, Floats
from precomp.fields import info_fields
from precomp.geometry import GREY, Size, resize_nearest
from precomp.reports.pictures.colours import (
    MASKED,
    MIDDLE,
    Colour,
    Legend,
    class_colour,
    direction_colours,
    ink_on,
    joint_colours,
    palette,
)
from precomp.reports.pictures.overlays import (
    TAG_HEIGHT,
    Layer,
    Pen,
    Tag,
    name_boxes,
    place_tags,
    shortened,
    tag_width,
)
from precomp_schemas.recipe import IGNORE
from precomp_schemas.vocabulary import is_background

Sample = dict[str, Array]
"""A sample is one row of a batch, with channels first."""
Info = Mapping[str, Any]
"""This is the type of `loader.info`."""

LOSS_MASK = "loss_mask"
_BLACK = 0, 0, 0


@dataclass(frozen=True)
class Picture:
    name: str
    pixels: Bytes
    """These are `(H, W, 3)` RGB."""
    layers: dict[str, Layer] = field(default_factory=dict)

    @property
    def legend(self) -> Legend:
        return {entry: None for layer in self.layers.values() for entry in layer.legend}


def pictures(sample: Sample, info: Info, side: int) -> list[Picture]:
    """Return a sample's pictures in the order of its fields. The longer side of each is `side`."""
    scale = side / max(info["size"])
    width, height = (max(1, round(each * scale)) for each in info["size"])
    panel = Panel((width, height), scale, info, sample)
    for name, each in info_fields(info).items():
        if name in sample:
            each.draw(sample[name], panel)
    return panel.pictures


class Panel:
    """A panel is `size` pixels large, and shows the batch's coordinates times `scale`."""

    def __init__(self, size: Size, scale: float, info: Info, sample: Sample | None = None) -> None:
        self.size, self.scale, self.info, self.sample = size, scale, info, sample or {}
        self._pictures: dict[str, Picture] = {}
        self._blank = np.full((size[1], size[0], 3), GREY, np.uint8) // 2

    @property
    def pictures(self) -> list[Picture]:
        return list(self._pictures.values())

    def add(self, name: str, layer: Layer) -> None:
        """Lay a layer over the sample's image or, without one, over a blank picture."""
        self.add_apart("image" if "image" in self._pictures else "", name, layer)

    def add_apart(self, title: str, name: str, layer: Layer) -> None:
        """Lay a layer over the picture with this title, which starts blank."""
        self._pictures.setdefault(title, Picture(title, self._blank)).layers[name] = layer

    def add_photo(self, name: str, planes: Array) -> None:
        """Add `(3, H, W)` as a picture. Floats are stretched over the whole range."""
        pixels = np.ascontiguousarray(planes.transpose(1, 2, 0))
        if pixels.dtype != np.uint8:
            values = np.nan_to_num(pixels.astype(np.float64), posinf=0, neginf=0)
            pixels = np.rint((values - values.min()) * 255 / (np.ptp(values) or 1)).astype(np.uint8)
        if self.size[0] >= 3 * pixels.shape[1]:
            pixels = resize_nearest(pixels, self.size)
        else:
            how = cv2.INTER_AREA if self.size[0] < pixels.shape[1] else cv2.INTER_LINEAR
            pixels = np.asarray(cv2.resize(pixels, self.size, interpolation=how), np.uint8)
        self._pictures[name] = Picture(name, pixels)

    def pen(self) -> Pen:
        """Return a pen that takes the batch's coordinates."""
        return Pen(self.size, self.scale)

    def names(self, key: str) -> list[str]:
        """Return the names of the dataset's `classes` or `input_classes`."""
        return [each["name"] for each in self.info[key]]

    @property
    def joint_colours(self) -> tuple[list[Colour], Legend]:
        return joint_colours(self.info["joints"], self.info["flip_pairs"])

    def people(self, people: Floats) -> Layer:
        """Draw `(N, joints, 3)` with the dataset's limbs, in the colours of their sides."""
        colours, legend = self.joint_colours
        layer = self.skeletons(people, self.info["limbs"], colours)
        return replace(layer, legend=legend | layer.legend)

    def channels(self, name: str, strengths: Array) -> Layer:
        """Draw `(C, h, w)` with a colour for each channel, as shares of the largest value."""
        strengths = np.nan_to_num(strengths, posinf=0)
        colours = [class_colour(n + 3) for n in range(len(strengths))]
        layer = self.maps(strengths / (strengths.max() or 1), colours)
        used = np.flatnonzero(strengths.any(axis=(1, 2))).tolist()[:20]
        return replace(layer, legend={(f"{name} {n}", colours[n]): None for n in used})

    def skeletons(
        self, people: Floats, limbs: Sequence[Sequence[int]] = (), colours: Sequence[Colour] = ()
    ) -> Layer:
        """Draw `(N, joints, 3)`. A `v` below 2 is a ring, unless no joint has a 2."""
        colours = colours or [class_colour(n + 1) for n in range(people.shape[1])]
        pen, rings = self.pen(), False
        for person in people[(people[..., 2] > 0).any(axis=1)]:
            seen = person[:, 2] > 0
            large = np.ptp(person[seen, :2], axis=0).max() * self.scale > 70
            drawn = [(a, b) for a, b in limbs if seen[a] and seen[b]]
            for a, b in drawn if large else ():
                pen.line(person[a], person[b], _BLACK, 3)
            for a, b in drawn:  # Each half has its joint's side, so that a crossed limb shows.
                middle = (person[a] + person[b]) / 2
                for near, far in ((a, b), (b, a)):
                    colour = colours[far if colours[near] == MIDDLE else near]
                    pen.line(person[near], middle, colour, 1 + int(large))
            radius = 3.0 if large or not drawn else 1.5
            for joint in np.flatnonzero(seen).tolist():
                pen.dot(person[joint], radius + 1, _BLACK)
                pen.dot(person[joint], radius, colours[joint])
                if person[joint, 2] < 2 <= people[..., 2].max():
                    pen.dot(person[joint], radius / 2, _BLACK)
                    rings = True
        return Layer(pen.over(), {("a ring is a hidden joint", None): None} if rings else {})

    def boxes(self, rows: Array, names: Sequence[str] = ()) -> Layer:
        """Draw rows of `x1, y1, x2, y2, class`, and perhaps a score."""
        rows = rows[rows[:, 4] >= 0]
        rows = rows[np.argsort(-(rows[:, 2:4] - rows[:, :2]).prod(axis=1), kind="stable")]
        pen, numbers = self.pen(), rows[:, 4].astype(int).tolist()
        looks = [(_name(names, number), self.object_colour(number, names)) for number in numbers]
        for row, (_, colour) in zip(rows, looks, strict=True):
            pen.box(row[:4], colour)
        # Each class is named once before any is named twice.
        firsts = np.unique(numbers, return_index=True)[1]
        order = np.argsort(~np.isin(range(len(rows)), firsts), kind="stable").tolist()
        texts = [
            (
                shortened(looks[n][0]) + "".join(f" {score:.2f}" for score in rows[n, 5:]),
                looks[n][1],
            )
            for n in order
        ]
        tags = name_boxes(rows[order, :4] * self.scale, texts, self.size)
        return Layer(pen.over(), dict.fromkeys(looks), tags)

    def ignored_boxes(self, rows: Array) -> Layer:
        """Draw rows of `x1, y1, x2, y2, class` as dashed outlines."""
        pen, rows = self.pen(), rows[rows[:, 4] >= 0]
        for row in rows:
            pen.box(row[:4], MASKED)
        pixels = pen.over()
        pixels[np.indices(pixels.shape[:2]).sum(axis=0) % 10 < 4] = 0
        return Layer(pixels, {("ignored, in dashes", MASKED): None} if len(rows) else {})

    def masks(self, masks: Array, classes: Array) -> Layer:
        """Draw `(N, h, w)` flags in their classes' colours, with edges, and small ones on top."""
        pixels, names = np.zeros((*self.size[::-1], 4), np.uint8), self.names("classes")
        legend: Legend = {}
        for n in np.argsort([-np.count_nonzero(mask) for mask in masks], kind="stable").tolist():
            shown = resize_nearest(masks[n].view(np.uint8), self.size)
            colour = self.object_colour(int(classes[n]), names)
            pixels[shown != 0] = (*colour, 100)
            pixels[shown > cv2.erode(shown, np.ones((3, 3), np.uint8))] = (*colour, 255)
            legend[_name(names, int(classes[n])), colour] = None
        return Layer(pixels, legend)

    def image_class(self, number: int) -> Layer:
        """Name the class in the picture's corner."""
        names, clear = self.names("classes"), self.pen().over()
        if number < 0:
            return Layer(clear)
        name, colour = _name(names, number), self.object_colour(number, names)
        return Layer(clear, {(name, colour): None}, [Tag(0, 0, shortened(name), colour)])

    def object_colour(self, number: int, names: Sequence[str]) -> Colour:
        """Return the dataset's own colour for a class, or else one by its number."""
        own = self.info.get("palette", {}).get(_name(names, number))
        return tuple(own) if own else class_colour(number + 1)

    def grid(self, slots: Floats, anchors: Sequence[Sequence[float]]) -> Layer:
        """Draw the cells that hold a box, and the boxes that those cells decode to."""
        cell = self.size[0] / slots.shape[3]
        pen = Pen(self.size, cell)
        for anchor, row, column in np.argwhere(slots[:, 4]).tolist():
            tx, ty, tw, th, _, number = slots[anchor, :, row, column].tolist()
            centre, reach = (
                np.array([column + tx, row + ty]),
                np.exp([tw, th]) * anchors[anchor] / 2,
            )
            colour = self.object_colour(int(number), self.names("classes"))
            pen.box(np.concatenate([centre - reach, centre + reach]), colour)
            pen.dot(centre, 2, colour)
        rows, columns = np.indices(slots.shape[2:])
        share = np.where(slots[:, 4].any(axis=0), 0.45, 0.06 * ((rows + columns) % 2))
        note = "a light cell of the grid holds a box's centre", None
        return Layer(pen.over(self._cells(np.array(MIDDLE), share)), {note: None}, dims=True)

    def loss_mask(self, mask: Floats) -> Layer:
        pixels = self._cells(np.array(MASKED), 0.55 * (1 - mask[0]))
        return Layer(pixels, {("masked from the loss", MASKED): None})

    def maps(self, strengths: Array, colours: Sequence[Colour]) -> Layer:
        """Draw `(C, h, w)`. Each cell has its strongest channel's colour, and is opaque at 1."""
        strengths = np.nan_to_num(strengths[: len(colours)], posinf=1, neginf=0)
        tint = np.array(colours)[strengths.argmax(axis=0)]
        return Layer(self._cells(tint, strengths.max(axis=0)), dims=True)

    def pafs(self, fields: Array) -> Layer:
        """Draw the direction of each cell's strongest limb as a hue, with a few arrows."""
        fields = np.nan_to_num(fields, posinf=0, neginf=0).clip(-1e3, 1e3)
        strongest = np.hypot(fields[0::2], fields[1::2]).argmax(axis=0)[None]
        x, y = (np.take_along_axis(fields[part::2], strongest, axis=0)[0] for part in (0, 1))
        length, cell, pen = np.hypot(x, y), self.size[0] / x.shape[1], Pen(self.size)
        tint, step = direction_colours(x, y), max(1, math.ceil(13 / cell))
        taken = np.zeros(length.shape, np.bool_)
        for place in np.argsort(-length, axis=None, kind="stable")[: (length > 0.5).sum()].tolist():
            row, column = divmod(place, length.shape[1])
            if taken[row, column]:
                continue
            taken[
                max(row - step + 1, 0) : row + step, max(column - step + 1, 0) : column + step
            ] = True
            way = complex(x[row, column], y[row, column]) / length[row, column]
            tip = complex(column + 0.5, row + 0.5) * cell + 5 * way
            for back in (10, 3.5 + 2.5j, 3.5 - 2.5j):
                ends = (np.array([end.real, end.imag]) for end in (tip, tip - back * way))
                pen.line(next(ends), next(ends), ink_on(tint[row, column]), 1)
        tints = direction_colours(np.array([[1, 0, -1, 0]]), np.array([[0, 1, 0, -1]]))[0]
        words = (f"PAF {way}" for way in ("to the right", "down", "to the left", "up"))
        legend: Legend = dict.fromkeys(
            zip(words, map(tuple, tints.astype(int).tolist()), strict=True)
        )
        below = self._cells(tint, length.clip(0, 1))
        return Layer(pen.over(below), legend, dims=True)

    def labels(self, ids: Array, names: Sequence[str]) -> Layer:
        """Draw `(h, w)` ids with edges, a name in each large region, and stripes for ignore."""
        colours, opacity = self._class_colours(names), 0.5 if "image" in self._pictures else 1
        shown = resize_nearest(ids.astype(np.uint8), self.size)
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
                    Tag(
                        x - tag_width(shortened(name)) / 2,
                        y - TAG_HEIGHT / 2,
                        shortened(name),
                        colour,
                    )
                )
        if ignored.any():
            legend["stripes are ignore (255)", None] = None
        return Layer(self._cells(tint, share), legend, place_tags(tags, self.size))

    def _class_colours(self, names: Sequence[str]) -> Bytes:
        """Give a name its dataset's colour, or else the same one in every field."""
        known = self.names("classes")
        every = list(dict.fromkeys([*known, *names] if set(names) & set(known) else names))
        colours = palette().copy()
        for n, name in enumerate(names):
            colours[n] = (40, 40, 56) if is_background(name) else class_colour(every.index(name))
            colours[n] = self.info.get("palette", {}).get(name, colours[n])
        return colours

    def _cells(self, tint: Array, share: Array) -> Bytes:
        cells = np.empty((*share.shape, 4), np.uint8)
        cells[..., :3], cells[..., 3] = np.rint(tint), np.rint(share.clip(0, 1) * 255)
        return resize_nearest(cells, self.size)


def _name(names: Sequence[str], number: int) -> str:
    return names[number] if number < len(names) else str(number)
