"""Find the image file that each record names."""

import os
import re
import stat
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import combinations, takewhile
from pathlib import Path

import msgspec

from precomp.errors import DataError
from precomp.sources.places import folded, relative, subfolders, walk
from precomp.sources.record import Record, SourceSplit
from precomp.sources.splits import usual_split
from precomp.text import counted
from precomp_schemas.manifest import Problem

Parts = tuple[str, ...]

_ELSEWHERE = re.compile(r"/|[A-Za-z]:/|\.\./|\w+://")
"""The start of a path that was not written from the dataset's own folder."""


@dataclass(frozen=True)
class FoundImages:
    records: list[Record]
    bad: list[Problem]
    file: Path
    """Of the annotations."""
    folder: Path
    guessed: set[str]
    """The paths that were found by their ends alone."""
    warnings: list[str]


def find_images(
    records: list[Record], split: SourceSplit, root: Path, images: Path | None
) -> FoundImages:
    """A split's images come from one folder, so that a gap is never filled from another split."""
    bad = [record.fault for record in records if record.fault]
    records = [record for record in records if not record.fault]
    names = [record.file.replace("\\", "/") for record in records]
    folder = split.folder or _best_folder(names, split, root, images)
    start = os.path.abspath(folder or images or root)
    paths = [r.path or _joined(start, name) for r, name in zip(records, names, strict=True)]
    # A reader that gives the folder has seen what is there.
    moved = {} if split.folder else _moved(names, paths, split, start, bool(folder), bool(images))

    found = []
    for n, record in enumerate(records):
        path = moved.get(n, paths[n])
        file = record.file if record.path else relative(Path(path), root, images, split.folder)
        if (size := _size(path)) is not None:
            found.append(msgspec.structs.replace(record, file=file, path=path, file_size=size))
        else:
            what = file if names[n] else f"image {record.image_id!r}, which has no file_name,"
            detail = f"{what} was not found. If the images lie elsewhere, add --images DIR."
            bad.append(Problem(file, "missing image", detail))
    warnings = [
        f"{split.name}: found {counted(len(moved), 'image')} by the end of the path alone, such "
        f"as {records[n].file} at {relative(Path(moved[n]), root, images)}."
        for n in list(moved)[:1]
    ]
    return FoundImages(
        found, bad, split.file, folder or images or root, set(moved.values()), warnings
    )


def _joined(start: str, name: str) -> str:
    return os.path.normpath(os.path.join(start, name))


def _moved(
    names: list[str], paths: list[str], split: SourceSplit, start: str, settled: bool, told: bool
) -> dict[int, str]:
    """Where the images are that do not lie where their names say.

    In a folder that is `settled`, since others lie there, a name may differ only in its spelling.
    """
    lost = [n for n, name in enumerate(names) if os.path.isabs(name) or _size(paths[n]) is None]
    if not lost:
        return {}
    tree = _Tree(start, split)
    matches = {}
    for n in lost:
        # An absolute path may name the original, of which this dataset is a copy.
        size = None if told else _size(paths[n])
        match = tree.find(names[n], settled and not _ELSEWHERE.match(names[n]), size)
        if match and match != paths[n]:
            matches[n] = match
    claims = {
        (path, path) for path in (_joined(start, r.file.replace("\\", "/")) for r in split.records)
    }
    claims = claims - {(paths[n],) * 2 for n in matches} | {
        (m, paths[n]) for n, m in matches.items()
    }
    claimants = Counter(path for path, _ in claims)
    return {n: match for n, match in matches.items() if claimants[match] == 1}


def _size(path: str) -> int | None:
    try:
        status = os.stat(path)
    except PermissionError:
        return 0  # It may be there, and reading it will say what is wrong.
    except (OSError, ValueError):
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None


def _best_folder(
    names: list[str], split: SourceSplit, root: Path, images: Path | None
) -> Path | None:
    """The likeliest folder, of those that hold about as many of the images as any."""
    beside = split.file.parent
    local = beside.parent if beside.name.lower() == "annotations" else beside
    parents = [images] if images else list(dict.fromkeys([root, root / "images", local]))
    folders = [parent / name for parent in parents for name in (split.own_name, split.name)]
    folders += [
        f for parent in parents for f in subfolders(parent) if usual_split(f.name) == split.name
    ]
    folders += [folder / "images" for folder in folders]
    folders += [images] if images else [local / "images", beside, local, root / "images", root]
    sample = [name for name in names[:: len(names) // 64 + 1] if not os.path.isabs(name)]
    hits = {
        folder: sum(_size(os.path.join(folder, name)) is not None for name in sample)
        for folder in dict.fromkeys(folders)
    }
    return next((f for f, count in hits.items() if 2 * count > max(hits.values())), None)


def _parts(path: str) -> Parts:
    return tuple(part.strip() for part in folded(path).split("/") if part not in ("", ".", ".."))


class _Tree:
    """The files below a folder, by the ends of their paths, in any case and normal form."""

    def __init__(self, top: str, split: SourceSplit) -> None:
        self._split = split
        self._files: dict[str, list[tuple[Parts, str]]] = defaultdict(list)
        self._folders: set[str] = set()
        for folder, files in walk(top):
            parts = ("top", *_parts(os.path.relpath(folder, top)))
            self._folders.update(parts[1:] if files else ())
            for name in filter(_parts, files):
                self._files[_parts(name)[0]].append(
                    (parts + _parts(name), os.path.join(folder, name))
                )
        own = {split.name, usual_split(split.own_name)}
        named = usual_split(split.own_name) or own & set(map(usual_split, self._folders)) - {None}
        self._other_splits = {"train", "val", "test"} - own if named else set()

    def find(self, name: str, in_place: bool, size: int | None) -> str | None:
        wanted = _parts(name)
        scores = {
            path: score
            for parts, path in self._files.get(wanted[-1] if wanted else "", ())
            if (parts[1:] == wanted or not in_place) and (size is None or size == _size(path))
            if (score := self._score(wanted, parts))
        }
        highest = max(scores.values(), default=0)
        best = [path for path, score in scores.items() if score == highest]
        if len(best) > 1 and size is None:
            raise DataError(
                f"{self._split.file} names {name}, which could be {best[0]} or {best[1]}. "
                "Name the right folder with --images."
            )
        return best[0] if len(best) == 1 else None

    def _score(self, wanted: Parts, parts: Parts) -> int:
        """How many parts at the end agree, or 0 if the file is plainly another one."""
        shared = sum(takewhile(bool, map(str.__eq__, reversed(wanted), reversed(parts[1:]))))
        if (
            shared < len(wanted)
            and shared < len(parts) - 1
            and wanted[-shared - 1] in self._folders
        ):
            return 0
        return 0 if self._other_splits & set(map(usual_split, parts[1:-shared])) else shared


def check_apart(parts: list[tuple[str, int, FoundImages]]) -> list[str]:
    """Each part has its split's name and its source's number. Gives warnings.

    Numbered frames have the same names everywhere, and must not be taken for each other.
    """
    warnings = []
    for (first, source, one), (second, later, other) in combinations(parts, 2):
        if one.file == other.file and source == later:
            continue
        theirs = {record.path: record for record in one.records}
        shared = [(r, theirs[r.path]) for r in other.records if r.path in theirs]
        unlike = [ours for ours, their in shared if _labels(ours) != _labels(their)]
        guessed = one.guessed | other.guessed
        fewest = min(len(other.records), len(theirs))
        both = f"{first} and {second}"
        way_out = "Build each alone, with --split and the --images of that split."
        if source != later:
            both = f"{first} from {one.file} and {second} from {other.file}"
            way_out = "Give each its own images, or join the labels of one image in one file."
        if any(record.path in guessed for record in unlike) or 2 * len(unlike) > fewest:
            raise DataError(
                f"{both} would both read {unlike[0].path}, with different labels, so one of them "
                f"has the wrong images. {way_out}"
            )
        if shared and source != later:
            path = shared[0][0].path
            warnings.append(f"{both} share {counted(len(shared), 'image')}, such as {path}.")
    return warnings


def _labels(record: Record) -> object:
    arrays = [None if a is None else a.tobytes() for a in (record.people, record.boxes)]
    return arrays, record.regions, record.label and record.label.path
