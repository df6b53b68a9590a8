"""Make a validation split from the training images, for `--val-fraction`."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from msgspec.structs import replace as changed

from precomp.errors import DataError
from precomp.sources.files.locate import find_images
from precomp.sources.record import Record, SourceSplit
from precomp.sources.splits.holdout import Holdout, group_hash
from precomp.sources.splits.names import TRAIN, VAL
from precomp.text.formatting import counted

_REGROUP = (
    "To group them otherwise, add --val-group with folder, a regular expression or, if every image "
    "stands alone, name."
)


def hold_out(
    holdout: Holdout, splits: Sequence[tuple[SourceSplit, Path]], images: Path | None
) -> tuple[list[tuple[SourceSplit, SourceSplit]], list[str]]:
    """Divide each source's training split into `train` and `val`, and return warnings too.

    Each split comes with its dataset's folder. Groups reach across the sources.
    """
    records = [record for split, _ in splits for record in split.records]
    located = [place for split, root in splits for place in _locate(split, root, images)]
    # Each image class is grouped alone, or its folder could pass for one clip or one patient.
    classes = defaultdict(list)
    for n, record in enumerate(records):
        classes[record.class_id].append(n)
    hashes = [0.0] * len(records)
    for members in classes.values():
        groups = holdout.groups(*zip(*(located[n] for n in members), strict=True))
        for n, group in zip(members, groups, strict=True):
            hashes[n] = group_hash(group)
    labelled = [value for value, record in zip(hashes, records, strict=True) if _is_usable(record)]
    warnings = _check_sides(labelled, holdout.fraction, [split.file for split, _ in splits])
    sides = iter(value < holdout.fraction for value in hashes)
    return [_divide(split, [next(sides) for _ in split.records]) for split, _ in splits], warnings


def _locate(split: SourceSplit, root: Path, images: Path | None) -> list[tuple[str, str]]:
    """Return each record's name and its image's path, which is empty if that is missing."""
    numbered = [changed(record, image_id=n, fault=None) for n, record in enumerate(split.records)]
    found = {
        r.image_id: (r.file, r.path) for r in find_images(numbered, split, root, images).records
    }
    return [found.get(n, (record.file, "")) for n, record in enumerate(split.records)]


def _is_usable(record: Record) -> bool:
    return not record.fault and (record.people is None or len(record.people) > 0)


def _divide(whole: SourceSplit, held: list[bool]) -> tuple[SourceSplit, SourceSplit]:
    """Return the `train` and `val` parts. Problems that belong to no image stay in `train`."""
    pairs = list(zip(whole.records, held, strict=True))
    files = {record.file for record, is_held in pairs if is_held}
    return (
        replace(
            whole,
            records=[changed(r, annotations=b"[]") for r, is_held in pairs if not is_held],
            bad_annotations=[p for p in whole.bad_annotations if p.file not in files],
        ),
        replace(
            whole,
            name=VAL,
            records=[record for record, is_held in pairs if is_held],
            bad_annotations=[p for p in whole.bad_annotations if p.file in files],
            skipped={},
            unknown_images=[],
        ),
    )


def _check_sides(hashes: list[float], fraction: float, files: list[Path]) -> list[str]:
    """Raise if a side is empty, and warn if large groups take the share far from the fraction."""
    held, groups = sum(value < fraction for value in hashes), len(set(hashes))
    images = f"{counted(len(hashes), 'labelled image')} of {' and '.join(map(str, files))}"
    if 0 < held < len(hashes) or not hashes:
        odds = held / (len(hashes) - held or 1) / (fraction / (1 - fraction))
        if 0.4 < odds < 2.5 or 2 * groups >= len(hashes):
            return []
        return [
            f"--val-fraction {fraction:g} holds out {held:,} of the {images}, since they form only "
            f"{groups:,} groups of related images. {_REGROUP}"
        ]
    digits = next((n for n in range(2, 9) if max(hashes) - min(hashes) > 2 * 10.0**-n), None)
    cause = "are frames of one clip or copies of one photo. Add others."
    if digits:
        low, high = math.floor(min(hashes) * 10**digits) + 1, math.floor(max(hashes) * 10**digits)
        cause = (
            f"form {groups:,} groups, which all fall on the other side. Choose a fraction from "
            f"{low / 10**digits} to {high / 10**digits}, or add images."
        )
    raise DataError(
        f"--val-fraction {fraction:g} leaves {TRAIN if held else VAL} empty: the {images} {cause}"
        + f" {_REGROUP}" * (groups < len(hashes))
    )
