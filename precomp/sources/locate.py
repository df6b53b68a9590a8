"""Find the image file that each record names."""

import os
import stat
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import msgspec

from precomp.errors import DataError
from precomp.sources.record import Record, SourceSplit
from precomp.sources.splits import usual_split
from precomp.text import counted
from precomp_schemas.manifest import Problem

Parts = tuple[str, ...]


@dataclass(frozen=True)
class FoundImages:
    records: list[Record]
    missing: list[Problem]
    folder: Path
    warnings: list[str]


def is_litter(name: str) -> bool:
    """What operating systems and notebooks leave behind."""
    return name.startswith(".") or name in ("__MACOSX", "Thumbs.db")


def find_images(
    records: list[Record], split: SourceSplit, root: Path, images: Path | None
) -> FoundImages:
    """A split's images come from one folder, so that a gap is never filled from another split."""
    names = [record.file.replace("\\", "/") for record in records]
    folder = _best_folder(names, split, root, images)
    start = os.path.abspath(folder or images or root)
    paths = [os.path.normpath(os.path.join(start, name)) for name in names]
    # An absolute path may name the original, of which this dataset is a copy.
    sizes = [None if os.path.isabs(n) else _size(p) for n, p in zip(names, paths, strict=True)]

    moved = []
    if lost := [n for n, size in enumerate(sizes) if size is None]:
        tree = _Tree(start, split)
        matches = {n: match for n in lost if (match := tree.find(names[n]))}
        claims = Counter(path for path, _ in {(matches.get(n, p), p) for n, p in enumerate(paths)})
        for n in lost:
            if n in matches and claims[matches[n]] == 1:
                paths[n] = matches[n]
                moved.append(n)
            sizes[n] = _size(paths[n])

    prefixes = [os.path.join(os.path.abspath(place), "") for place in (root, images or root)]

    def short(n: int) -> str:
        inside = (paths[n].removeprefix(p) for p in prefixes if paths[n].startswith(p))
        return os.fsencode(next(inside, names[n])).decode(errors="replace")

    found, missing = [], []
    for n, (record, size) in enumerate(zip(records, sizes, strict=True)):
        if size is None:
            file = short(n) if names[n] else f"image {record.image_id!r}, which has no file_name,"
            detail = f"{file} was not found. If the images lie elsewhere, add --images DIR."
            missing.append(Problem(short(n), "missing image", detail))
        else:
            found.append(
                msgspec.structs.replace(record, file=short(n), path=paths[n], file_size=size)
            )
    warnings = [
        f"{split.name}: found {counted(len(moved), 'image')} by the end of the path alone, such "
        f"as {records[n].file} at {short(n)}."
        for n in moved[:1]
    ]
    return FoundImages(found, missing, folder or images or root, warnings)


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
    parents = [images] if images else [root, root / "images"]
    folders = [parent / name for parent in parents for name in split.image_folders]
    folders += [folder / "images" for folder in folders]
    if images:
        folders.append(images)
    else:
        local = beside.parent if beside.name.lower() == "annotations" else beside
        folders += [local / "images", beside, local, root / "images", root]
    sample = [name for name in names[:: len(names) // 64 + 1] if not os.path.isabs(name)]
    hits = {
        folder: sum(_size(os.path.join(folder, name)) is not None for name in sample)
        for folder in dict.fromkeys(folders)
    }
    return next((f for f, count in hits.items() if 2 * count > max(hits.values())), None)


def _parts(path: str) -> Parts:
    folded = unicodedata.normalize("NFC", path).casefold()
    return tuple(part.strip() for part in folded.split("/") if part not in ("", ".", ".."))


class _Tree:
    """The files below a folder, by the ends of their paths, in any case and normal form."""

    def __init__(self, top: str, split: SourceSplit) -> None:
        self._split = split
        self._files: dict[str, list[tuple[Parts, str]]] = defaultdict(list)
        self._folders: set[str] = set()
        seen = set()
        for folder, below, files in os.walk(top, followlinks=True):
            if (real := os.path.realpath(folder)) in seen:
                below.clear()
                continue
            seen.add(real)
            below[:] = sorted(name for name in below if not is_litter(name))
            parts = _parts(os.path.join(os.path.basename(top), os.path.relpath(folder, top)))
            if files:
                self._folders.update(parts[1:])
            for name in sorted(files):
                if not is_litter(name) and (last := _parts(name)):
                    self._files[last[0]].append((parts + last, os.path.join(folder, name)))
        self._has_own_folder = self._split.name in map(usual_split, self._folders)

    def find(self, name: str) -> str | None:
        wanted = _parts(name)
        scores = {
            path: score
            for parts, path in self._files.get(wanted[-1] if wanted else "", ())
            if (score := self._score(wanted, parts))
        }
        best = [path for path, score in scores.items() if score == max(scores.values())]
        if len(best) > 1:
            raise DataError(
                f"{self._split.file} names {name}, which could be {best[0]} or {best[1]}. "
                "Name the right folder with --images."
            )
        return best[0] if best else None

    def _score(self, wanted: Parts, parts: Parts) -> int:
        """How many parts at the end agree, or 0 if the file is plainly another one."""
        shared = sum(takewhile(bool, map(str.__eq__, reversed(wanted), reversed(parts))))
        if (
            shared < len(wanted)
            and shared < len(parts) - 1
            and wanted[-shared - 1] in self._folders
        ):
            return 0
        splits = set(map(usual_split, parts[1:-shared])) - {None}
        return 0 if self._has_own_folder and splits and self._split.name not in splits else shared
