"""Evaluation splits store the source's own labels, which predictions are scored against."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from precomp.arrays import Doubles
from precomp.store.members import ANNOTATIONS, SOURCE
from precomp_schemas.manifest import Category

Reader = Callable[[int, str], bytes]
"""This function returns a member of a sample, given the sample's index and the member's name."""

_NO_OUTLINE = msgspec.Raw(b"[]")


class Annotation(msgspec.Struct, frozen=True, gc=False):
    """As in COCO, a box is x, y, width, height, and keypoints are pixel indices."""

    area: float
    bbox: tuple[float, float, float, float]
    category_id: int | str | None = None
    iscrowd: int = 0
    difficult: int = 0
    num_keypoints: int = 0
    keypoints: tuple[float, ...] = ()
    head_size: float | None = None
    area_given: bool | None = None
    """This says whether `area` is the source's own or the box's. Older datasets do not say."""
    segmentation: msgspec.Raw = _NO_OUTLINE
    """This is the JSON of polygons or RLE, where the dataset has masks."""
    rle: Any = None
    """Scoring masks sets this to the checked `segmentation`."""


class PersonBox(msgspec.Struct, frozen=True, gc=False):
    """A detector found this x, y, width and height, in the labels' coordinates.

    One without a score only stands for an image in which nothing was found, so that its people
    count as missed.
    """

    bbox: tuple[float, float, float, float]
    score: float | None
    category_id: int | str | None = None


class _Labels(msgspec.Struct):
    size: tuple[int, int]
    annotations: tuple[Annotation, ...]


class _Source(msgspec.Struct):
    file: str
    image_id: int | str | None
    size: tuple[int, int]
    annotation: int | None = None
    person_box: PersonBox | None = None


@dataclass(frozen=True)
class Truth:
    """A truth holds the labels of one sample's image."""

    image: int | str
    """This is the image's id, or its file if it has no id."""
    size: tuple[int, int]
    """The labels refer to this width and height."""
    scale: Doubles
    """These factors take the image file's x and y to the labels'."""
    annotations: tuple[Annotation, ...]
    person: Annotation | None
    """A one-person sample shows this annotation."""
    person_box: PersonBox | None = None
    """A sample that was cut from a detector's box has this in place of `person`."""


def read_truth(read: Reader, index: int) -> Truth:
    source = msgspec.json.decode(read(index, SOURCE), type=_Source)
    labels = msgspec.json.decode(read(index, ANNOTATIONS), type=_Labels)
    return Truth(
        source.file if source.image_id is None else source.image_id,
        labels.size,
        np.divide(labels.size, source.size),
        labels.annotations,
        None if source.annotation is None else labels.annotations[source.annotation],
        source.person_box,
    )


def class_numbering(classes: Sequence[Category]) -> Callable[[int | str | None], int | None]:
    """Return a function from a category's id, as a number or text, to its class number or None."""
    if len(classes) <= 1:
        return lambda _: 0
    numbers = {str(category.source_id): n for n, category in enumerate(classes)}
    return lambda category_id: numbers.get(str(category_id))
