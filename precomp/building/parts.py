"""Read each source, and sort what they hold into the build's splits."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from precomp.errors import DataError, UsageError
from precomp.sources.holdout import lot
from precomp.sources.record import Record, Source, SourceSplit
from precomp.sources.splits import TRAIN, VAL, NoSuchSplit, split_name
from precomp.sources.terms import Terms
from precomp.text import counted


@dataclass(frozen=True)
class Part:
    """What one source gives to one split."""

    split: SourceSplit
    whole: SourceSplit
    """As the source has it. It is `split` itself, unless images were held out."""
    root: Path
    number: int
    """The source's place, from 1."""
    prefix: str
    """Goes before its files' names, to tell them from those of other sources."""


def also_needed(asked: Sequence[str], holds_out: bool, fits_anchors: bool) -> list[str]:
    """Splits that must be read for those that are asked for to be as in a build of all."""
    names = set(map(split_name, asked))
    if not asked or TRAIN in names or not (fits_anchors or (holds_out and VAL in names)):
        return []
    return [TRAIN, VAL] if holds_out and VAL not in names else [TRAIN]


def read_present(
    read: Callable[[Sequence[str]], Source], names: Sequence[str], may_lack: Callable[[str], bool]
) -> tuple[Source, dict[str, NoSuchSplit]]:
    """Those of the named splits that a source has, and the error for each that it lacks.

    A source that has none of them is still read, since its classes count.
    """
    lacking: dict[str, NoSuchSplit] = {}
    while True:
        present = [name for name in names if name not in lacking]
        try:
            source = read(present)
        except NoSuchSplit as error:
            if not may_lack(error.name):
                raise
            lacking[error.name] = error.with_traceback(None)  # Which holds the parsed files.
        else:
            return replace(source, splits=[]) if names and not present else source, lacking


def sort_parts(sources: Sequence[Source], terms: Terms) -> tuple[dict[str, list[Part]], list[str]]:
    """Each split's parts, and warnings."""
    parts: dict[str, list[Part]] = {}
    warnings = []
    prefixes = _prefixes([source.root for source in sources])
    for number, (source, prefix) in enumerate(zip(sources, prefixes, strict=True), 1):
        splits = {split.name: split for split in source.splits}
        if terms.val_fraction and VAL in splits and TRAIN in splits:
            warnings.append(
                f"{splits[VAL].file} is a validation split already, so --val-fraction holds out "
                f"nothing from {splits[TRAIN].file}. To replace it, add --split train."
            )
        for whole in source.splits:
            divided = whole.name == TRAIN and terms.divides(splits)
            for split in _divide(whole, terms) if divided else [whole]:
                part = Part(split, whole, source.root, number, prefix)
                parts.setdefault(split.name, []).append(part)
    _check_repeats(parts)
    if terms.val_fraction:
        _check_sides(parts, terms.val_fraction)
    return parts, warnings


def _divide(whole: SourceSplit, terms: Terms) -> list[SourceSplit]:
    """What belongs to no image is told of under `train`."""
    records: tuple[list[Record], list[Record]] = [], []
    for record in whole.records:
        records[terms.holds_out(record.file)].append(record)
    bad = whole.bad_annotations
    return [
        replace(
            whole,
            records=records[0],
            bad_annotations=[p for p in bad if not terms.holds_out(p.file)],
        ),
        replace(
            whole,
            name=VAL,
            records=records[1],
            bad_annotations=[p for p in bad if terms.holds_out(p.file)],
            skipped={},
            unknown_images=[],
        ),
    ]


def _check_sides(parts: dict[str, list[Part]], fraction: float) -> None:
    def labelled(name: str) -> list[Record]:
        records = (record for part in parts.get(name, ()) for record in part.split.records)
        return [r for r in records if not r.fault and (r.people is None or len(r.people))]

    divided = [part.whole.file for part in parts.get(VAL, ()) if part.whole is not part.split]
    sides = {name: labelled(name) for name in (TRAIN, VAL)}
    if not divided or all(sides.values()) or not any(sides.values()):
        return
    lots = [lot(record.file) for record in sides[TRAIN] or sides[VAL]]
    digits = next((n for n in range(2, 9) if max(lots) - min(lots) > 2 * 10.0**-n), None)
    way_out = "All are copies of one photo, or have one name. Add others, or rename them."
    if digits:
        low, high = math.floor(min(lots) * 10**digits) + 1, math.floor(max(lots) * 10**digits)
        way_out = (
            f"Choose a fraction from {low / 10**digits} to {high / 10**digits}, or add images."
        )
    raise DataError(
        f"--val-fraction {fraction:g} leaves {VAL if sides[TRAIN] else TRAIN} empty: each image "
        f"goes by its name, and all of the {counted(len(lots), 'labelled image')} of "
        f"{' and '.join(map(str, divided))} fall on the other side. {way_out}"
    )


def _check_repeats(parts: dict[str, list[Part]]) -> None:
    for each in parts.values():
        seen = set()
        for part in each:
            if (key := (part.whole.file.resolve(), part.whole.sha256)) in seen:
                raise UsageError(f"--src names {part.whole.file} twice. Name each source once.")
            seen.add(key)


def _prefixes(roots: list[Path]) -> list[str]:
    """The fewest last folders of their paths that tell them apart."""
    paths = [Path(os.path.abspath(root)).parts[1:] for root in roots]
    length = 0
    while len({path[::-1][:length] for path in paths}) < len(set(paths)):
        length += 1
    tails = ("".join(f"{name}/" for name in path[::-1][:length][::-1]) for path in paths)
    return [os.fsencode(tail).decode(errors="replace") for tail in tails]
