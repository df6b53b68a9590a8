"""Name the images, lists and label files that lie in a dataset and that its build does not use.

This compares the folders with the records, so it holds for every reader and for any layout.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from precomp.errors import DataError
from precomp.sources.classes.files import USUAL_NAMES
from precomp.sources.files.listing import IMAGE_SUFFIXES, loose, relative, walk
from precomp.sources.files.locate import FoundImages
from precomp.sources.files.path_index import path_parts, stem_key
from precomp.sources.masks.pairing import bare_image_stem
from precomp.sources.record import Record, Request, Source
from precomp.sources.splits.lists import SplitList, read_lists
from precomp.sources.splits.names import is_trainval, split_name
from precomp.text.formatting import counted

MOST_LINES = 12

_IMAGES = (*IMAGE_SUFFIXES, ".jfif", ".heic", ".avif", ".jp2", ".dcm", ".exr")
_LABELS = (
    ".txt",
    ".lst",
    ".list",
    ".csv",
    ".tsv",
    ".json",
    ".jsonl",
    ".xml",
    ".h5",
    ".mat",
    ".npy",
)
_CONFIGS = (".yaml", ".yml", ".data")
_ABOUT = re.compile(r"(?i)readme|licen[cs]e|copyright|citation|changelog|requirements|^notes\.json")


def unused_files(
    sources: Sequence[Source], found: Sequence[FoundImages], request: Request, src: Sequence[Path]
) -> list[str]:
    """Return a sentence for each folder with unused files, and for each list that is not followed.

    Nothing is said where the user has chosen a part of the dataset, by its split or by its file.
    """
    if request.splits:
        return []
    tops = [] if request.labels and not src else [source.root for source in sources]
    if src:
        whole = (place.is_dir() or place.suffix.lower() in _CONFIGS for place in src)
        tops = [top for top, is_whole in zip(tops, whole, strict=True) if is_whole]
    if tops or request.labels:
        tops += filter(None, (request.images, request.labels))

    records = [r for source in sources for split in source.splits for r in split.records]
    # Cam2BEV's config lies among code and other configs, so its reader names the unused folders.
    if not tops or any(record.cameras for record in records):
        return []

    used = _used_paths(sources, found, request)
    # Records past --limit, and those with no labelled person, have not been located.
    located = {loose(os.path.basename(r.path)) for each in found for r in each.records}
    named = {loose("".join(path_parts(r.file)[-1:])) for r in records if not r.path} - located

    lines: list[str] = []
    lists = _ListCheck(sources)
    for top in dict.fromkeys(map(os.path.abspath, tops)):
        left = []
        for folder, names in walk(top):
            names = [
                n for n in names if n.lower().endswith(_IMAGES + _LABELS) and loose(n) not in named
            ]
            paths = [p for p in (os.path.join(folder, name) for name in names) if p not in used]
            used.update(paths)
            for path in paths:
                name = relative(path, top)
                said = None if _is_image(name) else lists.check(Path(path), name)
                lines += said or []
                left += [name] if said is None else []
        by_subfolder = _sentences(left, 2)
        lines += (
            by_subfolder if len(lines) + len(by_subfolder) <= MOST_LINES else _sentences(left, 1)
        )
    if len(lines) > MOST_LINES:
        lines[MOST_LINES - 1 :] = [f"Files in {len(lines) - MOST_LINES + 1:,} more places."]
    return lines


def _used_paths(
    sources: Sequence[Source], found: Sequence[FoundImages], request: Request
) -> set[str]:
    used = {os.path.abspath(os.path.expanduser(request.classes or ""))}
    for source in sources:
        used.update(map(os.path.abspath, source.files))
        for split in source.splits:
            used.update(map(os.path.abspath, _paths(split.records)))
            starts = {each.folder for each in found if each.file == split.file} or {source.root}
            names = [r.file.replace("\\", "/") for r in split.records if not r.path]
            used.update(os.path.abspath(os.path.join(s, name)) for s in starts for name in names)
    used.update(os.path.abspath(record.path) for each in found for record in each.records)
    return used


def _paths(records: Iterable[Record]) -> Iterator[str]:
    for record in records:
        yield record.path
        if record.label:
            yield from (record.label.path, *record.label.others)


def _is_image(name: str) -> bool:
    return name.lower().endswith(_IMAGES)


def _sentences(files: list[str], depth: int) -> list[str]:
    """Sum up files by the first `depth` folders of their paths."""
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
    """Checks lists of images against the splits that were read, by the images' stems."""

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
        """Return what is to be said of a file, or None if it is simply unused."""
        if _ABOUT.search(file.name) or file.name.lower() in USUAL_NAMES:
            return []
        if self._folders and file.parent not in self._folders:
            return None  # It is for another task, like VOC's lists of masks in a build of boxes.
        try:
            said = [self._check(each, name) for each in read_lists(file)]
        except DataError:
            return None
        return [line for line in said if line] if said and None not in said else None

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
