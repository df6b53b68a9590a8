"""Pair images with label images, by their stems and never by their order."""

import hashlib
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from precomp.errors import DataError
from precomp.sources.places import folded, relative
from precomp.sources.record import LabelFile, Record, SourceSplit
from precomp_schemas.manifest import Problem

_IMAGE_ENDING = re.compile(r"[_.-](leftimg8bit|image|img|sat|rgb|raw)$")
_LAST_WORD = re.compile(r"[_. -][^\W\d_][^\W_]*$")
# Cityscapes keeps several labels of one image. These are read, best first.
_PREFERRED = ("labeltrainids", "labelids", "color")


@dataclass(frozen=True)
class Pairs:
    labels: dict[Path, Path]
    """By image."""
    lone_labels: list[Path]


def pair_up(images: list[Path], labels: list[Path], splits: dict[Path, str | None]) -> Pairs:
    """A label's stem is its image's, and may go on with words such as `_L` or `_gtFine_color`."""
    stems: dict[str, list[Path]] = defaultdict(list)
    for image in images:
        stem = folded(image.stem)
        for key in {stem, _IMAGE_ENDING.sub("", stem)}:
            stems[key].append(image)

    claims: dict[Path, dict[str, list[Path]]] = defaultdict(dict)  # By image, then by ending.
    lone = []
    for label in labels:
        stem = key = folded(label.stem)
        while not (fitting := _same_split(label, stems.get(key, []), splits)) and _LAST_WORD.search(
            key
        ):
            key = _LAST_WORD.sub("", key)
        if fitting:
            claims[_closest(label, fitting)].setdefault(stem[len(key) :], []).append(label)
        else:
            lone.append(label)

    # One ending holds for all, so that `a_left` is never taken for the label of `a`.
    endings = Counter(ending for found in claims.values() for ending in found)
    ranks = {e: n for e in endings for n, word in enumerate(_PREFERRED) if e.endswith(word)}
    ending = min(endings, key=lambda e: (-endings[e], ranks.get(e, 9), len(e)), default="")
    rivals = [e for e in endings if e != ending and endings[e] == endings[ending]]
    if rivals and ending and ending not in ranks:
        raise DataError(
            f"Labels end in both {ending!r} and {rivals[0]!r}, as beside "
            f"{next(iter(claims))}. Keep one kind in a folder, and name it with --labels."
        )
    chosen = {
        image: _closest(image, found[ending]) for image, found in claims.items() if ending in found
    }
    others = [path for found in claims.values() for paths in found.values() for path in paths]
    taken = set(chosen.values())
    lone += [path for path in others if path not in taken and folded(path.stem).endswith(ending)]
    return Pairs(chosen, sorted(path for path in lone if folded(path.stem).endswith(ending)))


def _same_split(label: Path, images: list[Path], splits: dict[Path, str | None]) -> list[Path]:
    own = splits.get(label)
    return [image for image in images if not own or splits.get(image) in (own, None)]


def _closest(file: Path, others: list[Path]) -> Path:
    """Of several with one stem, that whose folders are named most like the file's."""
    scores = {other: len(set(file.parent.parts) & set(other.parent.parts)) for other in others}
    first, *rest = [other for other in others if scores[other] == max(scores.values())]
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
    table: object,
) -> SourceSplit:
    """A label with no image is a bad sample. An image with no label is only counted."""
    records = []
    for image, label in pairs:
        file = LabelFile(relative(label, *roots), str(label.absolute()))
        records.append(
            Record(relative(image, *roots), None, label=file, path=str(image.absolute()))
        )
    for lone in (relative(path, *roots) for path in lone_labels):
        detail = f"{lone} has no image. If the images lie elsewhere, add --images DIR."
        records.append(Record(lone, None, fault=Problem(lone, "missing image", detail)))
    skipped = {"no label image": unlabelled} if unlabelled else {}
    return SourceSplit(name, own_name, where, fingerprint(records, table), records, where, skipped)


def fingerprint(records: list[Record], tables: object) -> str:
    """Of the class tables, and the label images' names and sizes."""
    digest = hashlib.sha256(repr(tables).encode())
    for record in records:
        for label in filter(None, (record.label, *record.cameras)):
            size = Path(label.path).stat().st_size if Path(label.path).exists() else None
            digest.update(repr((label.file, size)).encode())
    return digest.hexdigest()
