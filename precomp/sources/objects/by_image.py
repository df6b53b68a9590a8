"""Sort a document's annotations to their images, and record which of them are bad."""

import math
import posixpath
from collections import defaultdict
from collections.abc import Container, Iterator
from typing import Any

import msgspec

from precomp.errors import DataError
from precomp.geometry import Box
from precomp.sources.files.jsonfile import given_id, id_key, number
from precomp.sources.limits import MAX_ROWS
from precomp.sources.objects.document import Annotation, Document, ImageEntry
from precomp.sources.record import Record, SourceSplit
from precomp.text.formatting import counted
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
        self._repeats: set[int] = set()
        """An earlier entry stands for the images at these places."""
        self._copies: set[int] = set()
        """An earlier entry of the same image has these annotations too."""
        self.warnings: list[str] = []
        if not document.folder:
            self._merge_repeated_files()

    def _merge_repeated_files(self) -> None:
        """Give one entry all the labels of a file that is listed with different ones.

        Entries with the same labels stay apart, since users repeat images to see them more often.
        """
        files: dict[str, list[int]] = defaultdict(list)
        for place in self._places.values():
            if name := self.file(place):
                files[posixpath.normpath(name.replace("\\", "/"))].append(place)
        groups = [
            places
            for places in files.values()
            if len(places) > 1 and len(set(filter(None, map(self.size, places)))) < 2
        ]
        shapes: dict[int, dict[int, object]] = {p: {} for each in groups for p in each}
        for n, annotation in enumerate(self.document.annotations if groups else ()):
            key = annotation.image_id
            if key is not None and (place := self._places.get(id_key(key), -1)) in shapes:
                shapes[place][n] = _shape(annotation)
        for first, *rest in groups:
            seen = set(shapes[first].values())
            if all(set(shapes[place].values()) == seen for place in rest):
                continue
            for place in rest:
                self._copies.update(n for n, shape in shapes[place].items() if shape in seen)
                seen.update(shapes[place].values())
                self._places[category_key(self.document.images[place].id) or ""] = first
                self._repeats.add(place)
        if self._repeats:
            self.warnings.append(
                f"{self.document.path.name} lists {counted(len(self._repeats), 'image')} again "
                f"under another id, such as {self.file(min(self._repeats))}. Each file is one "
                "sample, with its first id and the annotations of all its ids."
            )

    def annotations(self, skipped: Container[str | None] = ()) -> Iterator[tuple[int, int]]:
        """Yield the index of each annotation and its image, outside `skipped` categories."""
        for n, annotation in enumerate(self.document.annotations):
            if category_key(annotation.category_id) in skipped or n in self._copies:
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

    def source_id(self, n: int) -> int | str | None:
        """Return an annotation's id, unless a reader made it up, and so any new label moves it."""
        made_up = self.document.origins and not self.document.own_ids
        return None if made_up else plain_id(self.document.annotations[n])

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
        if (count := len(sets) + len(labels.get("ignore_boxes", ()))) > MAX_ROWS:
            detail = (
                f"{_file_name(image)} has {count:,} objects, past the limit of {MAX_ROWS:,}. "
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
            [record for place, record in enumerate(records) if place not in self._repeats],
            document.folder,
            bad_annotations=self.bad,
            unknown_images=self._unknown,
        )


def _shape(annotation: Annotation) -> object:
    """Return a value that is equal for annotations that say the same."""
    box, joints = tuple(numbers(annotation.bbox)), tuple(numbers(annotation.keypoints))
    return category_key(annotation.category_id), box, joints, bytes(annotation.segmentation)


def _file_name(image: ImageEntry) -> str:
    return image.file_name or str(image.coco_url or "").rpartition("/")[2]


def category_key(value: int | float | str | None) -> str | None:
    return None if value is None else id_key(value)


def flag(value: object) -> bool:
    return bool(value) and abs(number(value)) > 0


def numbers(text: msgspec.Raw) -> list[float]:
    """Parse a list of numbers, or of triples of them. What is not a number becomes NaN."""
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


def plain_id(annotation: Annotation) -> int | str | None:
    return given_id(annotation.id) if isinstance(annotation.id, int | float | str) else None


def given_box(annotation: Annotation) -> Box | None:
    """Return the annotation's `bbox`, if that has an area."""
    values = numbers(annotation.bbox)
    if len(values) != 4 or not all(abs(value) < FARTHEST for value in values):
        return None
    x, y, width, height = values
    return (x, y, width, height) if width > 0 and height > 0 else None


def for_scoring(annotation: Annotation, category: int | str | None, box: Box) -> dict[str, Any]:
    """Return the annotation with every key that pycocotools scores boxes by."""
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
