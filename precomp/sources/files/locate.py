"""Find the image file that each record names."""

import os
import re
import stat
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import msgspec

from precomp.errors import DataError
from precomp.sources.files.listing import loose, relative_to, subfolders, walk
from precomp.sources.files.path_index import Parts, SuffixIndex, common_end, path_parts
from precomp.sources.record import Record, SourceSplit
from precomp.sources.splits.names import usual_split
from precomp.text.formatting import counted
from precomp_schemas.manifest import Problem

_MOST_SPELLINGS = 8
"""If more files than this share a name, they differ in their folders and not only in case."""
_ELSEWHERE = re.compile(r"/|[A-Za-z]:/|\.\./|\w+://")
"""A path that starts like this is not relative to the dataset's folder."""


@dataclass(frozen=True)
class FoundImages:
    records: list[Record]
    bad: list[Problem]
    file: Path
    """The annotations come from this file."""
    folder: Path
    guessed: set[str]
    """These paths match only the end of the name that the annotations give."""
    warnings: list[str]


def find_images(
    records: list[Record], split: SourceSplit, root: Path, images: Path | None
) -> FoundImages:
    """Locate a split's images in one folder, so that another split's never replace missing ones."""
    bad = [record.fault for record in records if record.fault]
    records = [record for record in records if not record.fault]
    names = [record.file.replace("\\", "/") for record in records]
    folder = split.folder or _best_folder(names, split, root, images)
    start = os.path.abspath(folder or images or root)
    paths = [r.path or _absolute(start, name) for r, name in zip(records, names, strict=True)]
    sizes = list(map(_size, paths))
    lost = {n: sizes[n] for n, name in enumerate(names) if sizes[n] is None or name[:1] == "/"}
    moved = {}
    if lost and not split.folder:  # A reader that gives the folder has already listed it.
        lost = dict.fromkeys(lost) if images else lost
        moved = _find_moved(names, paths, lost, split, start, bool(folder))

    found, below = [], relative_to(root, images, split.folder)
    for n, record in enumerate(records):
        path = moved.get(n, paths[n])
        file = record.file if record.path else below(path)
        if (size := _size(path) if n in moved else sizes[n]) is not None:
            found.append(msgspec.structs.replace(record, file=file, path=path, file_size=size))
        else:
            what = file if names[n] else f"image {record.image_id!r}, which has no file_name,"
            detail = f"{what} was not found. If the images lie elsewhere, add --images DIR."
            bad.append(Problem(file, "missing image", detail))
    warnings = [
        f"{split.name}: found {counted(len(moved), 'image')} by the end of the path alone, such "
        f"as {records[n].file} at {below(moved[n])}."
        for n in list(moved)[:1]
    ]
    return FoundImages(
        found, bad, split.file, folder or images or root, set(moved.values()), warnings
    )


def _absolute(start: str, name: str) -> str:
    return os.path.normpath(name if name[:1] == "/" else f"{start.rstrip(os.sep)}/{name}")


def _find_moved(
    names: list[str],
    paths: list[str],
    lost: dict[int, int | None],
    split: SourceSplit,
    start: str,
    settled: bool,
) -> dict[int, str]:
    """Return the paths of the `lost` images that are found below `start`, by record index.

    An absolute path may name the original of a copied dataset, so `lost` has the size of any file
    that is there. If the folder is `settled` by other images, only a name's spelling may differ.
    """
    tree = _Tree(start, split)
    matches = {}
    for n, size in lost.items():
        match = tree.find(names[n], settled and not _ELSEWHERE.match(names[n]), size)
        if match and match != paths[n]:
            matches[n] = match
    # A file that two different names lead to belongs to neither.
    named = {_absolute(start, record.file.replace("\\", "/")) for record in split.records}
    taken = named - {paths[n] for n in matches}
    claims = Counter(match for match, _ in {(match, paths[n]) for n, match in matches.items()})
    return {n: match for n, match in matches.items() if claims[match] == 1 and match not in taken}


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
    """Choose the likeliest folder of those that hold about as many of the images as any."""
    beside = split.file.parent
    local = beside.parent if beside.name.lower() == "annotations" else beside
    parents = [images] if images else list(dict.fromkeys([root, root / "images", local]))
    folders = [parent / name for parent in parents for name in (split.own_name, split.name)]
    folders += [
        f for parent in parents for f in subfolders(parent) if usual_split(f.name) == split.name
    ]
    folders += [folder / "images" for folder in folders]
    folders += [images] if images else [local / "images", beside, local, root / "images", root]
    if not images and names and names[0].startswith(f"{root.absolute().name}/"):
        folders.append(root.absolute().parent)
    sample = [name for name in names[:: len(names) // 64 + 1] if not os.path.isabs(name)]
    hits = {
        folder: sum(_size(os.path.join(folder, name)) is not None for name in sample)
        for folder in dict.fromkeys(folders)
    }
    return next((f for f, count in hits.items() if 2 * count > max(hits.values())), None)


class _Tree:
    """A tree finds the files below a folder by the ends of their paths, in any spelling."""

    def __init__(self, top: str, split: SourceSplit) -> None:
        self._split = split
        self._paths: list[str] = []
        keys = []
        for folder, files in walk(top):
            parts, start = _key(folder[len(top) :]), os.path.join(folder, "")
            self._paths += [start + name for name in files]
            keys += [(*parts, *_key(n)) if "\\" in n else (*parts, loose(n.strip())) for n in files]
        self._endings = SuffixIndex(keys)
        self._eligible: dict[Parts, list[int]] = {}
        self._by_size: dict[tuple[Parts, bool], dict[int | None, list[int]]] = {}
        own = {split.name, usual_split(split.own_name)}
        present = set(map(usual_split, self._endings.folders)) - {None}
        self._other_splits = present - own if usual_split(split.own_name) or own & present else ()

    def find(self, name: str, in_place: bool, size: int | None) -> str | None:
        """Find the file that shares the most of a name's end, and has `size` if that is given."""
        wanted, endings = _key(name), self._endings
        longest, indices = endings.longest(wanted)
        for start in range(len(longest)):
            end = longest[start:]
            # A file in one of the dataset's folders is not the one that is named in another.
            whole = in_place or (end != wanted and wanted[-len(end) - 1] in endings.folders)
            if in_place and end != wanted:
                break
            found = endings.whole(end) if whole else self._outside_other_splits(end, indices)
            if found := found if size is None else self._of_size((end, whole), found, size):
                return self._best(name, found, size)
        return None

    def _outside_other_splits(self, end: Parts, indices: list[int]) -> list[int]:
        if not self._other_splits:
            return indices
        if end not in self._eligible:
            starts = ((n, self._endings.paths[n][: -len(end)]) for n in indices)
            self._eligible[end] = [
                n
                for n, start in starts
                if not any(usual_split(f) in self._other_splits for f in start)
            ]
        return self._eligible[end]

    def _of_size(self, key: tuple[Parts, bool], indices: list[int], size: int) -> list[int]:
        if key not in self._by_size:
            self._by_size[key] = defaultdict(list)
            for n in indices:
                self._by_size[key][_size(self._paths[n])].append(n)
        return self._by_size[key][size]

    def _best(self, name: str, indices: list[int], size: int | None) -> str | None:
        if len(indices) == 1:
            return self._paths[indices[0]]
        if size is not None and len(indices) > _MOST_SPELLINGS:
            return None
        written = path_parts(name)
        scores = {p: common_end(written, path_parts(p)) for p in (self._paths[n] for n in indices)}
        highest = max(scores.values())
        best = [path for path, score in scores.items() if score == highest]
        if len(best) > 1 and size is None:
            raise DataError(
                f"{self._split.file} names {name}, which could be {best[0]} or {best[1]}. "
                "Name the right folder with --images."
            )
        return best[0] if len(best) == 1 else None


def _key(path: str) -> Parts:
    return tuple(map(loose, path_parts(path))) if "%" in path else path_parts(loose(path))


def check_apart(parts: list[tuple[str, int, FoundImages]]) -> list[str]:
    """Raise if two parts put different labels on the same images, and else return warnings.

    Each part has its split's name and its source's number. Numbered frames have the same names
    everywhere, and must not be mistaken for each other.
    """
    warnings = []
    for (first, source, one), (second, later, other) in combinations(parts, 2):
        if one.file == other.file and source == later:
            continue
        theirs = {record.path: record for record in one.records}
        shared = [(r, theirs[r.path]) for r in other.records if r.path in theirs]
        clashes = [ours for ours, their in shared if _labels(ours) != _labels(their)]
        guessed = one.guessed | other.guessed
        fewest = min(len(other.records), len(theirs))
        both = f"{first} and {second}"
        advice = "Build each alone, with --split and the --images of that split."
        if source != later:
            both = f"{first} from {one.file} and {second} from {other.file}"
            advice = "Give each its own images, or join the labels of one image in one file."
        if any(record.path in guessed for record in clashes) or 2 * len(clashes) > fewest:
            raise DataError(
                f"{both} would both read {clashes[0].path}, with different labels, so one of them "
                f"has the wrong images. {advice}"
            )
        if shared and source != later:
            path = shared[0][0].path
            warnings.append(f"{both} share {counted(len(shared), 'image')}, such as {path}.")
    return warnings


def _labels(record: Record) -> object:
    arrays = [None if a is None else a.tobytes() for a in (record.people, record.boxes)]
    return arrays, record.class_id, record.regions, record.label and record.label.path
