"""Pair images with label images, by their stems and never by their order."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from precomp.errors import DataError
from precomp.photos import MAX_FILE_BYTES
from precomp.sources.classes import ClassTable
from precomp.sources.places import folded, relative
from precomp.sources.record import LabelFile, Record, SourceSplit
from precomp_schemas.manifest import Problem

_IMAGE_ENDING = re.compile(r"[_.-](leftimg8bit|image|img|sat|rgb|raw)$")
_LAST_WORD = re.compile(r"[_. -][^\W\d_][^\W_]*$")
# Cityscapes keeps several labels of one image. These are read, best first.
_PREFERRED = tuple(
    f"{grade}_{kind}"
    for grade in ("gtfine", "gtcoarse")
    for kind in ("labeltrainids", "labelids", "color")
)


class Place(NamedTuple):
    """What a file's folders say."""

    split: str | None
    group: str
    """The last that names neither a split nor a kind of file, such as a city or a video."""


@dataclass(frozen=True)
class Pairs:
    labels: dict[Path, Path]
    """By image."""
    lone_labels: list[Path]
    warnings: list[str]


def pair_up(images: list[Path], labels: list[Path], places: dict[Path, Place]) -> Pairs:
    """A label's stem is its image's, and may go on with words such as `_L` or `_gtFine_color`."""
    # Frames are numbered alike in every video, so a group that both sides have must agree.
    shared = {places[image].group for image in images} & {places[label].group for label in labels}

    def group(path: Path) -> str | None:
        return places[path].group if places[path].group in shared else None

    stems: dict[tuple[str, str | None], list[Path]] = defaultdict(list)
    for image in images:
        stem = folded(image.stem)
        for key in {stem, _IMAGE_ENDING.sub("", stem)}:
            stems[key, group(image)].append(image)

    claims: dict[Path, dict[str, list[Path]]] = defaultdict(dict)  # By image, then by ending.
    lone = []
    for label in labels:
        stem = key = folded(label.stem)
        split = places[label].split
        while True:
            namesakes = stems.get((key, group(label)), [])
            fitting = [
                each for each in namesakes if not split or places[each].split in (split, None)
            ]
            if fitting or not _LAST_WORD.search(key):
                break
            key = _LAST_WORD.sub("", key)
        if fitting:
            claims[_closest(label, fitting)].setdefault(stem[len(key) :], []).append(label)
        else:
            lone.append(label)

    counts: dict[str | None, Counter[str]] = defaultdict(Counter)
    for image, found in claims.items():
        counts[places[image].split].update(list(found))
    endings = _choose_endings(counts, next(iter(claims), Path()))
    chosen = {
        image: _closest(image, found[ending])
        for image, found in claims.items()
        if (ending := endings[places[image].split]) in found
    }
    used, taken = tuple(endings.values()), set(chosen.values())
    lone += [
        p for found in claims.values() for paths in found.values() for p in paths if p not in taken
    ]
    warnings = []
    if unused := sorted({ending for each in counts.values() for ending in each} - set(used)):
        warnings.append(f"Labels that end in {used[0]!r} are read, and not those in {unused[0]!r}.")
    return Pairs(
        chosen, sorted(path for path in lone if folded(path.stem).endswith(used)), warnings
    )


def _choose_endings(counts: dict[str | None, Counter[str]], example: Path) -> dict[str | None, str]:
    """One for all of a split, so that `a_left` is never taken for the label of `a`."""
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
    """Of several with one stem, that whose folders are named most like the file's."""
    if len(others) == 1:
        return others[0]
    folders = set(file.parent.parts)
    scores = [len(folders.intersection(other.parent.parts)) for other in others]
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
    pairs: list[tuple[Path, Path]],
    roots: tuple[Path | None, ...],
    lone_labels: list[Path],
    unlabelled: int,
    table: ClassTable,
) -> SourceSplit:
    """A label with no image is a bad sample. An image with no label is only counted."""
    records = []
    for image, label in pairs:
        file = LabelFile(relative(label, *roots), str(label.absolute()), table)
        records.append(
            Record(relative(image, *roots), None, label=file, path=str(image.absolute()))
        )
    for lone in (relative(path, *roots) for path in lone_labels):
        detail = f"{lone} has no image. If the images lie elsewhere, add --images DIR."
        records.append(Record(lone, None, fault=Problem(lone, "missing image", detail)))
    skipped = {"no label image": unlabelled} if unlabelled else {}
    return SourceSplit(name, own_name, where, fingerprint(records, table), records, where, skipped)


def fingerprint(records: list[Record], tables: object) -> str:
    """Of the class tables, the labels' names and bytes, and the cameras' names and sizes.

    A label that is painted over may keep its size, as a BMP always does.
    """
    digest = hashlib.sha256(repr(tables).encode())
    for record in records:
        for label in filter(None, (record.label, *record.cameras)):
            digest.update(repr((label.file, _mark(label.path, label is record.label))).encode())
    return digest.hexdigest()


def _mark(path: str, by_bytes: bool) -> bytes | int | None:
    try:
        if (size := os.stat(path).st_size) > MAX_FILE_BYTES or not by_bytes:
            return size
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError:  # The build lists it.
        return None
