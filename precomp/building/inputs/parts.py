"""This module sorts what the sources hold into the build's splits."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from precomp.building.inputs.validation import hold_out
from precomp.errors import UsageError
from precomp.sources.context import ReadContext
from precomp.sources.record import Source, SourceSplit
from precomp.sources.splits.names import TRAIN, VAL, NoSuchSplit, split_name


@dataclass(frozen=True)
class Part:
    """A part is what one source contributes to one split."""

    split: SourceSplit
    whole: SourceSplit
    """This is the source's own split. It differs from `split` if images were held out."""
    root: Path
    number: int
    """This is the source's position among the sources, from 1."""
    prefix: str
    """This precedes the source's file names, to distinguish them from other sources'."""


def also_needed(asked: Sequence[str], holds_out: bool, fits_anchors: bool) -> list[str]:
    """Return the other splits that must be read for `asked` to come out as in a full build."""
    names = set(map(split_name, asked))
    if not asked or TRAIN in names or not (fits_anchors or (holds_out and VAL in names)):
        return []
    return [TRAIN, VAL] if holds_out and VAL not in names else [TRAIN]


def read_present(
    read: Callable[[Sequence[str]], Source], names: Sequence[str], may_lack: Callable[[str], bool]
) -> tuple[Source, dict[str, NoSuchSplit]]:
    """Return a source with those of the splits that it has, and an error for each that it lacks.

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
            lacking[error.name] = error.with_traceback(None)  # It holds the parsed files.
        else:
            return replace(source, splits=[]) if names and not present else source, lacking


def sort_parts(
    sources: Sequence[Source], context: ReadContext, images: Path | None
) -> tuple[dict[str, list[Part]], list[str]]:
    """Return each split's parts, and warnings."""
    _check_repeats(sources)
    warnings, to_divide = [], {}
    for number, source in enumerate(sources, 1):
        splits = {split.name: split for split in source.splits}
        if context.divides(splits):
            to_divide[number] = splits[TRAIN], source.root
        elif context.holdout and TRAIN in splits:
            warnings.append(
                f"{splits[VAL].file} is a validation split already, so --val-fraction holds out "
                f"nothing from {splits[TRAIN].file}. To replace it, add --split train."
            )
    divided = {}
    if context.holdout and to_divide:
        sides, about_sides = hold_out(context.holdout, list(to_divide.values()), images)
        divided = dict(zip(to_divide, sides, strict=True))
        warnings += about_sides

    parts: dict[str, list[Part]] = {}
    prefixes = _prefixes([source.root for source in sources])
    for number, (source, prefix) in enumerate(zip(sources, prefixes, strict=True), 1):
        for whole in source.splits:
            for split in divided[number] if whole.name == TRAIN and number in divided else [whole]:
                part = Part(split, whole, source.root, number, prefix)
                parts.setdefault(split.name, []).append(part)
    return parts, warnings


def _check_repeats(sources: Sequence[Source]) -> None:
    seen = set()
    for split in (split for source in sources for split in source.splits):
        if (key := (split.name, split.file.resolve(), split.sha256)) in seen:
            raise UsageError(f"--src names {split.file} twice. Name each source once.")
        seen.add(key)


def _prefixes(roots: list[Path]) -> list[str]:
    """Return the shortest endings of the paths that distinguish them."""
    paths = [Path(os.path.abspath(root)).parts[1:] for root in roots]
    length = 0
    while len({path[::-1][:length] for path in paths}) < len(set(paths)):
        length += 1
    tails = ("".join(f"{name}/" for name in path[::-1][:length][::-1]) for path in paths)
    return [os.fsencode(tail).decode(errors="replace") for tail in tails]
