"""Name the images, lists and label files that lie in a dataset and that its build does not use.

This compares the folders with the records, so it works for every reader and any layout.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from precomp.errors import DataError
from precomp.sources.classes.files import USUAL_NAMES
from precomp.sources.files.listing import IMAGE_SUFFIXES, entry_names, loose, relative_to, walk
from precomp.sources.files.locate import FoundImages
from precomp.sources.files.path_index import path_parts, stem_key
from precomp.sources.masks.pairing import bare_image_stem
from precomp.sources.record import Request, Source
from precomp.sources.splits.lists import SplitList, read_lists
from precomp.sources.splits.names import is_trainval, split_name, usual_split
from precomp.text.formatting import counted

_MAX_LINES = 12

_IMAGES = (*IMAGE_SUFFIXES, ".jfif", ".heic", ".avif", ".jp2", ".dcm", ".exr")
_LISTS = (".txt", ".lst", ".list", ".csv", ".tsv")
_LABELS = (*_LISTS, ".json", ".jsonl", ".xml", ".h5", ".mat", ".npy")
_CONFIGS = (".yaml", ".yml", ".data")
_ABOUT = re.compile(r"(?i)readme|licen[cs]e|copyright|citation|changelog|requirements|^notes\.json")


def unused_files(
    sources: Sequence[Source],
    found: Sequence[FoundImages],
    request: Request,
    src: Sequence[Path],
    read_whole: Callable[[Sequence[Path]], Sequence[Source]],
) -> list[str]:
    """Return a sentence for each folder with unused files, and for each list that is not followed.

    What the user leaves out, with --split or by naming one file, is not listed. `read_whole` reads
    all splits of the given datasets, and is called only if such a build leaves files unexplained.
    """
    # Cam2BEV's config lies among code and other configs, so its reader names the unused folders.
    if any(r.cameras for source in sources for split in source.splits for r in split.records[:1]):
        return []
    places = list(src) or [source.root for source in sources]
    whole = [
        place if place.is_dir() or place.suffix.lower() in _CONFIGS else source.root
        for place, source in zip(places, sources, strict=True)
    ]
    tops = [s.root for s, a, b in zip(sources, places, whole, strict=True) if a == b]
    tops = [] if request.labels and not src else tops
    if tops or request.labels:
        tops += filter(None, (request.images, request.labels))
    # Other files near an annotation file may be anything, so only its images' folders count.
    paths = (record.path for each in found for record in each.records)
    beside = set(map(os.path.dirname, paths)) if whole != places else set()
    built = {split.name for source in sources for split in source.splits}

    def audit(read: Sequence[Source]) -> list[str]:
        files = _FileCheck(read, found, request, built if request.splits else None)
        left = [files.unused(walk(top), top) for top in dict.fromkeys(map(os.path.abspath, tops))]
        images = ((f, list(filter(_is_image, entry_names(f)))) for f in sorted(beside))
        left.append(files.unused(images, *(source.root for source in sources), request.images))
        return _lines(left, _ListCheck(read))

    lines = audit(sources)
    if lines and (request.splits or beside):
        return audit([*sources, *read_whole(list(dict.fromkeys(whole)) if src else [])])
    return lines


class _FileCheck:
    """This finds the unused files. With `splits`, those named for other splits do not count."""

    def __init__(
        self,
        sources: Sequence[Source],
        found: Sequence[FoundImages],
        request: Request,
        splits: set[str] | None,
    ) -> None:
        self._splits = splits
        located = [record.path for each in found for record in each.records]
        self._used = {*located, *map(os.path.abspath, _label_paths(sources, request))}
        self._names: set[str] = set()
        parts = [(source, split) for source in sources for split in source.splits]
        if len(located) >= sum(len(split.records) for _, split in parts):
            return
        # Records past --limit, and those with no labelled person, have not been located.
        for source, split in parts:
            starts = {each.folder for each in found if each.file == split.file} or {source.root}
            names = [r.file.replace("\\", "/") for r in split.records if not r.path]
            for start in map(os.path.abspath, starts):
                self._used.update(os.path.normpath(os.path.join(start, name)) for name in names)
            self._names.update(loose("".join(path_parts(name)[-1:])) for name in names)
        self._names -= {loose(os.path.basename(path)) for path in located}

    def unused(
        self, folders: Iterator[tuple[str, list[str]]], *roots: str | Path | None
    ) -> dict[str, str]:
        """Map the paths of the unused files to their names below `roots`. Each is given once."""
        below, left, covered = relative_to(*roots), {}, set()
        for folder, names in folders:
            if folder in self._used or os.path.dirname(folder) in covered:
                covered.add(folder)
                continue
            start = os.path.join(folder, "")
            for name in names:
                if (path := start + name) in self._used or loose(name) in self._names:
                    continue
                self._used.add(path)
                if name.lower().endswith(_IMAGES + _LABELS) and self._is_wanted(below(path)):
                    left[path] = below(path)
        return left

    def _is_wanted(self, name: str) -> bool:
        if self._splits is None:
            return True
        parts = path_parts(name if _is_image(name) else os.path.splitext(name)[0])
        split = next(filter(None, map(usual_split, parts[:-1] if _is_image(name) else parts)), None)
        return split in self._splits if split else not is_trainval(parts[-1])


def _label_paths(sources: Sequence[Source], request: Request) -> Iterator[str | Path]:
    """Yield the paths that the readers have used, or have accounted for in another way."""
    if request.classes:
        yield os.path.expanduser(request.classes)
    for source in sources:
        yield from source.files
        for record in (record for split in source.splits for record in split.records):
            if record.label:
                yield from (record.path, record.label.path, *record.label.others)


def _lines(groups: list[dict[str, str]], lists: "_ListCheck") -> list[str]:
    lines: list[str] = []
    for files in groups:
        left = []
        for path, name in files.items():
            notes = None if _is_image(name) else lists.check(Path(path), name)
            lines += notes or []
            left += [name] if notes is None else []
        detailed = _sentences(left, 2)
        lines += detailed if len(lines) + len(detailed) <= _MAX_LINES else _sentences(left, 1)
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES - 1 :] = [f"Files in {len(lines) - _MAX_LINES + 1:,} more places."]
    return lines


def _is_image(name: str) -> bool:
    return name.lower().endswith(_IMAGES)


def _sentences(files: list[str], depth: int) -> list[str]:
    """Summarise files by the first `depth` folders of their paths."""
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for file in files:
        folder = "".join(f"{part}/" for part in file.split(os.sep)[:-1][:depth])
        groups[folder, "image" if _is_image(file) else "list or label file"].append(file)
    return [
        f"{counted(len(names), kind)} in {folder or 'the top folder'}, such as {names[0]}."
        if len(names) > 1
        else f"{names[0]}."
        for (folder, kind), names in groups.items()
    ]


class _ListCheck:
    """This checks lists of images against the splits that were read, by the images' stems."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._splits = [split for source in sources for split in source.splits]
        lists = (split.file for split in self._splits if split.file.suffix.lower() == ".txt")
        self._folders = {Path(os.path.abspath(file.parent)) for file in lists}

    @cached_property
    def _stems(self) -> dict[str, set[str]]:
        stems: dict[str, set[str]] = defaultdict(set)
        for split in self._splits:
            for record in split.records:
                file = record.file
                names = (
                    (file, record.label.file, bare_image_stem(file)) if record.label else (file,)
                )
                stems[split.name].update(map(stem_key, names))
        return dict(stems)

    def check(self, file: Path, name: str) -> list[str] | None:
        """Return the summary's lines for a list, or None if the whole file is unused."""
        if _ABOUT.search(file.name) or file.name.lower() in USUAL_NAMES:
            return []
        if self._folders and file.parent not in self._folders:
            return None  # It is for another task, like VOC's lists of masks in a build of boxes.
        try:
            notes = [self._check(each, name) for each in read_lists(file)]
        except DataError:
            return None
        return [line for line in notes if line] if notes and None not in notes else None

    def _check(self, each: SplitList, name: str) -> str | None:
        own = {s.name for s in self._splits if s.own_name == each.own_name}
        own = set(self._stems) if is_trainval(each.own_name) else own or {split_name(each.own_name)}

        def is_built(entry: str) -> bool:
            return any(stem_key(entry) in self._stems.get(split, ()) for split in own)

        if not (names := each.names(is_built)):
            return None if each.rows else f"{name}, which lists no images."
        missing = [entry for entry in names if not is_built(entry)]
        if len(missing) == len(names):
            return None
        count = f"{len(missing):,} of the {len(names):,} names in {name}"
        return f"{count}, such as {missing[0][:200]}." if missing else ""
