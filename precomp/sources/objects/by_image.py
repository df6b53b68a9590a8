"""A document's annotations, sorted to their images, and what is wrong with any of them."""

import math
from collections.abc import Container, Iterator
from typing import Any

import msgspec

from precomp.errors import DataError
from precomp.geometry import Box
from precomp.sources.files.jsonfile import given_id, id_key, number
from precomp.sources.limits import MAX_ROWS
from precomp.sources.objects.document import Annotation, Document, ImageEntry
from precomp.sources.record import Record, SourceSplit
from precomp_schemas.manifest import Problem

FARTHEST = 1e6
"""No image is this many pixels wide, so a label beyond it is a fault."""

_FLAT = msgspec.json.Decoder(list[float])


class AnnotationIndex:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.bad: list[Problem] = []
        self._unknown = list(document.unknown_images)
        self._places: dict[str, int] = {}
        for place, image in enumerate(document.images):
            if (
                image.id is not None
                and (first := self._places.setdefault(id_key(image.id), place)) != place
            ):
                raise DataError(
                    f"{document.path} gives the id {image.id!r} to both "
                    f"{_file_name(document.images[first])} and {_file_name(image)}, so their "
                    "annotations are mixed up. Give each image its own id."
                )

    def annotations(self, passed_over: Container[str | None] = ()) -> Iterator[tuple[int, int]]:
        """Yields the index of each annotation and its image, outside `passed_over` categories."""
        for n, annotation in enumerate(self.document.annotations):
            if category_key(annotation.category_id) in passed_over:
                continue
            key = annotation.image_id
            if key is not None and id_key(key) in self._places:
                yield n, self._places[id_key(key)]
            else:
                detail = f"annotations[{n}] is for image {key!r}, which is not listed."
                self._unknown.append(Problem(self.document.path.name, "unknown image", detail))

    def drop(self, n: int, place: int, reason: str, what: str) -> Problem:
        document = self.document
        where = (
            document.origins[n] if document.origins else f"annotations[{n}] of {document.path.name}"
        )
        self.bad.append(Problem(_file_name(document.images[place]), reason, f"{where} {what}."))
        return self.bad[-1]

    def file(self, place: int) -> str:
        return _file_name(self.document.images[place])

    def size(self, place: int) -> tuple[int, int] | None:
        image = self.document.images[place]
        width, height = number(image.width), number(image.height)
        known = 1 <= width < math.inf and 1 <= height < math.inf
        return (round(width), round(height)) if known else None

    def record(self, place: int, **labels: Any) -> Record:
        image = self.document.images[place]
        sets = labels.get("boxes", () if labels.get("subjects") else labels.get("people", ()))
        if len(sets) > MAX_ROWS:
            detail = (
                f"{_file_name(image)} has {len(sets):,} objects, past the limit of {MAX_ROWS:,}. "
                "Cut it into tiles."
            )
            labels["fault"] = Problem(_file_name(image), "too many objects", detail)
        labels["fault"] = self.document.faults.get(place) or labels.get("fault")
        image_id = None if image.id is None else given_id(image.id)
        return Record(_file_name(image), image_id, self.size(place), **labels)

    def split(self, name: str, own_name: str, records: list[Record]) -> SourceSplit:
        document = self.document
        return SourceSplit(
            name,
            own_name,
            document.path,
            document.sha256,
            records,
            document.folder,
            bad_annotations=self.bad,
            unknown_images=self._unknown,
        )


def _file_name(image: ImageEntry) -> str:
    return image.file_name or str(image.coco_url or "").rpartition("/")[2]


def category_key(value: int | float | str | None) -> str | None:
    return None if value is None else id_key(value)


def flag(value: object) -> bool:
    return bool(value) and abs(number(value)) > 0


def numbers(text: msgspec.Raw) -> list[float]:
    """Parses a list of numbers, or of triples of them. What is not a number becomes NaN."""
    try:
        return _FLAT.decode(text)
    except ValueError:
        pass
    try:
        values = msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return [math.nan]
    if not isinstance(values, list):
        return [math.nan] if values else []
    if all(isinstance(item, list) and len(item) in (0, 3) for item in values):
        values = [value for item in values for value in item]
    return [number(value) for value in values]


def given_box(annotation: Annotation) -> Box | None:
    """Returns the annotation's `bbox`, if that has an area."""
    values = numbers(annotation.bbox)
    if len(values) != 4 or not all(abs(value) < FARTHEST for value in values):
        return None
    x, y, width, height = values
    return (x, y, width, height) if width > 0 and height > 0 else None


def for_scoring(annotation: Annotation, category: int | str | None, box: Box) -> dict[str, Any]:
    """Returns the annotation with every key that pycocotools scores boxes by."""
    area = number(annotation.area)
    values = {
        "id": given_id(annotation.id),
        "category_id": category,
        "iscrowd": int(flag(annotation.iscrowd)),
        "area": area if 0 < area < math.inf else box[2] * box[3],
        "bbox": box,
    }
    if annotation.difficult is not None:
        values["difficult"] = int(flag(annotation.difficult))
    if 0 < (head_size := number(annotation.head_size)) < math.inf:
        values["head_size"] = head_size
    return values
