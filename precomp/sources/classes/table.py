"""A class table says which colours and ids of a label image stand for which class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from precomp_schemas.manifest import Category
from precomp_schemas.recipe import IGNORE

Colour = tuple[int, int, int]
PixelForm = Literal["grey", "palette", "rgb"]

OCCLUDED = 150, 150, 150


@dataclass(frozen=True)
class Encoding:
    """An encoding says where label images keep their values, if not in plain greys or colours."""

    tint: Colour | None = None
    """The values are shades of this hue, in sixteenths: (16, 0, 0) is the red channel."""
    alpha: bool = False
    palette_brightness: bool = False
    """If true, a palette entry's brightness is the value, and not its index."""
    fractions: bool = False
    """If true, floats from 0 to 1 stand for 0 to 255."""
    transparent_colour: Colour | None = None
    """Transparent pixels of colour labels take this colour."""


@dataclass(frozen=True)
class ClassTable:
    """Colours and ids map to a class's number, or to None for ignore."""

    classes: tuple[Category, ...]
    colours: tuple[tuple[Colour, int | None], ...] = ()
    ids: tuple[tuple[int, int | None], ...] = ()
    """Without ids, even grey and palette images are read as colours."""
    coloured: tuple[PixelForm, ...] = ()
    """Labels of these forms hold colours, where they could as well hold ids."""
    grey_levels: bool = False
    """If true, the ids are grey levels, and a grey between them goes to the nearest."""
    labels: tuple[int | None, ...] | None = None
    """Each class becomes this value in a label map. By default it keeps its number."""
    encoding: Encoding = Encoding()
    white_unclear: bool = False
    """If true, 255 in a black and white mask could be the second class or ignore."""

    def label(self, number: int | None) -> int:
        if number is not None and self.labels is not None:
            number = self.labels[number]
        return IGNORE if number is None else number

    def labelled(self, labels: Sequence[int | None], ignore: Sequence[str | int]) -> "ClassTable":
        """Apply the build's numbering. `ignore` may have ids that the table lacks."""
        ids = dict(self.ids)
        ids |= {v: None for v in ignore if isinstance(v, int) and ids and v not in ids and v >= 0}
        return replace(self, ids=tuple(ids.items()), labels=tuple(labels))


def numbered_table(names: Sequence[str], colours: Sequence[Colour] = ()) -> ClassTable:
    """Make a table whose ids are the classes' positions."""
    return ClassTable(
        tuple(Category(name, n) for n, name in enumerate(names)),
        tuple((colour, n) for n, colour in enumerate(colours)),
        tuple((n, n) for n in range(len(names))),
    )


def with_occluded(table: ClassTable) -> ClassTable:
    """Make Cam2BEV's grey for occluded background ignore, if its palette has no class for it.

    That grey is so near to the grey of poles that it would otherwise snap to their class.
    """
    if OCCLUDED in dict(table.colours) or any("occlu" in c.name.lower() for c in table.classes):
        return table
    return replace(table, colours=(*table.colours, (OCCLUDED, None)))


def voc_colour(index: int) -> Colour:
    """Return VOC's colour for an index, whose bits go to red, green and blue from the top."""
    red, green, blue = (
        sum((index >> (3 * place + channel) & 1) << (7 - place) for place in range(3))
        for channel in range(3)
    )
    return red, green, blue


# fmt: off
VOC_OBJECTS = (
    "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow",
    "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train",
    "tvmonitor",
)
# The 19 classes that Cityscapes scores, each with its id and colour.
_CITYSCAPES = (
    ("road", 7, (128, 64, 128)), ("sidewalk", 8, (244, 35, 232)), ("building", 11, (70, 70, 70)),
    ("wall", 12, (102, 102, 156)), ("fence", 13, (190, 153, 153)), ("pole", 17, (153, 153, 153)),
    ("traffic light", 19, (250, 170, 30)), ("traffic sign", 20, (220, 220, 0)),
    ("vegetation", 21, (107, 142, 35)), ("terrain", 22, (152, 251, 152)),
    ("sky", 23, (70, 130, 180)), ("person", 24, (220, 20, 60)), ("rider", 25, (255, 0, 0)),
    ("car", 26, (0, 0, 142)), ("truck", 27, (0, 0, 70)), ("bus", 28, (0, 60, 100)),
    ("train", 31, (0, 80, 100)), ("motorcycle", 32, (0, 0, 230)), ("bicycle", 33, (119, 11, 32)),
)
_CITYSCAPES_VOID = (
    (0, 0, 0), (111, 74, 0), (81, 0, 81), (250, 170, 160), (230, 150, 140), (180, 165, 180),
    (150, 100, 100), (150, 120, 90), (0, 0, 90), (0, 0, 110),
)
# fmt: on


def voc_table(names: Sequence[str] = ("background", *VOC_OBJECTS)) -> ClassTable:
    table = numbered_table(names, [voc_colour(n) for n in range(len(names))])
    return ClassTable(table.classes, (*table.colours, (voc_colour(IGNORE), None)), table.ids)


def cityscapes_table(train_ids: bool = False) -> ClassTable:
    """Return Cityscapes' table, for images of all 34 classes' ids or of the 19 train ids."""
    ids: dict[int, int | None] = dict.fromkeys(range(0 if train_ids else 34))
    ids |= {n if train_ids else entry[1]: n for n, entry in enumerate(_CITYSCAPES)}
    return ClassTable(
        tuple(Category(name, source_id) for name, source_id, _ in _CITYSCAPES),
        (
            *((colour, n) for n, (_, _, colour) in enumerate(_CITYSCAPES)),
            *((colour, None) for colour in _CITYSCAPES_VOID),
        ),
        tuple(ids.items()),
    )
