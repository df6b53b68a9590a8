"""Which of a COCO file's categories have keypoints, and their one skeleton."""

import math
from collections import Counter
from dataclasses import dataclass

import msgspec

from precomp.errors import DataError, UsageError, suggest
from precomp.sources.coco_document import CategoryEntry, Document, lists_keypoints
from precomp.sources.jsonfile import given_id, id_key, number
from precomp.text import counted, shell_word
from precomp_schemas.manifest import Category, Skeleton


@dataclass(frozen=True)
class Categories:
    skeleton: Skeleton
    classes: tuple[Category, ...]
    posed: dict[str | None, bool]
    """For each category's key, whether its annotations are read. None stands for no category."""
    warnings: list[str]


def read_categories(document: Document, only: str) -> Categories:
    used = Counter(category_key(annotation.category_id) for annotation in document.annotations)
    entries = document.categories or [CategoryEntry(id=key) for key in used]
    keys = [category_key(entry.id) for entry in entries]
    if len(set(keys)) < len(keys):
        raise DataError(
            f"{document.path} has two categories with the id {Counter(keys).most_common(1)[0][0]}. "
            "Give each its own."
        )
    joints = {key: _joints(entry, document) for key, entry in zip(keys, entries, strict=True)}
    posed = {key: entry for key, entry in zip(keys, entries, strict=True) if joints[key]}
    if only:
        names = [_name(entry) for entry in posed.values()]
        if only not in names:
            raise UsageError(
                f"{document.path} has no category {only!r} with keypoints. {suggest(only, names)}"
            )
        posed = {key: entry for key, entry in posed.items() if _name(entry) == only}
    if not posed:
        raise DataError(
            f"{document.path} has no category whose keypoints are rows of x, y, v. "
            'List the joints\' names under "keypoints" in its category.'
        )

    first, *rest = [key for key in posed if used[key]] or posed
    for key in rest:
        if joints[key] != joints[first]:
            name = _name(posed[first])
            raise DataError(
                f"{document.path} has categories with different joints: {name!r} has "
                f"{counted(len(joints[first]), 'joint')}, and {_name(posed[key])!r} has "
                f"{len(joints[key])}. Pick one, as in --set {shell_word(f'category={name}')}."
            )
    posed = {key: entry for key, entry in posed.items() if joints[key] == joints[first]}
    limbs, warnings = _limbs(posed[first], joints[first], document)
    if any(_limbs(posed[key], joints[first], document)[0] != limbs for key in rest):
        warnings.append(
            f"The categories of {document.path.name} differ in their limbs, and those of "
            f"{_name(posed[first])!r} are used. To give others, add --set limbs=..."
        )
    classes = [Category(_name(e), "" if e.id is None else given_id(e.id)) for e in posed.values()]
    read = {key: key in posed for key in keys}
    if len(keys) == 1:
        read[None] = True
    return Categories(Skeleton(joints[first], limbs), sorted_classes(classes), read, warnings)


def category_key(value: int | float | str | None) -> str | None:
    return None if value is None else id_key(value)


def sorted_classes(classes: list[Category]) -> tuple[Category, ...]:
    def order(category: Category) -> tuple[float, str]:
        value = number(category.source_id)
        return math.inf if math.isnan(value) else value, str(category.source_id)

    return tuple(sorted(classes, key=order))


def _name(entry: CategoryEntry) -> str:
    return str(entry.name if entry.name is not None else category_key(entry.id) or "object")


def _joints(entry: CategoryEntry, document: Document) -> tuple[str, ...]:
    """Where the category has no names, as many joints as most of its annotations have."""
    if entry.keypoints:
        return tuple(str(name).strip() for name in entry.keypoints)
    key = category_key(entry.id)
    counts: Counter[int] = Counter()
    for annotation in document.annotations:
        if category_key(annotation.category_id) in (key, None) and lists_keypoints(annotation):
            try:
                values = msgspec.json.decode(annotation.keypoints, type=list)
            except (ValueError, RecursionError):
                continue
            nested = isinstance(values[0], list)
            # Some tools give every object a row of zeros.
            if (nested or len(values) % 3 == 0) and any(values):
                counts[len(values) if nested else len(values) // 3] += 1
            if counts.total() == 1000:
                break
    return tuple(f"joint_{n}" for n in range(counts.most_common(1)[0][0])) if counts else ()


def _limbs(
    entry: CategoryEntry, joints: tuple[str, ...], document: Document
) -> tuple[tuple[tuple[int, int], ...], list[str]]:
    def unused(why: str) -> tuple[tuple[tuple[int, int], ...], list[str]]:
        return (), [
            f"The skeleton in {document.path.name} is not used: {why}. "
            "To give the limbs, add --set limbs=..."
        ]

    try:
        pairs = msgspec.convert(entry.skeleton or [], list[tuple[str | float, str | float]])
    except msgspec.ValidationError:
        return unused("it is not a list of pairs")
    ends = [end for pair in pairs for end in pair]
    numbers = [number(end) for end in ends]
    if all(value.is_integer() and value >= 0 for value in numbers):
        start = 0 if 0 in numbers else 1  # COCO counts from 1, and some files from 0.
        indices = [int(value) - start for value in numbers]
    elif all(end in joints for end in ends):
        indices = [joints.index(end) for end in ends]
    else:
        return unused("it is not made of joints' numbers")
    if indices and max(indices) >= len(joints):
        return unused(f"it names joint {max(numbers):.0f}, and there are only {len(joints)}")
    return tuple(zip(indices[::2], indices[1::2], strict=True)), []
