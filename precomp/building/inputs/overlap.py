"""Find images that are in both the training split and an evaluation split."""

import hashlib
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path

from precomp.building.fingerprint import images_digest
from precomp.building.inputs.reading import BuildInputs, read
from precomp.errors import DataError, UsageError
from precomp.sources.record import Record
from precomp.sources.splits.image_names import is_copy, photo_name
from precomp.sources.splits.names import TRAIN
from precomp.text.formatting import counted
from precomp_schemas.manifest import Manifest

_SAMPLE_BYTES = 4096


def overlap_warnings(splits: Mapping[str, list[Record]], held_out: bool = False) -> list[str]:
    """Warn of shared files, byte-identical files, and Roboflow's copies of one photo.

    Few files are read: only those whose size occurs on both sides, and whole only if their middles
    agree too.
    """
    warnings = []
    for name, others in splits.items():
        if name == TRAIN:
            continue
        trained = splits.get(TRAIN, [])
        paths = {_identity(record): record for record in trained}
        copies = {r.file: paths[_identity(r)] for r in others if _identity(r) in paths}
        rest = [record for record in others if record.file not in copies]
        for key in (_size, _middle, _digest):
            pairs, trained = _matches(rest, trained, key)
            rest = [record for record, _ in pairs]
        copies |= {record.file: copy for record, copy in pairs}
        copies |= {r.file: t for r, t in _exported_copies(others, splits.get(TRAIN, []))}
        advice = f", or take {name} out of the dataset and add --val-fraction 0.1" * (not held_out)
        for file, copy in list(copies.items())[:1]:
            example = file if file == copy.file else f"{file}, a copy of {copy.file}"
            warnings.append(
                f"{name} shares {len(copies):,} of its {counted(len(others), 'image')} with "
                f"{TRAIN}, such as {example}. Its scores will be too good. Take them out of one "
                f"split{advice}."
            )
    return warnings


def kept_records(inputs: BuildInputs, old: Manifest) -> dict[str, list[Record]]:
    """Return the records of the splits that --split keeps, if the rebuilt ones have other images.

    Raises DataError if a kept split's images have changed too, since some may have moved.
    """
    changed = [name for name, s in inputs.splits.items() if not _is_built(s.records, name, old)]
    kept, options = {}, inputs.options
    for name in [name for name in old.inputs if changed and name not in inputs.splits]:
        # The manifest does not say which --split and --limit each split was built with.
        choices = [(), (name,)] if options.val_fraction else [(name,)]
        limits = dict.fromkeys([None, old.limit, old.splits[name].samples])
        for limit, splits in product(limits, choices):
            request = replace(options.request, splits=splits)
            with suppress(DataError, UsageError, KeyError):  # It may be from another source.
                found = read(replace(options, request=request, limit=limit))
                kept[name] = found.splits[name].records
                if _is_built(kept[name], name, old):
                    break
        if name in kept and not _is_built(kept[name], name, old):
            raise DataError(
                f"The images of both {changed[0]} and {name} differ from those that were built, so "
                f"keeping {name} could leave an image in both. Add --split {name}."
            )
    return kept


def _is_built(records: list[Record], split: str, old: Manifest) -> bool:
    return split in old.inputs and old.inputs[split].images == images_digest(records)


def _exported_copies(ours: list[Record], theirs: list[Record]) -> list[tuple[Record, Record]]:
    """Pair Roboflow's copies by name, since it re-encodes them. Other equal names prove nothing."""
    ours_copied, theirs_copied = ([r for r in side if is_copy(r.file)] for side in (ours, theirs))
    sides = (ours_copied, theirs), (ours, theirs_copied)
    return [pair for a, b in sides if a and b for pair in _matches(a, b, _photo)[0]]


def _photo(record: Record) -> str:
    return photo_name(record.file)


def _matches(
    ours: list[Record], theirs: list[Record], key: Callable[[Record], Hashable]
) -> tuple[list[tuple[Record, Record]], list[Record]]:
    """Return each of `ours` with its first match, and all of `theirs` that have a match."""

    def keyed(records: list[Record]) -> list[tuple[Hashable, Record]]:
        found = []
        for record in records:
            try:
                found.append((key(record), record))
            except OSError:  # The build reports it as a bad sample.
                continue
        return found

    left, right = keyed(ours), keyed(theirs)
    wanted, first = dict(left), dict(reversed(right))
    return [(r, first[k]) for k, r in left if k in first], [r for k, r in right if k in wanted]


def _identity(record: Record) -> tuple[str, ...]:
    return record.path, *(camera.path for camera in record.cameras)


def _size(record: Record) -> int:
    return record.file_size


def _middle(record: Record) -> tuple[int, bytes]:
    with open(record.path, "rb", buffering=0) as file:
        file.seek(record.file_size // 2)
        return record.file_size, hashlib.sha256(file.read(_SAMPLE_BYTES)).digest()


def _digest(record: Record) -> tuple[bytes, ...]:
    return tuple(hashlib.sha256(Path(path).read_bytes()).digest() for path in _identity(record))
