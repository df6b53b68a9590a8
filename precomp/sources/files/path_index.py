"""Match the names in lists and annotation files to a dataset's files, in linear time."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import filterfalse
from typing import Generic, TypeVar

from precomp.sources.files.listing import IMAGE_SUFFIXES, loose
from precomp.sources.splits.names import usual_split

T = TypeVar("T")
Parts = tuple[str, ...]

_KIND_FOLDER = re.compile(r"images?|imgs?|jpegimages|annotations|labels|xmls?")
_NO_NAME = frozenset(("", ".", ".."))
_SUFFIXES = (*IMAGE_SUFFIXES, ".txt", ".xml")


def path_parts(path: str) -> Parts:
    """Split a path that any system may have written."""
    parts = path.replace("\\", "/").replace("?d=", "/").split("/")  # Label Studio writes ?d=.
    return tuple(filterfalse(_NO_NAME.__contains__, map(str.strip, parts)))


def without_suffix(name: str) -> str:
    """Remove the suffix of an image or label file, and leave any other dot."""
    return name.rpartition(".")[0] if name.lower().endswith(_SUFFIXES) else name


def stem_key(path: str) -> str:
    """Return a path's stem, in one spelling for every case, Unicode form and URL escape."""
    return loose(without_suffix("".join(path_parts(path)[-1:])))


def common_end(one: Parts, other: Parts) -> int:
    """Count the parts that two paths share at their ends."""
    pairs = zip(reversed(one), reversed(other), strict=False)
    return next((n for n, (a, b) in enumerate(pairs) if a != b), min(len(one), len(other)))


class SuffixIndex:
    """This index finds paths by their last parts, and returns their indices in `paths`."""

    def __init__(self, paths: Sequence[Parts]) -> None:
        self.paths = paths
        self.folders = {part for path in paths for part in path[:-1]}
        self._groups: dict[Parts, list[int]] = {(): list(range(len(paths)))}
        self._expanded: set[Parts] = set()

    def longest(self, wanted: Parts) -> tuple[Parts, list[int]]:
        """Return the longest end of `wanted` that any path has, and the paths that have it."""
        end: Parts = ()
        for part in reversed(wanted):
            if not self._extended(end, part):
                break
            end = (part, *end)
        return end, self._groups[end] if end else []

    def whole(self, end: Parts) -> list[int]:
        """Return the paths that consist of `end` alone, which `longest` has passed through."""
        return self._extended(end, "")

    def _extended(self, end: Parts, part: str) -> list[int]:
        if end not in self._expanded:
            self._expanded.add(end)
            for n in self._groups[end]:
                path = self.paths[n]
                before = path[-len(end) - 1] if len(path) > len(end) else ""
                self._groups.setdefault((before, *end), []).append(n)
        return self._groups.get((part, *end), [])


class StemIndex(Generic[T]):
    """This index finds files by their stems and folders, other than folders such as `images/`.

    Each file is given as a relative path and a value. Several paths may stand for one value.
    """

    def __init__(self, files: Iterable[tuple[str, T]]) -> None:
        pairs = list(files)
        self._values = [value for _, value in pairs]
        self._written = [path_parts(path) for path, _ in pairs]
        self._endings = SuffixIndex([_key(parts) for parts in self._written])

    def knows(self, name: str) -> bool:
        """Check whether any file has the stem of `name`."""
        return bool(self._endings.longest((stem_key(name),))[1])

    def match(self, names: Sequence[tuple[str, str | None]]) -> list[list[T]]:
        """Find the candidates for each name, which comes with its split if that is known.

        A name never gets a file that another name fits better, or that two fit only in part.
        """
        found = [self._find(path_parts(name), split) for name, split in names]
        best: dict[int, tuple[bool, int]] = {}
        for _, rank, indices in found:
            if len(indices) == 1:
                best[indices[0]] = max(rank, best.get(indices[0], rank))
        claims: dict[int, set[Parts]] = defaultdict(set)
        for key, rank, indices in found:
            if len(indices) == 1 and rank == best[indices[0]]:
                claims[indices[0]].add(key)
        return [
            [self._values[n] for n in indices]
            if len(indices) != 1 or (rank == best[indices[0]] and len(claims[indices[0]]) == 1)
            else []
            for _, rank, indices in found
        ]

    def _find(self, written: Parts, split: str | None) -> tuple[Parts, tuple[bool, int], list[int]]:
        """Return the name's key, how well it fits, and at most two files that fit best."""
        key, endings = _key(written), self._endings
        end, indices = endings.longest(key)
        whole = endings.whole(end) if end else []
        if len(end) < len(key):  # The name starts with folders that the files lack.
            elsewhere = key[-len(end) - 1] in endings.folders
            indices = whole if whole or elsewhere or len(indices) > 1 else indices
        elif whole and not split:
            indices = whole
        if len(indices) > 1:
            scores = {n: self._score(n, written, split) for n in indices}
            top = max(scores.values())
            indices = list({self._values[n]: n for n in indices if scores[n] == top}.values())[:2]
        if not indices:
            return key, (False, 0), []
        path = endings.paths[indices[0]]
        exact = without_suffix(written[-1]) == without_suffix(self._written[indices[0]][-1])
        return key, (exact, (len(end) == len(key)) + (len(end) == len(path))), indices

    def _score(self, n: int, written: Parts, split: str | None) -> tuple[int, ...]:
        path = self._written[n]
        ours, theirs = ((*p[:-1], without_suffix(p[-1])) for p in (written, path))
        return (
            ours[-1] == theirs[-1],
            split is not None and split in map(usual_split, path[:-1]),
            common_end(ours, theirs),
            written[-1] == path[-1],
            -len(self._endings.paths[n]),
            -len(path),
        )


def _key(parts: Parts) -> Parts:
    folders = (folder for folder in map(loose, parts[:-1]) if not _KIND_FOLDER.fullmatch(folder))
    return (*folders, loose(without_suffix(parts[-1]))) if parts else ()
