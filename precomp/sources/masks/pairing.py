"""Pair images with label images, by their stems and never by their order."""

import hashlib
import re
from collections import Counter, defaultdict
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec

from precomp.errors import DataError
from precomp.sources.classes.table import ClassTable
from precomp.sources.files.listing import loose, relative
from precomp.sources.files.path_index import stem_key
from precomp.sources.masks.per_class import Mask, mask_classes
from precomp.sources.record import LabelFile, Record, SourceSplit
from precomp_schemas.manifest import Problem

_IMAGE_ENDING = re.compile(r"[_.-](leftimg8bit|image|img|sat|rgb|raw)$")
_LAST_WORD = re.compile(r"[_. -][^\W\d_][^\W_]*$")
_LABEL_WORD = r"masks?|labels?|lab|gt|seg|segmentation|ann|annotations?"
_KIND_WORD = re.compile(rf"{_LABEL_WORD}|images?|imgs?|im|sat|rgb|raw|input|photo")
_NO_CLASS = re.compile(
    rf"(?i){_LABEL_WORD}|l|gts|segs|segmentations|annot|ground|truth|groundtruth|binary|images?|imgs?"
)
_FURTHER = re.compile(rf"(.*[_. -](?:{_LABEL_WORD}))[_ -]?\(?\d{{1,3}}\)?")
"""This matches the ending of a further mask of one image, such as `_mask_1`."""
# Cityscapes keeps several labels of one image. These are read, best first.
_PREFERRED = tuple(
    f"{grade}_{kind}"
    for grade in ("gtfine", "gtcoarse")
    for kind in ("labeltrainids", "labelids", "color")
)


class Place(NamedTuple):
    """A file's folders give it a split, and may give it a group or a class."""

    split: str | None
    groups: tuple[str, ...]
    """These folders name neither a split nor a kind of file, but a city or a video, say."""
    names: tuple[str, ...] = ()
    """These folders could name a class. Words such as `masks` are removed."""


@dataclass(frozen=True)
class Pairs:
    """Each image has one label image or several, and some labels may have no image."""

    labels: dict[Path, tuple[Path, ...]]
    lone_labels: list[Path]
    warnings: list[str]
    classes: dict[Path, str] = field(default_factory=dict)
    """This has each label's class, if the labels are binary masks of one class each."""


def bare_image_stem(name: str) -> str:
    """Return an image's folded stem without an ending such as `_leftImg8bit`."""
    return _IMAGE_ENDING.sub("", stem_key(name))


def _without_kind(stem: str) -> str:
    """Return what `image_7` and `mask_7` share. The space keeps it apart from whole stems."""
    words = re.findall(r"[^\W\d_]+|\d+", stem)
    return " " + " ".join(word for word in words if not _KIND_WORD.fullmatch(word))


def class_name(text: str) -> str:
    """Return a folder's name or a file's ending without words such as `mask`."""
    words = re.split(r"[_. -]+|(?<=[a-z])(?=(?:Mask|Label)s?$)", text)
    return "_".join(word for word in words if word and not _NO_CLASS.fullmatch(word))


def pair_up(
    images: list[Path],
    labels: list[Path],
    places: dict[Path, Place],
    table: ClassTable | None,
    by_class: bool = True,
) -> Pairs:
    """Give each image the label that has its stem, or its stem and an ending such as `_L`.

    With `by_class`, if the labels are binary masks whose endings or folders name classes, it gets
    all of them.
    """
    claims, lone = _claims(images, labels, places)
    masks = [
        Mask(
            label,
            image,
            places[image].split,
            class_name(label.stem[len(label.stem) - len(ending) :][: len(_first_mask(ending))]),
            places[label].names,
        )
        for image, found in claims.items()
        for ending in sorted(found)
        for label in found[ending]
    ]
    if by_class and (classes := mask_classes(masks, table)):
        own_masks: dict[Path, tuple[Path, ...]] = defaultdict(tuple)
        for mask in masks:
            own_masks[mask.image] += (mask.path,)
        return Pairs(dict(own_masks), sorted(lone), [], classes)
    counts: dict[str | None, Counter[str]] = defaultdict(Counter)
    for image, found in claims.items():
        counts[places[image].split].update({_first_mask(ending) for ending in found})
    endings = _choose_endings(counts, next(iter(claims), Path()))
    chosen = {}
    for image, found in claims.items():
        ending = endings[places[image].split]
        if own := [_closest(image, found[e]) for e in sorted(found) if _first_mask(e) == ending]:
            chosen[image] = tuple(own)
    used, taken = tuple(endings.values()), {label for own in chosen.values() for label in own}
    lone += [
        p for found in claims.values() for paths in found.values() for p in paths if p not in taken
    ]
    warnings = []
    if unused := sorted({ending for each in counts.values() for ending in each} - set(used)):
        warnings.append(f"Labels that end in {used[0]!r} are read, and not those in {unused[0]!r}.")
    return Pairs(chosen, sorted(path for path in lone if loose(path.stem).endswith(used)), warnings)


def _first_mask(name: str) -> str:
    further = _FURTHER.fullmatch(name)
    return further[1] if further else name


def _claims(
    images: list[Path], labels: list[Path], places: dict[Path, Place]
) -> tuple[dict[Path, dict[str, list[Path]]], list[Path]]:
    """Return the labels that may be each image's, by their endings, and the labels of no image."""
    # Frames are numbered alike in every video, so folders that both sides have must agree.
    ours, theirs = ({places[path].groups for path in side} for side in (images, labels))
    shared = ours & theirs | {g[-1:] for g in ours} & {g[-1:] for g in theirs}

    def group(path: Path) -> tuple[str, ...] | None:
        groups = places[path].groups
        return next((each for each in (groups, groups[-1:]) if each in shared), None)

    stems: dict[tuple[str, object], list[Path]] = defaultdict(list)
    for image in images:
        stem = loose(image.stem)
        for key in {stem, _IMAGE_ENDING.sub("", stem)}:
            stems[key, group(image)].append(image)

    def owners(label: Path, key: str) -> list[Path]:
        split, namesakes = places[label].split, stems.get((key, group(label)), ())
        return [each for each in namesakes if not split or places[each].split in (split, None)]

    claims: dict[Path, dict[str, list[Path]]] = defaultdict(dict)
    unclaimed = []
    for label in labels:
        stem = key = loose(label.stem)
        while not (fitting := owners(label, key)):
            shorter = _LAST_WORD.sub("", _first_mask(key))
            if shorter == key:
                break
            key = shorter
        if fitting:
            claims[_closest(label, fitting)].setdefault(stem[len(key) :], []).append(label)
        else:
            unclaimed.append(label)

    for image in (image for image in images if unclaimed and image not in claims):
        stems[_without_kind(loose(image.stem)), group(image)].append(image)
    lone = []
    for label in unclaimed:
        if len(fitting := owners(label, _without_kind(loose(label.stem)))) == 1:
            claims[fitting[0]].setdefault("", []).append(label)
        else:
            lone.append(label)
    return claims, lone


def _choose_endings(counts: dict[str | None, Counter[str]], example: Path) -> dict[str | None, str]:
    """Choose one ending for each split, so that `a_left` is never taken for the label of `a`."""
    everywhere = [
        e for each in counts.values() for e in each if all(e in c for c in counts.values())
    ]
    for word in _PREFERRED:  # Their ids differ in meaning, so every split needs the same kind.
        if found := [ending for ending in everywhere if ending.endswith(word)]:
            return dict.fromkeys(counts, found[0])
    endings = {}
    for split, each in counts.items():
        best, *rest = sorted(each, key=lambda ending: (-each[ending], len(ending)))
        endings[split] = best
        rivals = [e for e in rest if best and each[e] == each[best]]
        rivals += [
            e
            for e in endings.values()
            if e != best and (e.endswith(_PREFERRED) or best.endswith(_PREFERRED))
        ]
        if rivals:
            raise DataError(
                f"Labels end in both {best!r} and {rivals[0]!r}, for images such as {example}. "
                "Keep one kind in a folder, and name it with --labels."
            )
    return endings


def _closest(file: Path, others: list[Path]) -> Path:
    """Choose among namesakes the one that is spelled like `file`, and then by its folders."""
    if len(others) == 1:
        return others[0]
    folders = set(file.parent.parts)
    scores = [
        (
            file.stem.startswith(other.stem) or other.stem.startswith(file.stem),
            len(folders.intersection(other.parent.parts)),
            loose(other.stem) == loose(file.stem),
        )
        for other in others
    ]
    best = max(scores)
    first, *rest = [other for other, score in zip(others, scores, strict=True) if score == best]
    if rest:
        raise DataError(
            f"{file} could belong to {first} or to {rest[0]}. Name one folder of each with "
            "--images and --labels."
        )
    return first


def paired_split(
    name: str,
    own_name: str,
    where: Path,
    pairs: list[tuple[Path, tuple[Path, ...]]],
    roots: tuple[Path | None, ...],
    lone_labels: list[Path],
    unlabelled: int,
    table: ClassTable,
    classes: dict[Path, int] | None = None,
) -> SourceSplit:
    """Make a split in which a label with no image is a bad sample.

    `classes` has each label's class in `table`, if the labels are binary masks of one class each.
    """
    records = []
    for image, (label, *more) in pairs:
        others = tuple(str(path.absolute()) for path in more)
        own = tuple(classes[path] for path in (label, *more)) if classes else ()
        file = LabelFile(relative(label, *roots), str(label.absolute()), table, others, own)
        records.append(
            Record(relative(image, *roots), None, label=file, path=str(image.absolute()))
        )
    for lone in (relative(path, *roots) for path in lone_labels):
        detail = f"{lone} has no image. If the images lie elsewhere, add --images DIR."
        records.append(Record(lone, None, fault=Problem(lone, "missing image", detail)))
    skipped = {"no label image": unlabelled} if unlabelled else {}
    return SourceSplit(name, own_name, where, fingerprint(records, table), records, where, skipped)


def fingerprint(records: list[Record], tables: ClassTable | tuple[ClassTable, ...]) -> str:
    """Hash the class tables and the labels' names. The build hashes the files themselves."""
    values = [astuple(table) for table in (tables if isinstance(tables, tuple) else (tables,))]
    names = [[each.file for each in (r.label, *r.cameras) if each] for r in records]
    classes = [r.label.classes for r in records if r.label and r.label.classes]
    return hashlib.sha256(msgspec.json.encode([values, names, *classes])).hexdigest()
