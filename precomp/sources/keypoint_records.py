"""Records of people, or of anything else that has keypoints."""

from array import array
from typing import Any

import msgspec
import numpy as np

from precomp.arrays import Doubles
from precomp.errors import DataError
from precomp.geometry import Box
from precomp.sources.coco_categories import Categories, joint_difference, read_categories
from precomp.sources.coco_document import Annotation, Document
from precomp.sources.jsonfile import given_id
from precomp.sources.listing import (
    FARTHEST,
    Listing,
    category_key,
    flag,
    for_scoring,
    given_box,
    numbers,
)
from precomp.sources.object_classes import SharedClasses
from precomp.sources.record import Record, Region, SourceSplit, Subject
from precomp.sources.splits import TRAIN
from precomp.targets.choice import Vocabulary
from precomp_schemas.recipe import Recipe

_SMALLEST_WINDOW = 32.0
"""Pixels, for a person who has no box and whose few joints span next to nothing."""


def read_keypoints(
    splits: dict[str, tuple[str, Document]], recipe: Recipe
) -> tuple[Vocabulary, list[SourceSplit], list[str]]:
    found = {name: read_categories(d, recipe.category) for name, (_, d) in splits.items()}
    (first_name, first), *rest = found.items()
    for name, other in rest:
        if other.skeleton.joints != first.skeleton.joints:
            raise DataError(
                f"{splits[first_name][1].path} and {splits[name][1].path} have different joints: "
                f"{joint_difference(first.skeleton.joints, other.skeleton.joints)}. Make them "
                "agree, or build each alone with --split."
            )
    shared = SharedClasses({name: (splits[name][1].path, c.posed) for name, c in found.items()})
    parts = []
    for name, (own_name, document) in splits.items():
        listing = Listing(document)
        ids = {key: shared.classes[n].source_id for key, n in shared.numbers[name].items()}
        records = _records(listing, found[name], ids, name == TRAIN, recipe.person is not None)
        parts.append(listing.split(name, own_name, records))
    return Vocabulary(first.skeleton, shared.classes), parts, first.warnings


def _records(
    listing: Listing,
    categories: Categories,
    source_ids: dict[str | None, int | str],
    training: bool,
    one_person: bool,
) -> list[Record]:
    kept = list(listing.annotations(categories.others))
    annotations = [listing.document.annotations[n] for n, _ in kept]
    keypoints, faults = _keypoints(annotations, len(categories.skeleton.joints))
    labelled = keypoints[..., 2].max(axis=1) > 0
    if one_person and not training and not labelled.any():  # A test set, of boxes alone.
        labelled = np.array([given_box(annotation) is not None for annotation in annotations])
    continuous = keypoints + (keypoints[..., 2:] > 0) * (0.5, 0.5, 0)  # They were pixel indices.
    by_image: list[list[int]] = [[] for _ in listing.document.images]
    for row, (_, place) in enumerate(kept):
        by_image[place].append(row)

    records = []
    for place, rows in enumerate(by_image):
        people, subjects, ignored, scored, problem = [], [], [], [], None
        for position, row in enumerate(rows):
            annotation, fault = annotations[row], faults.get(row)
            category = source_ids.get(category_key(annotation.category_id))
            if category is None:
                fault = "unknown category", f"has the unlisted category {annotation.category_id!r}"
            if fault:
                problem = listing.drop(kept[row][0], place, *fault)
                keypoints[row] = 0
            if labelled[row] and not fault and not flag(annotation.iscrowd):
                people.append(row)
                if one_person:
                    box = given_box(annotation) or _window(continuous[row])
                    subjects.append(Subject(position, _plain_id(annotation), box))
            elif not one_person:
                ignored.append(Region(bytes(annotation.segmentation), given_box(annotation)))
            if not training:
                scored.append(_for_scoring(annotation, category, keypoints[row]))
        record = listing.record(
            place,
            people=continuous[people],
            subjects=tuple(subjects),
            ignored=tuple(ignored),
            annotations=msgspec.json.encode(scored),
            # An image that its bad annotations leave empty is lost, and counts as a bad sample.
            fault=problem if not people and (training or one_person) else None,
        )
        records.append(record)
    return records


def _keypoints(
    annotations: list[Annotation], joints: int
) -> tuple[Doubles, dict[int, tuple[str, str]]]:
    """`(annotations, joints, 3)`, and for each bad row a reason and what is wrong with it."""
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


def _plain_id(annotation: Annotation) -> int | str | None:
    return given_id(annotation.id) if isinstance(annotation.id, int | float | str) else None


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
        "num_keypoints": int((keypoints[:, 2] > 0).sum()),
        "keypoints": keypoints.ravel().tolist(),
    }
