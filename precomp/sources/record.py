"""What every reader gives."""

from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from precomp.arrays import Doubles
from precomp_schemas.manifest import Category, Problem, Skeleton

Box = tuple[float, float, float, float]
"""x, y, width, height."""


class Region(Struct, frozen=True, gc=False):
    """A part of an image. `outline` is a COCO `segmentation`, as JSON, and the box stands in."""

    outline: bytes
    box: Box | None


class Record(Struct, frozen=True, gc=False):
    """An image and its labels, in continuous coordinates."""

    file: str
    """As the annotations name it, until `find_images` makes it a path below the dataset."""
    image_id: int | str | None
    size: tuple[int, int] | None
    """The width and height that the labels refer to, where the annotations say."""
    people: Doubles
    """`(people, joints, 3)`. Each has a labelled joint."""
    ignored: tuple[Region, ...] = ()
    annotations: bytes = b"[]"
    """The source's own labels as JSON, for scoring. Training splits have none."""
    path: str = ""
    file_size: int = 0


@dataclass(frozen=True)
class SourceSplit:
    name: str
    file: Path
    sha256: str
    records: list[Record]
    image_folders: tuple[str, ...]
    """What the folder of its images may be called, as in `train2017`."""
    bad_annotations: list[Problem]
    unknown_images: list[Problem]
    """Annotations of images that are not listed. These only warn."""


@dataclass(frozen=True)
class Source:
    root: Path
    skeleton: Skeleton
    classes: tuple[Category, ...]
    splits: list[SourceSplit]
    warnings: list[str]


class BadSample(Exception):
    """An image that cannot be used. Its `reason` is one of a few, and is counted."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason
        self.detail = detail
