"""COCO keypoint files, as the official ones and as labelling tools write them."""

import math
from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from precomp.arrays import Doubles
from precomp.errors import DataError
from precomp.sources.coco_categories import (
    Categories,
    category_key,
    read_categories,
    sorted_classes,
)
from precomp.sources.coco_document import Annotation, Document, ImageEntry
from precomp.sources.coco_layout import find_files, own_name
from precomp.sources.jsonfile import given_id, id_key, number
from precomp.sources.record import Box, Record, Region, Source, SourceSplit
from precomp.sources.splits import TRAIN
from precomp_schemas.manifest import Problem
from precomp_schemas.recipe import Recipe

_FARTHEST = 1e6
"""No image is this many pixels wide, so a joint beyond it is a fault."""

_FLAT = msgspec.json.Decoder(list[float])


def read(src: Path | None, wanted: Sequence[str], recipe: Recipe) -> Source:
    files = find_files(src, wanted)
    found = {name: read_categories(d, recipe.category) for name, d in files.documents.items()}
    (first_name, first), *rest = found.items()
    for name, other in rest:
        if other.skeleton.joints != first.skeleton.joints:
            raise DataError(
                f"{files.documents[first_name].path} and {files.documents[name].path} have "
                f"different joints: {', '.join(first.skeleton.joints)}; against "
                f"{', '.join(other.skeleton.joints)}. Make them agree, or build each alone with "
                "--split."
            )
    # Where splits give a class different ids, the first split's stands.
    classes = {c.name: c for categories in reversed(found.values()) for c in categories.classes}
    return Source(
        files.root,
        first.skeleton,
        sorted_classes(list(classes.values())),
        [_read_split(name, document, found[name]) for name, document in files.documents.items()],
        files.warnings + first.warnings,
    )


def _read_split(name: str, document: Document, categories: Categories) -> SourceSplit:
    places = _image_places(document)
    names = [_file_name(image) for image in document.images]
    bad: list[Problem] = []
    unknown: list[Problem] = []
    kept: list[tuple[int, int]] = []  # The places of an annotation and of its image.
    for n, annotation in enumerate(document.annotations):
        if not categories.posed.get(category_key(annotation.category_id), True):
            continue
        place = None if annotation.image_id is None else places.get(id_key(annotation.image_id))
        if place is None:
            detail = f"annotations[{n}] is for image {annotation.image_id!r}, which is not listed."
            unknown.append(Problem(document.path.name, "unknown image", detail))
        else:
            kept.append((n, place))

    annotations = [document.annotations[n] for n, _ in kept]
    keypoints, faults = _keypoints(annotations, len(categories.skeleton.joints))
    labelled = keypoints[..., 2].max(axis=1) > 0
    people: list[list[int]] = [[] for _ in names]
    ignored: list[list[Region]] = [[] for _ in names]
    scored: list[list[dict[str, Any]]] = [[] for _ in names]
    for row, (annotation, (n, place)) in enumerate(zip(annotations, kept, strict=True)):
        fault = faults.get(row)
        if category_key(annotation.category_id) not in categories.posed:
            fault = "unknown category", f"has the unlisted category {annotation.category_id!r}"
        if fault:
            detail = f"annotations[{n}] of {document.path.name} {fault[1]}."
            bad.append(Problem(names[place], fault[0], detail))
            keypoints[row] = 0
        crowd = bool(annotation.iscrowd) and abs(number(annotation.iscrowd)) > 0
        if labelled[row] and not crowd and not fault:
            people[place].append(row)
        else:
            ignored[place].append(Region(bytes(annotation.segmentation), _box(annotation)))
        if name != TRAIN:
            scored[place].append(_for_scoring(annotation, keypoints[row], crowd))

    keypoints[..., :2] += 0.5  # From pixel indices to continuous coordinates.
    records = [
        Record(
            names[place],
            None if image.id is None else given_id(image.id),
            _declared_size(image),
            keypoints[people[place]],
            tuple(ignored[place]),
            msgspec.json.encode(scored[place]),
        )
        for place, image in enumerate(document.images)
    ]
    folders = (own_name(document.path), name)
    return SourceSplit(name, document.path, document.sha256, records, folders, bad, unknown)


def _image_places(document: Document) -> dict[str, int]:
    places: dict[str, int] = {}
    for place, image in enumerate(document.images):
        if image.id is not None and (first := places.setdefault(id_key(image.id), place)) != place:
            raise DataError(
                f"{document.path} gives the id {image.id!r} to both "
                f"{_file_name(document.images[first])} and {_file_name(image)}, so their "
                "annotations cannot be told apart. Give each image its own id."
            )
    return places


def _file_name(image: ImageEntry) -> str:
    return image.file_name or str(image.coco_url or "").rpartition("/")[2]


def _declared_size(image: ImageEntry) -> tuple[int, int] | None:
    width, height = number(image.width), number(image.height)
    known = 1 <= width < math.inf and 1 <= height < math.inf
    return (round(width), round(height)) if known else None


def _keypoints(
    annotations: list[Annotation], joints: int
) -> tuple[Doubles, dict[int, tuple[str, str]]]:
    """`(annotations, joints, 3)`, and for each bad row a reason and what is wrong with it."""
    faults: dict[int, tuple[str, str]] = {}
    flat, nothing = array("d"), [0.0] * (3 * joints)
    for row, annotation in enumerate(annotations):
        values = _numbers(annotation.keypoints)
        if values and len(values) != 3 * joints:
            detail = f"has {len(values)} keypoint values, and {joints} joints take {3 * joints}"
            faults[row] = "wrong number of keypoints", detail
        flat.fromlist(values if len(values) == 3 * joints else nothing)
    keypoints = np.frombuffer(flat).reshape(-1, joints, 3)

    x, y, v = keypoints.transpose(2, 0, 1)
    near = (abs(x) < _FARTHEST) & (abs(y) < _FARTHEST) & (v < _FARTHEST)
    unflagged = np.isnan(v) & ((abs(x) > 0) | (abs(y) > 0))
    for row in np.flatnonzero((((v > 0) & ~near) | unflagged).any(axis=1)).tolist():
        faults[row] = "keypoint not a number", "has a joint whose x, y or v is no usable number"
    keypoints[~(v > 0)] = 0
    return keypoints, faults


def _numbers(text: msgspec.Raw) -> list[float]:
    """A list of numbers, or of triples of them. What is not a number becomes NaN."""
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


def _box(annotation: Annotation) -> Box | None:
    values = _numbers(annotation.bbox)
    if len(values) != 4 or not all(abs(value) < _FARTHEST for value in values):
        return None
    x, y, width, height = values
    return (x, y, width, height) if width > 0 and height > 0 else None


def _for_scoring(annotation: Annotation, keypoints: Doubles, crowd: bool) -> dict[str, Any]:
    """The annotation with every key that pycocotools scores keypoints by."""
    points = keypoints[keypoints[:, 2] > 0, :2]
    box = _box(annotation)
    if box is None:
        box = (*points.min(0).tolist(), *np.ptp(points, 0).tolist()) if len(points) else (0.0,) * 4
    area = number(annotation.area)
    return {
        "id": given_id(annotation.id),
        "category_id": None if annotation.category_id is None else given_id(annotation.category_id),
        "iscrowd": int(crowd),
        "area": area if 0 < area < math.inf else box[2] * box[3],
        "bbox": box,
        "num_keypoints": len(points),
        "keypoints": keypoints.ravel().tolist(),
    }
