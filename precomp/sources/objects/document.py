"""A document is a parsed COCO file. Outlines and keypoints stay as text until they are needed.

Other formats that list objects are put into this form too.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from precomp.errors import DataError
from precomp.sources.files import jsonfile
from precomp.sources.files.textfile import too_deep
from precomp_schemas.manifest import Problem

Id = int | float | str | None

_COCO = 'a COCO file, with a list of "images"'
_NULL = Raw(b"null")
_EMPTY = re.compile(rb'null|false|0|0\.0|""|[\[{][\s\[\]0.,]*[\]}]')
POSE_COCO = re.compile(rb'"dataset"\s*:\s*"(?:ms)?coco', re.IGNORECASE)


class ImageEntry(Struct, gc=False):
    id: Id = None
    file_name: str | None = None
    coco_url: Any = None
    width: Any = None
    height: Any = None
    split: Any = None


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
    ignore: Any = None
    attributes: Any = None
    num_keypoints: Any = None


class _PlainAnnotation(Annotation, forbid_unknown_fields=True, gc=False):
    """This annotation has no other fields, like all of official COCO's."""


class CategoryEntry(Struct):
    id: Id = None
    name: Any = None
    keypoints: list[str | int] | None = None
    skeleton: Any = None
    color: Any = None


class _Contents(Struct):
    images: list[ImageEntry]
    annotations: Raw = _NULL
    categories: list[CategoryEntry] | None = None


@dataclass(frozen=True)
class Document:
    path: Path
    sha256: str
    images: list[ImageEntry]
    annotations: list[Annotation]
    categories: list[CategoryEntry]
    origins: list[str] = field(default_factory=list)
    """These say where each annotation stands, in a format without a list of annotations."""
    faults: dict[int, Problem] = field(default_factory=dict)
    """This maps the places of images to why they are bad samples."""
    folder: Path | None = None
    """The images lie in this folder, if the reader has seen them."""
    in_shares: bool = False
    """If true, boxes are normalised to the image's width and height."""
    unknown_images: list[Problem] = field(default_factory=list)
    other_fields: Counter[str] = field(default_factory=Counter)
    """For each field that is not read, this counts the annotations with a value in it."""
    own_ids: bool = False
    """If true, the annotations' ids come from the source, although there are `origins`."""
    warnings: tuple[str, ...] = ()
    coco_flags: bool = False
    """If true, the reader has converted the joints' flags, so that 1 means hidden."""
    flip_pairs: tuple[tuple[int, int], ...] = ()
    """The format declares that these joints swap in a flip."""

    @property
    def has_keypoints(self) -> bool:
        return any(category.keypoints for category in self.categories) or self.lists("keypoints")

    def lists(self, key: str) -> bool:
        return any(has_numbers(getattr(annotation, key)) for annotation in self.annotations)


class OtherFormat(DataError):
    """A file is of another kind, and may be skipped if the right one lies beside it."""

    def __init__(self, message: str, known: bool = False) -> None:
        super().__init__(message)
        self.known = known
        """This is true if the file is some tool's export."""


def has_numbers(text: Raw) -> bool:
    return re.search(rb"\d", memoryview(text)) is not None


def as_raw(values: list[float] | list[list[float]]) -> Raw:
    return Raw(msgspec.json.encode(values))


def posed_category(
    joints: Sequence[str], limbs: Iterable[tuple[int, int]], id: int = 1, name: str = "person"
) -> CategoryEntry:
    """Return a category with these joints, and limbs between joints that are counted from 0."""
    return CategoryEntry(id, name, list(joints), [[a + 1, b + 1] for a, b in limbs])


def read_document(path: Path, text: bytes) -> Document:
    if text[:256].lstrip().startswith((b"<", b"MATLAB")):
        raise other_format(path, text, _COCO)
    try:
        contents = jsonfile.decode(text, _Contents, path)
    except msgspec.ValidationError as error:
        if "- at `$." not in str(error):
            raise other_format(path, text, _COCO) from error
        raise _not_coco(path, str(error)) from error
    try:
        annotations, other_fields = _annotations(contents.annotations)
    except ValueError as error:
        raise _not_coco(path, str(error).replace("at `$", "at `$.annotations")) from error
    except RecursionError:
        raise too_deep(path) from None
    document = Document(
        path,
        hashlib.sha256(text).hexdigest(),
        contents.images,
        annotations,
        contents.categories or [],
        other_fields=other_fields,
    )
    if other_fields["segments_info"] and not document.lists("bbox"):
        raise OtherFormat(f"{path} {_PANOPTIC}.", known=True)
    return document


def _annotations(text: Raw) -> tuple[list[Annotation], Counter[str]]:
    """Parse the annotations, and count the values in fields that `Annotation` lacks."""
    with suppress(msgspec.ValidationError):
        return msgspec.json.decode(text, type=list[_PlainAnnotation] | None) or [], Counter()
    annotations = msgspec.json.decode(text, type=list[Annotation])
    known, fields = set(Annotation.__struct_fields__), msgspec.json.Decoder(dict[str, Raw])
    return annotations, Counter(
        name
        for entry in msgspec.json.decode(text, type=list[Raw])
        for name, value in fields.decode(entry).items()
        if name not in known and not _EMPTY.fullmatch(memoryview(value))
    )


def _not_coco(path: Path, cause: str) -> DataError:
    return DataError(
        f"{path} does not follow the COCO format: {cause}. Fix that value, or export it again."
    )


_PANOPTIC = (
    "is panoptic COCO, whose segments_info refers to PNG files that are not read. Name an "
    "instances_ file, or convert it with panopticapi's panoptic2detection_coco_format.py"
)
_CONVERTED_COCO = (
    "is COCO as pytorch-pose converts it, without boxes or crowds. Read COCO's own "
    "person_keypoints files with `precomp build coco --recipe topdown`"
)
MATLAB = (
    "is a MATLAB file, which is not read. MPII's labels are also published as pytorch-pose's "
    "mpii_annotations.json, HRNet's annot/train.json and the hourglass train.h5: name one of those "
    "with --src. For LSP's joints.mat, use `precomp build lsp`"
)
_OTHER_FORMATS = (
    (b"MAT-file", MATLAB),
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
    if b'"joint_self"' in text and POSE_COCO.search(text):
        return OtherFormat(f"{path} {_CONVERTED_COCO}.", known=True)
    for sign, what in _OTHER_FORMATS:
        if sign in text and not (wanted == _COCO and sign == b'"file_name"'):
            return OtherFormat(f"{path} {what}.", known=True)
    return OtherFormat(f"{path} is not {wanted}. Name the annotation file with --src.")
