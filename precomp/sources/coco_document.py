"""The parts of a COCO file that are read. Outlines and keypoints stay as text until needed."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from precomp.errors import DataError
from precomp.sources import jsonfile

Id = int | float | str | None

_NULL = Raw(b"null")


class ImageEntry(Struct, gc=False):
    id: Id = None
    file_name: str | None = None
    coco_url: Any = None
    width: Any = None
    height: Any = None


class Annotation(Struct, gc=False):
    id: Any = None
    image_id: Id = None
    category_id: Id = None
    iscrowd: Any = None
    area: Any = None
    bbox: Raw = _NULL
    keypoints: Raw = _NULL
    segmentation: Raw = _NULL


class CategoryEntry(Struct):
    id: Id = None
    name: Any = None
    keypoints: list[str | int] | None = None
    skeleton: Any = None


class _Contents(Struct):
    images: list[ImageEntry]
    annotations: list[Annotation] | None = None
    categories: list[CategoryEntry] | None = None


@dataclass(frozen=True)
class Document:
    path: Path
    sha256: str
    images: list[ImageEntry]
    annotations: list[Annotation]
    categories: list[CategoryEntry]

    @property
    def has_keypoints(self) -> bool:
        named = any(category.keypoints for category in self.categories)
        return named or any(map(lists_keypoints, self.annotations))


class NotCoco(DataError):
    """A file of another kind, which may be passed over if a COCO file lies beside it."""


def lists_keypoints(annotation: Annotation) -> bool:
    return re.search(rb"\d", memoryview(annotation.keypoints)) is not None


def read_document(path: Path, text: bytes) -> Document:
    if text[:256].lstrip().startswith(b"<"):
        raise NotCoco(_other_format(path, text))
    try:
        contents = jsonfile.decode(text, _Contents, path)
    except msgspec.ValidationError as error:
        if "- at `$." not in str(error):
            raise NotCoco(_other_format(path, text)) from error
        raise DataError(
            f"{path} does not follow the COCO format: {error}. Mend that value, or export it again."
        ) from error
    return Document(
        path,
        hashlib.sha256(text).hexdigest(),
        contents.images,
        contents.annotations or [],
        contents.categories or [],
    )


_OTHER_FORMATS = (
    (b"<annotations", "is CVAT's XML. In CVAT, export as COCO Keypoints 1.0"),
    (b"<annotation", "is PASCAL VOC's XML. Convert or export the labels as COCO keypoints"),
    (b'"shapes"', "is labelme's own JSON. Convert the labels to COCO keypoints"),
    (b'"keypoint_annotations"', "is AI Challenger's own JSON. Use its COCO form"),
    (b'"from_name"', "is Label Studio's own JSON. In Label Studio, export as COCO"),
    (b'"score"', "holds a model's results, and lists no images. Name the annotation file"),
)


def _other_format(path: Path, text: bytes) -> str:
    start = text[:65536]
    for sign, what in _OTHER_FORMATS:
        if sign in start:
            return f"{path} {what}."
    return f'{path} is not a COCO file: it has no list of "images". Export the labels as COCO.'
