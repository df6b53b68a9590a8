"""The source's own labels, as evaluation splits store them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from precomp.arrays import Doubles
from precomp.store.members import ANNOTATIONS, SOURCE
from precomp_schemas.manifest import Category

Reader = Callable[[int, str], bytes]
"""Gives a member of the sample with an index."""


class Annotation(msgspec.Struct, frozen=True, gc=False):
    """In COCO's conventions: a box is x, y, width, height, and keypoints are pixel indices."""

    area: float
    bbox: tuple[float, float, float, float]
    category_id: int | str | None = None
    iscrowd: int = 0
    difficult: int = 0
    num_keypoints: int = 0
    keypoints: tuple[float, ...] = ()
    head_size: float | None = None
    area_given: bool | None = None
    """Whether `area` is the source's own, and not the box's. Older datasets do not say."""


class _Labels(msgspec.Struct):
    size: tuple[int, int]
    annotations: tuple[Annotation, ...]


class _Source(msgspec.Struct):
    file: str
    image_id: int | str | None
    size: tuple[int, int]
    annotation: int | None = None


@dataclass(frozen=True)
class Truth:
    """The labels of one sample's image."""

    image: int | str
    """Its id, or its file where it has none."""
    size: tuple[int, int]
    """The width and height that the labels refer to."""
    scale: Doubles
    """From the file's x and y to the labels'."""
    annotations: tuple[Annotation, ...]
    person: Annotation | None
    """The one that a one-person sample shows."""


def read_truth(read: Reader, index: int) -> Truth:
    source = msgspec.json.decode(read(index, SOURCE), type=_Source)
    labels = msgspec.json.decode(read(index, ANNOTATIONS), type=_Labels)
    return Truth(
        source.file if source.image_id is None else source.image_id,
        labels.size,
        np.divide(labels.size, source.size),
        labels.annotations,
        None if source.annotation is None else labels.annotations[source.annotation],
    )


def class_numbering(classes: Sequence[Category]) -> Callable[[int | str | None], int | None]:
    """From a category's id, as a number or as text, to its class number, if it has one."""
    if len(classes) <= 1:
        return lambda _: 0
    numbers = {str(category.source_id): n for n, category in enumerate(classes)}
    return lambda category_id: numbers.get(str(category_id))
