"""The parts of a COCO file that are read. Outlines and keypoints stay as text until needed.

Other formats that list objects are put into this form too.
"""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from precomp.errors import DataError
from precomp.sources import jsonfile
from precomp_schemas.manifest import Problem

Id = int | float | str | None

_COCO = 'a COCO file, with a list of "images"'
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
    difficult: Any = None
    head_size: Any = None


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
    origins: list[str] = field(default_factory=list)
    """Where each annotation stands, for a file that has no list of that name."""
    faults: dict[int, Problem] = field(default_factory=dict)
    """Bad samples, by the image's place."""
    folder: Path | None = None
    """Where the images lie, if the reader has seen them."""
    in_shares: bool = False
    """Whether boxes are in shares of the image's sides."""
    unknown_images: list[Problem] = field(default_factory=list)

    @property
    def has_keypoints(self) -> bool:
        return any(category.keypoints for category in self.categories) or self.lists("keypoints")

    def lists(self, key: str) -> bool:
        return any(has_numbers(getattr(annotation, key)) for annotation in self.annotations)


class OtherFormat(DataError):
    """A file of another kind, which may be passed over if the right one lies beside it."""

    known = False
    """Whether it is some tool's export."""


def has_numbers(text: Raw) -> bool:
    return re.search(rb"\d", memoryview(text)) is not None


def as_raw(values: list[float]) -> Raw:
    return Raw(msgspec.json.encode(values))


def read_document(path: Path, text: bytes) -> Document:
    if text[:256].lstrip().startswith(b"<"):
        raise other_format(path, text, _COCO)
    try:
        contents = jsonfile.decode(text, _Contents, path)
    except msgspec.ValidationError as error:
        if "- at `$." not in str(error):
            raise other_format(path, text, _COCO) from error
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
    (b"<annotations", "is CVAT's XML. In CVAT, export as COCO or as COCO Keypoints"),
    (b"<annotation", "is PASCAL VOC's XML. Read it with `precomp build voc`"),
    (b'"shapes"', "is labelme's own JSON. Convert it with labelme2coco or labelme2voc"),
    (b'"keypoint_annotations"', "is AI Challenger's own JSON. Read it with `precomp build aic`"),
    (b'"joints_vis"', "is MPII's JSON. Read it with `precomp build mpii`"),
    (b'"joint_self"', "is MPII's JSON. Read it with `precomp build mpii`"),
    (b'"from_name"', "is Label Studio's own JSON. In Label Studio, export as COCO"),
    (b'"file_name"', "is in COCO's form. Read it with `precomp build coco`"),
    (b'"score"', "holds a model's results, and lists no images. Name the annotation file"),
)


def other_format(path: Path, text: bytes, wanted: str) -> OtherFormat:
    for sign, what in _OTHER_FORMATS:
        if sign in text and not (wanted == _COCO and sign == b'"file_name"'):
            error = OtherFormat(f"{path} {what}.")
            error.known = True
            return error
    return OtherFormat(f"{path} is not {wanted}. Name the annotation file with --src.")
