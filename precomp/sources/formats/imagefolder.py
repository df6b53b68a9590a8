"""Read images that lie in a folder for each class, with or without a folder for each split."""

import hashlib
import os
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

import msgspec

from precomp.errors import DataError, UsageError
from precomp.sources.context import ReadContext
from precomp.sources.files.listing import IMAGE_SUFFIXES, NoDatasetFound, folded, relative_to, walk
from precomp.sources.record import Dataset, Record, Request, Source, SourceSplit
from precomp.sources.splits.names import (
    TRAIN,
    is_split_word,
    pick_splits,
    root_name,
    sibling_splits,
    split_name,
    usual_split,
)
from precomp.text.formatting import tidy_name
from precomp_schemas.manifest import Category

_Classes = dict[str, list[str]]
"""This has the paths of each class's images."""

_LAYOUT = "Put each image into CLASS/ or SPLIT/CLASS/, as in train/cat/1.jpg."


@dataclass
class _Folder:
    """This is a folder that holds images at some depth, or nothing at all."""

    images: list[str] = field(default_factory=list)
    children: dict[str, "_Folder"] = field(default_factory=dict)

    def all_images(self) -> list[str]:
        return self.images + [path for each in self.children.values() for path in each.all_images()]

    @property
    def is_nested(self) -> bool:
        """Say whether most of its images lie in subfolders."""
        return 2 * len(self.images) < len(self.all_images())


def open_dataset(request: Request) -> Dataset:
    root = request.src
    if request.images:
        raise UsageError("imagefolder takes no --images. Name the folder of classes with --src.")
    if not root.is_dir():
        raise DataError(f"{root} is a file. Name the folder of classes or of splits with --src.")
    found = _find_splits(_read_tree(root), root_name(root))
    if not found:
        raise NoDatasetFound(f"{root} has no folders of classes with images. {_LAYOUT}")

    def read(context: ReadContext) -> Source:
        splits, warnings = _matched(found)
        # Every split counts for the classes, so that no choice of splits changes their numbers.
        names = list(dict.fromkeys(name for classes in splits.values() for name in sorted(classes)))
        categories = [Category(name, n) for n, name in enumerate(names)]
        numbers = dict(zip(names, context.classes.add(categories, root), strict=True))
        picked = pick_splits({own: own for own in splits}, request.splits, request.joined)
        parts = [_split(name, own, splits[own], numbers, root) for name, own in picked.items()]
        left_out = [
            path
            for classes in splits.values()
            for name, paths in classes.items()
            if numbers[name] is None
            for path in paths
        ]
        return Source(root, parts, warnings, files=left_out)

    return Dataset(root, ("image classes",), "classify", read)


def _read_tree(root: Path) -> _Folder:
    top, start = _Folder(), os.path.abspath(root)
    for folder, files in walk(start):
        images = [os.path.join(folder, n) for n in files if n.lower().endswith(IMAGE_SUFFIXES)]
        # An empty folder is a class with no images yet, and one of other files is no class.
        if images or not (files or any(each.is_dir() for each in Path(folder).iterdir())):
            node = top
            for name in Path(folder).relative_to(start).parts:
                node = node.children.setdefault(name, _Folder())
            node.images = images
    return top


def _find_splits(top: _Folder, own_name: str) -> dict[str, _Classes]:
    """Return the classes of each split, by its folder's name. A split may have none."""
    filled = {name: each for name, each in top.children.items() if each.all_images()}
    splits = [name for name in sibling_splits(filled) if filled[name].is_nested]
    if splits and not _has_splits_within(filled):
        every = sibling_splits(filled)
        return {name: _classes(_unwrapped(filled[name])) for name in every}
    if len(filled) == 1 and (only := next(iter(filled.values()))).is_nested:
        return _find_splits(only, own_name)
    if _has_splits_within(filled):
        found: dict[str, _Classes] = defaultdict(dict)
        for name, folder in filled.items():
            for split, part in folder.children.items():
                found[split].setdefault(_class_name(name), []).extend(part.all_images())
        return dict(found)
    return {} if all(map(is_split_word, filled)) else {own_name: _classes(top)}


def _has_splits_within(classes: dict[str, _Folder]) -> bool:
    """Say whether the layout is CLASS/SPLIT/."""
    inner = {name for folder in classes.values() for name in folder.children}
    nested = all(folder.is_nested for folder in classes.values())
    plain = nested and all(map(is_split_word, inner)) and not all(map(usual_split, classes))
    return len(classes) > 1 and plain


def _unwrapped(split: _Folder) -> _Folder:
    """Pass through a folder that only repeats the split, as unpacking an archive leaves one."""
    while len(split.children) == 1 and not split.images:
        (inner,) = split.children.values()
        if len(inner.children) < 2 or not inner.is_nested:
            break
        split = inner
    return split


def _classes(folder: _Folder) -> _Classes:
    classes: _Classes = {}
    for name, each in folder.children.items():
        classes.setdefault(_class_name(name), []).extend(each.all_images())
    return classes


def _class_name(folder: str) -> str:
    return tidy_name(unicodedata.normalize("NFC", os.fsencode(folder).decode(errors="replace")))


def _matched(found: dict[str, _Classes]) -> tuple[dict[str, _Classes], list[str]]:
    """Return the labelled splits, with training first and in its spelling, and warnings."""
    first, *others = sorted(found, key=lambda own: (split_name(own) != TRAIN, own))
    known = found[first]
    if not any(known.values()):
        raise DataError(f"{first}/ has images, but no folders of classes. {_LAYOUT}")
    alike: dict[str, list[str]] = defaultdict(list)
    for name in known:
        alike[folded(name)].append(name)
    splits, warnings = {first: known}, []
    for own in others:
        classes: _Classes = {}
        for name, paths in found[own].items():
            if name not in known and len(alike[folded(name)]) == 1:
                (spelling,) = alike[folded(name)]
                warnings.append(f"Letter case is ignored, to read {own}/{name} as {spelling!r}.")
                name = spelling
            classes.setdefault(name, []).extend(paths)
        if any(classes[name] for name in classes.keys() & known.keys()):
            splits[own] = classes
        else:
            warnings.append(
                f"Passed over: {own}/ has no folder of a class that {first}/ has, so its images "
                f"have no labels. {_LAYOUT}"
            )
    return splits, warnings


def _split(
    name: str, own_name: str, classes: _Classes, numbers: dict[str, int | None], root: Path
) -> SourceSplit:
    below = relative_to(root)
    by_class = [
        [Record(below(path), None, class_id=number, path=path) for path in paths]
        for each, paths in sorted(classes.items())
        if (number := numbers[each]) is not None
    ]
    # The classes take turns, so that --limit shows them all.
    records = [record for turn in zip_longest(*by_class) for record in turn if record]
    labels = msgspec.json.encode([(record.file, record.class_id) for record in records])
    left_out = sum(map(len, classes.values())) - len(records)
    place = root / own_name if (root / own_name).is_dir() and own_name not in classes else root
    skipped = {"class left out": left_out} if left_out else {}
    digest = hashlib.sha256(labels).hexdigest()
    return SourceSplit(name, own_name, place, digest, records, place, skipped)
