"""Images that are both trained on and scored on."""

import hashlib
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path

from precomp.sources.record import Record
from precomp.sources.splits.image_names import is_copy, photo_name
from precomp.sources.splits.names import TRAIN
from precomp.text.formatting import counted

_GLIMPSE = 4096


def overlap_warnings(splits: Mapping[str, list[Record]], held_out: bool = False) -> list[str]:
    """For the same files, copies of their bytes, and Roboflow's copies of one photo.

    Few files are read: only those whose size occurs on both sides, and whole only if their middles
    agree too.
    """
    warnings = []
    for name, others in splits.items():
        if name == TRAIN:
            continue
        trained = splits.get(TRAIN, [])
        paths = {_identity(record): record for record in trained}
        twins = {r.file: paths[_identity(r)] for r in others if _identity(r) in paths}
        rest = [record for record in others if record.file not in twins]
        for key in (_size, _middle, _digest):
            pairs, trained = _matches(rest, trained, key)
            rest = [record for record, _ in pairs]
        twins |= {record.file: twin for record, twin in pairs}
        twins |= {r.file: t for r, t in _exported_twins(others, splits.get(TRAIN, []))}
        anew = f", or take {name} out of the dataset and add --val-fraction 0.1" * (not held_out)
        for file, twin in list(twins.items())[:1]:
            example = file if file == twin.file else f"{file}, a copy of {twin.file}"
            warnings.append(
                f"{name} shares {len(twins):,} of its {counted(len(others), 'image')} with "
                f"{TRAIN}, such as {example}. Its scores will be too good. Take them out of one "
                f"split{anew}."
            )
    return warnings


def _exported_twins(ours: list[Record], theirs: list[Record]) -> list[tuple[Record, Record]]:
    """Roboflow encodes a photo anew, and keeps its name. Other namesakes prove nothing."""
    ours_copied, theirs_copied = ([r for r in side if is_copy(r.file)] for side in (ours, theirs))
    sides = (ours_copied, theirs), (ours, theirs_copied)
    return [pair for a, b in sides if a and b for pair in _matches(a, b, _photo)[0]]


def _photo(record: Record) -> str:
    return photo_name(record.file)


def _matches(
    ours: list[Record], theirs: list[Record], key: Callable[[Record], Hashable]
) -> tuple[list[tuple[Record, Record]], list[Record]]:
    """Each of ours that has a match, with the first one. Then all of theirs that have one."""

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
        return record.file_size, hashlib.sha256(file.read(_GLIMPSE)).digest()


def _digest(record: Record) -> tuple[bytes, ...]:
    return tuple(hashlib.sha256(Path(path).read_bytes()).digest() for path in _identity(record))
