"""`--person-boxes` cuts an evaluation split's samples from a detector's boxes."""

import hashlib
import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from precomp.building.inputs.parts import Part
from precomp.errors import DataError, UsageError
from precomp.metrics.truth import PersonBox
from precomp.sources.files.jsonfile import decode, id_key
from precomp.sources.files.textfile import read_text
from precomp.sources.objects.by_image import FARTHEST
from precomp.sources.record import Record, Subject
from precomp.sources.splits.names import TRAIN
from precomp.text.formatting import counted, some_names
from precomp_schemas.recipe import Recipe
from precomp_schemas.vocabulary import Vocabulary

_SAME_PERSON = 0.5
"""A box gets the targets of the labelled person that it overlaps most, from this IoU on."""


class _Result(msgspec.Struct, frozen=True, gc=False):
    image_id: int | float | str
    bbox: tuple[float | None, float | None, float | None, float | None]
    score: float | None
    category_id: int | float | str | None = None


def use_person_boxes(
    file: Path, parts: dict[str, list[Part]], recipe: Recipe, vocabulary: Vocabulary
) -> tuple[list[str], list[str]]:
    """Replace, in `parts`, the people of the split that the file is for.

    Return a line for the plan, and warnings.
    """
    if not recipe.person:
        raise UsageError(
            f"--person-boxes is for one person a sample, and the recipe {recipe.name} shows whole "
            "images. Leave it out, or add --recipe hrnet, rtmpose or topdown."
        )
    text = read_text(file)
    boxes, warnings = _read_boxes(text, file, vocabulary)
    name, place = _matching_part(file, parts, set(boxes))
    split = (part := parts[name][place]).split
    records = [_with_boxes(record, boxes.pop(_identity(record), [])) for record in split.records]
    digest = hashlib.sha256(split.sha256.encode() + text).hexdigest()
    parts[name][place] = replace(part, split=replace(split, records=records, sha256=digest))
    if boxes:
        warnings.append(
            f"{file} has boxes for {counted(len(boxes), 'image')} that {split.file} does not list, "
            f"such as {next(iter(boxes))}. They are left out."
        )
    return [f"{name} is cut from the boxes of {file}"], warnings


def _read_boxes(
    text: bytes, file: Path, vocabulary: Vocabulary
) -> tuple[dict[str, list[PersonBox]], list[str]]:
    """Return each image's boxes of the dataset's categories, and warnings."""
    try:
        results = decode(text, list[_Result], file)
    except msgspec.ValidationError as error:
        raise DataError(
            f"{file} is not a COCO results file ({error}). --person-boxes takes a list of "
            "objects with image_id, category_id, bbox and score."
        ) from None
    classes = vocabulary.classes
    categories = {str(n): c.source_id for c in classes for n in (c.source_id, *c.merged_ids)}
    categories = categories or {"1": 1}
    only = next(iter(categories)) if len(classes) <= 1 else ""
    boxes, unusable = defaultdict(list), 0
    for result in results:
        key = only if result.category_id is None else id_key(result.category_id)
        if key not in categories:
            continue
        x, y, width, height, score = (
            math.nan if value is None else value for value in (*result.bbox, result.score)
        )
        if width > 0 and height > 0 and abs(x) + abs(y) + width + height + abs(score) < FARTHEST:
            box = PersonBox((x, y, width, height), score, categories[key])
            boxes[id_key(result.image_id)].append(box)
        else:
            unusable += 1
    if not boxes:
        raise DataError(
            f"{file} has no usable box with the category_id {some_names(list(categories))}. Give "
            "its boxes the ids that the dataset's categories have."
        )
    what = f"{file}: {unusable:,} of its boxes have no area or no score, and are left out."
    return boxes, [what] * bool(unusable)


def _matching_part(file: Path, parts: dict[str, list[Part]], images: set[str]) -> tuple[str, int]:
    found = [
        (name, place)
        for name, each in parts.items()
        for place, part in enumerate(each)
        if name != TRAIN and not images.isdisjoint(map(_identity, part.split.records))
    ]
    if not found:
        raise DataError(
            f"{file} has boxes for no image of an evaluation split. It names images such as "
            f"{min(images)}. Check that it is for this dataset, and that --split includes it."
        )
    if len(found) > 1:
        files = " and of ".join(str(parts[name][place].split.file) for name, place in found)
        raise UsageError(
            f"The image ids in {file} are those of {files}. Say which it is for, with --split or "
            "a single --src."
        )
    return found[0]


def _identity(record: Record) -> str:
    return record.file if record.image_id is None else str(record.image_id)


def _with_boxes(record: Record, boxes: list[PersonBox]) -> Record:
    assert record.people is not None
    boxes = boxes or [PersonBox(subject.box, None) for subject in record.subjects[:1]]
    people = np.zeros((len(boxes), *record.people.shape[1:]))
    if record.subjects:
        found = np.array([box.bbox for box in boxes])[:, None]
        labelled = np.array([subject.box for subject in record.subjects])
        ends = np.minimum(found[..., :2] + found[..., 2:], labelled[:, :2] + labelled[:, 2:])
        shared = (ends - np.maximum(found[..., :2], labelled[:, :2])).clip(0).prod(axis=2)
        ious = shared / (found[..., 2:].prod(axis=2) + labelled[:, 2:].prod(axis=1) - shared)
        matched = ious.max(axis=1) >= _SAME_PERSON
        people[matched] = record.people[ious.argmax(axis=1)[matched]]
    subjects = tuple(Subject(n, None, box.bbox, box) for n, box in enumerate(boxes))
    return msgspec.structs.replace(record, people=people, subjects=subjects)
