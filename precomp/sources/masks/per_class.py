"""A binary mask may show one class, which its folder or the end of its stem names."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from precomp.errors import DataError
from precomp.sources.classes.numbering import is_background
from precomp.sources.classes.table import ClassTable, Encoding
from precomp.sources.masks.channels import LabelImage
from precomp.sources.masks.greys import WHITE
from precomp.sources.masks.levels import has_background
from precomp.sources.masks.tables import binary_encoding, read_each
from precomp.text.formatting import shell_word, tidy_name
from precomp_schemas.manifest import Category

_CLASS_LIKE = re.compile(r"\D+|class_?\d+", re.IGNORECASE)
"""Other names with digits are those of videos, patients or tiles."""
_COMPARED = 16
"""This many images show whether their masks outline the same objects."""


class Mask(NamedTuple):
    """A label image's ending, or one of its folders, may name its class."""

    path: Path
    image: Path
    split: str | None
    ending: str
    folders: tuple[str, ...]


def mask_classes(masks: Sequence[Mask], table: ClassTable | None) -> dict[Path, str]:
    """Return each mask's class, or nothing if these are not binary masks of one class each."""
    listed = {_key(each.name): each.name for each in table.classes} if table else {}
    for names in _namings(masks):
        if table:
            if not any(_key(n) in listed and not is_background(n) for n in set(names)):
                continue
        elif not _look_like_classes(masks, names):
            continue
        if not (encoding := binary_encoding([mask.path for mask in masks])):
            break
        files = defaultdict(list)
        for mask, name in zip(masks, names, strict=True):
            files[name].append(mask.path)
        classes = {}
        for name, paths in files.items():
            if is_background(name) or not any(read_each(paths, _is_marked)):  # Such as normal/.
                classes[name] = "background"
            elif table and _key(name) not in listed:
                raise DataError(
                    f"{paths[0]} is a mask of the class {name!r}, which the class table lacks. "
                    "Add it there."
                )
            else:
                classes[name] = name if name in listed.values() else listed.get(_key(name), name)
        if len(set(classes.values()) - {"background"}) > 1 or (table and has_background(table)):
            _check_distinct(masks, names, encoding)
            return {mask.path: classes[name] for mask, name in zip(masks, names, strict=True)}
    return {}


def class_table(
    classes: dict[Path, str], table: ClassTable | None
) -> tuple[ClassTable, dict[Path, int], list[str]]:
    """Return the table of these masks' classes, each mask's place in it, and warnings."""
    found = sorted(set(classes.values()) - {"background"})
    categories = table.classes if table else ()
    if not (table and has_background(table)):
        names = [each.name for each in categories] or found
        categories = tuple(Category(name, n) for n, name in enumerate(["background", *names]))
    places = {
        "background" if is_background(each.name) else each.name: n
        for n, each in enumerate(categories)
    }
    merge = shell_word(f"classes.merge.foreground={','.join(found[:2])}{',...' * (len(found) > 2)}")
    note = (
        "The labels are binary masks, and their folders or names give their classes: "
        f"{', '.join(found)}. If those are no classes, add --set {merge}."
    )
    result = ClassTable(categories, ids=((0, 0), (WHITE, 1)), grey_levels=True)
    result = replace(result, encoding=binary_encoding(list(classes)) or Encoding())
    return result, {path: places[name] for path, name in classes.items()}, [] if table else [note]


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _is_marked(image: LabelImage) -> bool:
    return bool(image.colours(Encoding())[..., :3].any()) or not image.blank


def _namings(masks: Sequence[Mask]) -> Iterator[list[str]]:
    """Yield each way to give every mask a name, by its ending or by one of its folders."""
    depth = min((len(mask.folders) for mask in masks), default=0)
    for names in zip(*((m.ending, *m.folders[::-1][:depth]) for m in masks), strict=True):
        if all(names) and len(set(names)) > 1:
            yield list(map(tidy_name, names))


def _look_like_classes(masks: Sequence[Mask], names: list[str]) -> bool:
    """Return whether images have masks of several names, or the names are words in all splits."""
    by_image, by_split = defaultdict(set), defaultdict(set)
    for mask, name in zip(masks, names, strict=True):
        by_image[mask.image].add(name)
        by_split[mask.split].add(name)
    if any(len(own) > 1 for own in by_image.values()):
        return True
    # Clips differ from split to split, and a folder for each image has one mask.
    shared = len(by_split) == 1 or bool(set.intersection(*by_split.values()))
    repeated = max(Counter(names).values()) > 1 or len(names) <= 3
    return shared and repeated and all(map(_CLASS_LIKE.fullmatch, set(names)))


def _check_distinct(masks: Sequence[Mask], names: list[str], encoding: Encoding) -> None:
    """Refuse masks that outline the same objects, as those of two annotators do."""
    by_image: dict[Path, dict[str, Path]] = defaultdict(dict)
    for mask, name in zip(masks, names, strict=True):
        by_image[mask.image][name] = mask.path

    def marked(image: LabelImage) -> np.ndarray:
        values = image.greys(encoding)
        return np.zeros(0, bool) if values is None else values > values.max() // 2

    alike, compared = [], 0
    for files in islice((own for own in by_image.values() if len(own) > 1), _COMPARED):
        areas = [(path, area) for path in files.values() for area in read_each([path], marked)]
        compared += 1
        alike += [
            (first, second)
            for (first, a), (second, b) in combinations(areas, 2)
            if a.shape == b.shape and (a & b).sum() > 0.8 * (a | b).sum()
        ][:1]
    if 2 * len(alike) > compared:
        raise DataError(
            f"{alike[0][0]} and {alike[0][1]} outline the same objects, so they are not masks of "
            "two classes. Keep one kind in a folder, and name it with --labels."
        )
