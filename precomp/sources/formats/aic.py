"""This reader takes AI Challenger's keypoint JSON, in its own form or in COCO's."""

import hashlib
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from precomp.errors import DataError
from precomp.skeletons.known import SKELETONS
from precomp.sources.context import ReadContext
from precomp.sources.files import jsonfile
from precomp.sources.files.annotation_files import (
    candidates,
    dataset_root,
    pick_documents,
    read_files,
)
from precomp.sources.files.jsonfile import number
from precomp.sources.files.listing import IMAGE_SUFFIXES
from precomp.sources.files.textfile import read_text
from precomp.sources.formats import coco
from precomp.sources.objects.by_image import numbers
from precomp.sources.objects.convert import read_source
from precomp.sources.objects.document import (
    Annotation,
    CategoryEntry,
    Document,
    ImageEntry,
    OtherFormat,
    as_raw,
    other_format,
)
from precomp.sources.record import Dataset, Request, Source

# fmt: off
_PERSON = CategoryEntry(1, "person", list(SKELETONS["aic"].joints), [
    [13, 14], [14, 1], [1, 2], [2, 3], [14, 4], [4, 5], [5, 6],
    [14, 7], [7, 8], [8, 9], [14, 10], [10, 11], [11, 12],
])
# fmt: on
_FLAGS = {1.0: 2.0, 2.0: 1.0, 3.0: 0.0, 0.0: 0.0}
"""This maps the flags for visible, occluded and unlabelled to COCO's."""
_COCO_FORM = re.compile(rb'"(?i:head.?top|top.?head)"')
"""Only the COCO form names its joints. PoseEstimationForMobile's and mmpose's files have it."""


class _Entry(msgspec.Struct):
    image_id: str | int
    keypoint_annotations: dict[str, msgspec.Raw] | None
    human_annotations: dict[str, msgspec.Raw] | None = None


def open_dataset(request: Request) -> Dataset:
    src = request.src
    paths = candidates(src, ".json")
    if paths and all(_COCO_FORM.search(read_text(path)) for path in paths):
        return replace(coco.open_dataset(request), default_recipe="cpm-mobile")
    found, unread, warnings = read_files(src, paths, request.splits, _parse, "AI Challenger files")

    def read(context: ReadContext) -> Source:
        chosen = pick_documents(found, request, unread)
        return read_source(dataset_root(src), chosen, context, warnings)

    return Dataset(src, ("keypoints", "boxes"), "cpm-mobile", read)


def _parse(path: Path, text: bytes) -> Document:
    try:
        entries = jsonfile.decode(text, list[_Entry], path)
    except msgspec.ValidationError as error:
        if b'"keypoint_annotations"' not in text:
            raise other_format(path, text, "AI Challenger's own JSON") from error
        raise DataError(
            f"{path} does not follow AI Challenger's format: {error}. Fix it."
        ) from error
    if not entries:
        raise OtherFormat(f"{path} lists no images. Export it again.")
    images, annotations, origins = [], [], []
    for entry in entries:
        name = str(entry.image_id)
        file = name if name.lower().endswith(IMAGE_SUFFIXES) else f"{name}.jpg"
        images.append(ImageEntry(entry.image_id, file))
        people, boxes = entry.keypoint_annotations or {}, entry.human_annotations or {}
        for key in sorted(people | boxes, key=lambda key: (len(key), key)):  # human2, then human10.
            values: list[Any] = numbers(people[key]) if key in people else []
            values[2::3] = [_FLAGS.get(number(flag), math.inf) for flag in values[2::3]]
            corners = numbers(boxes[key]) if key in boxes else []
            box = (
                [*corners[:2], corners[2] - corners[0], corners[3] - corners[1]]
                if len(corners) == 4
                else []
            )
            annotations.append(
                Annotation(key, entry.image_id, 1, bbox=as_raw(box), keypoints=as_raw(values))
            )
            origins.append(f"{key} of {name} in {path.name}")
    digest = hashlib.sha256(text).hexdigest()
    return Document(path, digest, images, annotations, [_PERSON], origins=origins, coco_flags=True)
