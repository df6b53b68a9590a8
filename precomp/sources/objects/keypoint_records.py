"""Make records of people, or of anything else that has keypoints."""

import math
from array import array
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import msgspec
import numpy as np

from precomp.arrays import Doubles
from precomp.geometry import Box
from precomp.skeletons.joining import ABSENT
from precomp.sources.context import ReadContext
from precomp.sources.files.jsonfile import number
from precomp.sources.objects.attributes import apply_attributes
from precomp.sources.objects.by_image import (
    FARTHEST,
    AnnotationIndex,
    category_key,
    flag,
    for_scoring,
    given_box,
    numbers,
    plain_id,
)
from precomp.sources.objects.categories import SharedClasses
from precomp.sources.objects.document import Annotation, Document, as_raw
from precomp.sources.objects.keypoint_categories import Categories, read_categories
from precomp.sources.record import Record, Region, Source, SourceSplit, Subject
from precomp.sources.splits.names import TRAIN

_IMAGES_AT_ONCE = 512
_HALF_PIXEL = np.array([0.5, 0.5, 0])
_SMALLEST_WINDOW = 32.0
"""A person without a box gets a window of at least this many pixels around the joints."""


def read_keypoints(
    splits: dict[str, tuple[str, Document]], context: ReadContext
) -> tuple[list[SourceSplit], list[str]]:
    warnings = apply_attributes((document for _, document in splits.values()), context)
    found = {name: read_categories(d, context) for name, (_, d) in splits.items()}
    files = [(each.skeleton, splits[name][1].path) for name, each in found.items()]
    orders = dict(zip(found, context.joints.add(files), strict=True))
    shared = SharedClasses({name: (splits[name][1], c.posed) for name, c in found.items()})
    chosen = context.classes.add(shared.classes, shared.path, shared.unused)
    ids = context.classes.ids(chosen)
    if not any(_marks_hidden(splits[n][1], len(c.skeleton.joints)) for n, c in found.items()):
        for _, document in splits.values():
            _make_visible(document)
    parts = []
    for name, (own_name, document) in splits.items():
        index = AnnotationIndex(document)
        own = {key: ids[n] for key, n in shared.numbers[name].items()}
        classes = {key: chosen[n] for key, n in shared.numbers[name].items()}
        boxed = classes if "boxes" in context.annotations else None
        is_scored, one_person = context.is_scored(name, splits), context.recipe.person is not None
        records = _records(
            index, found[name], orders[name], own, name == TRAIN, is_scored, one_person, boxed
        )
        parts.append(index.split(name, own_name, records))
        warnings += index.warnings
    return parts, [*warnings, *next(iter(found.values())).warnings]


def pad_joints(source: Source, joints: int) -> None:
    """Give a source's people, in place, the joints that later sources added, as unlabelled."""
    for records in (split.records for split in source.splits):
        for n, record in enumerate(records):
            if record.people is None or not (missing := joints - record.people.shape[1]):
                return
            people = np.zeros((len(record.people), joints, 3))
            people[:, :-missing] = record.people
            scored = msgspec.json.decode(record.annotations)
            for annotation in scored:
                annotation["keypoints"] += [0.0] * (3 * missing)
            text = msgspec.json.encode(scored)
            records[n] = msgspec.structs.replace(record, people=people, annotations=text)


def _marks_hidden(document: Document, joints: int) -> bool:
    """Return whether a flag of 1 means hidden, as it does in COCO, where 2 means visible."""
    rows = (numbers(annotation.keypoints) for annotation in document.annotations)
    return document.coco_flags or any(
        v > 1 for row in rows if len(row) == 3 * joints for v in row[2::3]
    )


def _make_visible(document: Document) -> None:
    """Give every labelled joint the flag 2, for a dataset whose flags say only labelled or not."""
    for annotation in document.annotations:
        values = numbers(annotation.keypoints)
        values[2::3] = [2.0 if v > 0 else v for v in values[2::3]]
        annotation.keypoints = as_raw(values)


def _records(
    index: AnnotationIndex,
    categories: Categories,
    order: list[int],
    source_ids: dict[str | None, int | str | None],
    training: bool,
    is_scored: bool,
    one_person: bool,
    box_classes: dict[str | None, int | None] | None,
) -> list[Record]:
    """With `box_classes`, each category's class number, every person also has a row of boxes."""
    by_image: list[list[int]] = [[] for _ in index.document.images]
    for n, place in index.annotations(categories.others):
        by_image[place].append(n)
    images = partial(
        _by_image, index.document.annotations, by_image, len(categories.skeleton.joints), order
    )
    # A test set may have boxes alone.
    by_box = one_person and not training and not any(r[3] for rows in images() for r in rows)

    records = []
    for place, rows in enumerate(images()):
        people, subjects, ignored, scored, problem = [], [], [], [], None
        boxes, origins, ignore_boxes = [], [], []
        for position, (n, keypoints, fault, labelled) in enumerate(rows):
            annotation = index.document.annotations[n]
            category = source_ids.get(category_key(annotation.category_id))
            if category is None:
                fault = "unknown category", f"has the unlisted category {annotation.category_id!r}"
            if fault:
                problem = index.drop(n, place, *fault)
                keypoints[:] = 0
            usable = given_box(annotation) if by_box else labelled
            whole = not fault and not flag(annotation.iscrowd)
            # A detector must not learn a person without keypoints as background.
            if whole and (usable or (box_classes and not one_person and given_box(annotation))):
                people.append(keypoints)
                if one_person or box_classes:
                    x, y, w, h = box = given_box(annotation) or _window(_continuous(keypoints))
                if one_person:
                    subjects.append(Subject(position, plain_id(annotation), box))
                if box_classes:
                    boxes.append(
                        (x, y, x + w, y + h, box_classes[category_key(annotation.category_id)])
                    )
                    origins.append((index.source_id(n), position))
            elif box_classes and (region := given_box(annotation)):
                x, y, w, h = region
                class_id = box_classes.get(category_key(annotation.category_id)) or 0
                ignore_boxes.append((x, y, x + w, y + h, class_id))
            if not (whole and usable) and not one_person:
                ignored.append(Region(bytes(annotation.segmentation), given_box(annotation)))
            if is_scored:
                scored.append(_for_scoring(annotation, category, keypoints))
        record = index.record(
            place,
            people=_continuous(np.array(people).reshape(-1, len(order), 3)),
            subjects=tuple(subjects),
            ignored=tuple(ignored),
            annotations=msgspec.json.encode(scored),
            # An image that its bad annotations leave empty is lost, and counts as a bad sample.
            fault=problem if not people and (one_person or not is_scored) else None,
        )
        if box_classes:
            record = msgspec.structs.replace(
                record,
                boxes=np.array(boxes).reshape(-1, 5),
                ignore_boxes=tuple(ignore_boxes),
                origins=tuple(origins),
            )
        records.append(record)
    return records


def _by_image(
    annotations: list[Annotation], by_image: list[list[int]], joints: int, order: list[int]
) -> Iterator[list[tuple[int, Doubles, tuple[str, str] | None, bool]]]:
    """Yield each image's annotations as index, keypoints, fault, and whether any is labelled.

    A few images are parsed at a time, since all keypoints as numbers can outweigh the file.
    """
    for start in range(0, len(by_image), _IMAGES_AT_ONCE):
        some = by_image[start : start + _IMAGES_AT_ONCE]
        places = [n for image in some for n in image]
        keypoints, faults = _keypoints([annotations[n] for n in places], joints)
        keypoints = keypoints[:, order]
        keypoints[:, np.equal(order, ABSENT)] = 0
        labelled = (keypoints[..., 2].max(axis=1) > 0).tolist()
        found = map(faults.get, range(len(places)))
        rows = zip(places, keypoints, found, labelled, strict=True)
        yield from (list(islice(rows, len(image))) for image in some)


def _continuous(keypoints: Doubles) -> Doubles:
    """Return keypoints that are given as pixel indices in continuous coordinates."""
    moved: Doubles = keypoints + (keypoints[..., 2:] > 0) * _HALF_PIXEL
    return moved


def _keypoints(
    annotations: list[Annotation], joints: int
) -> tuple[Doubles, dict[int, tuple[str, str]]]:
    """Return `(annotations, joints, 3)`, and for each bad row a reason and a description."""
    faults: dict[int, tuple[str, str]] = {}
    flat, nothing = array("d"), [0.0] * (3 * joints)
    for row, annotation in enumerate(annotations):
        values = numbers(annotation.keypoints)
        if values and len(values) != 3 * joints:
            detail = f"has {len(values)} keypoint values, and {joints} joints take {3 * joints}"
            faults[row] = "wrong number of keypoints", detail
        flat.fromlist(values if len(values) == 3 * joints else nothing)
    keypoints = np.frombuffer(flat).reshape(-1, joints, 3)

    x, y, v = keypoints.transpose(2, 0, 1)
    near = (abs(x) < FARTHEST) & (abs(y) < FARTHEST) & (v < FARTHEST)
    unflagged = np.isnan(v) & ((abs(x) > 0) | (abs(y) > 0))
    for row in np.flatnonzero((((v > 0) & ~near) | unflagged).any(axis=1)).tolist():
        faults[row] = "keypoint not a number", "has a joint whose x, y or v is no usable number"
    keypoints[~(v > 0)] = 0
    return keypoints, faults


def _extent(keypoints: Doubles) -> Box:
    points = keypoints[keypoints[:, 2] > 0, :2]
    if not len(points):
        return 0.0, 0.0, 0.0, 0.0
    (x, y), (width, height) = points.min(0).tolist(), np.ptp(points, 0).tolist()
    return x, y, width, height


def _window(keypoints: Doubles) -> Box:
    x, y, width, height = _extent(keypoints)
    wide, tall = max(width, _SMALLEST_WINDOW), max(height, _SMALLEST_WINDOW)
    return x - (wide - width) / 2, y - (tall - height) / 2, wide, tall


def _for_scoring(
    annotation: Annotation, category: int | str | None, keypoints: Doubles
) -> dict[str, Any]:
    return for_scoring(annotation, category, given_box(annotation) or _extent(keypoints)) | {
        "area_given": 0 < number(annotation.area) < math.inf,
        "num_keypoints": int((keypoints[:, 2] > 0).sum()),
        "keypoints": keypoints.ravel().tolist(),
    }
