"""Read the lists in which a dataset names the images of each split, such as `train.txt`."""

import csv
import json
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile, zip_longest
from pathlib import Path
from typing import Generic, TypeVar

from precomp.errors import DataError
from precomp.sources.files.listing import IMAGE_SUFFIXES, child, entries, entry_names, subfolders
from precomp.sources.files.path_index import StemIndex
from precomp.sources.files.textfile import lines, read_text, read_yaml
from precomp.sources.record import Request
from precomp.sources.splits.names import (
    TRAIN,
    VAL,
    is_split_word,
    is_trainval,
    pick_splits,
    split_name,
    usual_split,
)

T = TypeVar("T")

_TEXT, _TABLES = (".txt", ".lst", ".list"), (".csv", ".tsv")
_JSON_OR_YAML = (".json", ".yaml", ".yml")
_LIST_FOLDER = re.compile(
    r"(?i)(image_?|data_?|cv_?|k_?)?(sets|(splits?|lists?|folds?)[_-]?\d*)|meta(data)?"
)
_OTHER_FOLDER = re.compile(r"(?i)data|configs?|images?|labels?|txts?|index")
_SPLIT_HEADING = re.compile(
    rb"(?i)\b(is_?(val|valid|validation|train|test)|split|(sub)?set|usage)\b"
)
_FLAG_HEADING = re.compile(r"(?i)is_?(val(?:id|idation)?|train(?:ing)?|test)")
_FLAGS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_ALL_SPLITS = re.compile(r"split|partition|^meta(data)?$", re.IGNORECASE)
_LABEL_ROW = re.compile(r"[\d.]+(\s+[-\d.e]+){4}")
_ROW_INDEX = re.compile(r"|Unnamed: [\d.]+|index|level_0")
"""pandas gives its row index one of these headings."""
_FIRST_IMAGE = re.compile(rf"(?i)(.*?\.(?:{'|'.join(s[1:] for s in IMAGE_SUFFIXES)}))[\s,;]")


@dataclass(frozen=True, eq=False)
class SplitList:
    """A list has the rows of one split. Any one column may hold the images' names."""

    path: Path
    own_name: str
    rows: Sequence[Sequence[str]]
    headed: bool = False
    """The first row may hold headings."""
    counters: Collection[int] = ()
    """These columns may only number the rows, and so match images that have numbers as names."""

    def __str__(self) -> str:
        return str(self.path)

    def names(self, is_known: Callable[[str], bool]) -> list[str]:
        """Return the column that has the most known names."""
        sample = self.rows[:: len(self.rows) // 200 + 1]
        scores = []
        for n, column in enumerate(zip_longest(*sample, fillvalue="")):
            known = sum(map(is_known, set(column)))
            likely = n not in self.counters and 2 * known > len(column) - self.headed
            scores.append((likely, column[-1].lower().endswith(IMAGE_SUFFIXES) and likely, known))
        best = max(range(len(scores)), key=scores.__getitem__, default=0)
        names = [row[best] for row in self.rows if len(row) > best and row[best]]
        heading = self.headed and names and not is_known(names[0])
        return list(dict.fromkeys(names[bool(heading) :]))


@dataclass(frozen=True)
class ListedSplit(Generic[T]):
    """A split has its files as `members`, and the names in its list that match no file."""

    own_name: str
    file: Path
    members: list[T]
    unmatched: list[str] = field(default_factory=list)


def find_lists(root: Path, masks: bool = False, skip: Collection[Path] = ()) -> list[SplitList]:
    """Read the lists in `ImageSets/`, or else in a folder such as `splits/`, or at the top."""
    folders = [folder for folder in subfolders(root) if _LIST_FOLDER.fullmatch(folder.name)]
    tasks = ("Segmentation", "Main") if masks else ("Main", "Segmentation")
    places = [child(folder, task) for task in tasks for folder in folders]
    beside = [folder for folder in subfolders(root) if folder.name.lower() == "annotations"]
    nested = [f for top in folders if top.name.lower() != "datasets" for f in subfolders(top)]
    for place in filter(None, (*places, *folders, root, *beside, *nested)):
        files = [f for f in entries(place, _TEXT + _TABLES + _JSON_OR_YAML) if f not in skip]
        if found := [each for file in files for each in read_lists(file)]:
            return found
    # These folders have other uses, so one file with a split's name proves nothing.
    for place in (folder for folder in subfolders(root) if _OTHER_FOLDER.fullmatch(folder.name)):
        files = [
            place / n for n in entry_names(place) if n.endswith(_TEXT) and is_split_word(n[:-4])
        ]
        if len(found := [each for file in files for each in read_lists(file)]) > 1:
            return found
    return []


def read_lists(file: Path, any_name: bool = False) -> list[SplitList]:
    """Read the lists in a file, if its name says that it has any or `any_name` is set."""
    suffix, stem = file.suffix.lower(), file.stem
    if not any_name and suffix not in (*_TEXT, *_TABLES, *_JSON_OR_YAML):
        return []
    one = any_name or bool(usual_split(stem)) or is_trainval(stem) or stem.lower() == "default"
    if not any_name and one and any(file.with_suffix(s).exists() for s in IMAGE_SUFFIXES[:3]):
        return []  # It is the label file of an image such as test.jpg.
    try:
        if suffix in _TABLES:
            has_splits = one or _ALL_SPLITS.search(stem) or _has_split_heading(file)
            return _from_table(file, one) if has_splits else []
        if suffix in _JSON_OR_YAML:
            return _from_json_or_yaml(file, one) if one or _ALL_SPLITS.search(stem) else []
        if _ALL_SPLITS.search(stem) and (tables := _from_table(file, one=False)):
            return tables
        return _from_text(file, any_name or is_split_word(stem)) if one else []
    except (DataError, ValueError, RecursionError, csv.Error, OSError):
        if suffix in _TEXT and (any_name or is_split_word(stem)):
            raise
        return []  # It is some other file, and the summary names it as unused.


def _from_text(file: Path, may_be_empty: bool) -> list[SplitList]:
    text = [line for _, line in lines(read_text(file), file)]
    is_list = not _LABEL_ROW.match(text[0]) if text else may_be_empty
    return [SplitList(file, file.stem, list(map(_columns, text)))] if is_list else []


def _columns(line: str) -> tuple[str, ...]:
    """Return a line's possible names. A name may hold spaces, and a label or flag may follow."""
    image = _FIRST_IMAGE.match(line)
    names = image[1] if image else line, line.rsplit(None, 1)[0], re.split(r"[\s,;]", line)[0]
    return tuple(name.strip("\"'") for name in names)


def _has_split_heading(file: Path) -> bool:
    """Check the start of a table, since the whole may be gigabytes of labels."""
    with file.open("rb") as stream:
        return bool(_SPLIT_HEADING.search(stream.read(1024).replace(b"\0", b"")))


def _with_split_names(rows: list[list[str]]) -> list[list[str]]:
    """Replace the flags in a column such as fastai's `is_valid` by splits' names."""
    for n, heading in enumerate(rows[0] if rows else ()):
        if not (match := _FLAG_HEADING.fullmatch(heading)):
            continue
        marked = split_name(match[1])
        sides = {True: marked, False: VAL if marked == TRAIN else TRAIN, None: ""}
        names = [sides[_FLAGS.get("".join(row[n : n + 1]).lower())] for row in rows]
        # If nearly all rows are "valid", the column says which labels are sound.
        if 5 * names.count(TRAIN) >= len(names):
            names[0] = "subset"
            rows = [[*row[:n], name, *row[n + 1 :]] for row, name in zip(rows, names, strict=True)]
            break
    return rows


def _from_table(file: Path, one: bool) -> list[SplitList]:
    text = [line for _, line in lines(read_text(file), file)]
    separator = max(",;\t", key="".join(text[-20:]).count)
    rows = [[cell.strip() for cell in row] for row in csv.reader(text, delimiter=separator)]
    if file.suffix.lower() in _TEXT and all(len(row) == 1 for row in rows):
        rows = [line.rsplit(None, 1) for line in text]
    rows = [row for row in rows if any(row)]
    rows, counters = _row_counters(_with_split_names(rows))
    for column, cells in enumerate(zip_longest(*rows, fillvalue="")):
        named = [n for n, cell in enumerate(cells) if is_split_word(cell)]
        # A column of classes may have a few that are called train or test.
        if len({usual_split(cells[n]) for n in named}) > 1 and 2 * len(named) > len(rows) - 5:
            splits: dict[str, list[list[str]]] = {}
            for n, (cell, row) in enumerate(zip(cells, rows, strict=True)):
                if cell and (n > named[0] or usual_split(cell)):  # Titles and headings come first.
                    name = usual_split(cell) or cell.lower()
                    splits.setdefault(name, []).append(row[:column] + row[column + 1 :])
            return [SplitList(file, name, rows, False, counters) for name, rows in splits.items()]
    return [SplitList(file, file.stem, rows, True, counters)] if one else []


def _row_counters(rows: list[list[str]]) -> tuple[list[list[str]], range]:
    """Find the first columns that hold pandas' row index, and then drop the row of headings."""
    if len(rows) < 2:
        return rows, range(0)
    first, *rest = rows
    if all(len(row) == len(first) + 1 and row[0].isdigit() for row in rest):
        first = ["", *first]  # A tab stood before the first heading, and was stripped.
    if count := len(list(takewhile(_ROW_INDEX.fullmatch, first))):
        return rest if rest[0][0] else rows, range(count)
    return rows, range(all(row[0] == str(n) for n, row in enumerate(rows)))


def _from_json_or_yaml(file: Path, one: bool) -> list[SplitList]:
    """Read JSON or YAML that holds a list of names, one for each split, or each name's split."""
    if file.suffix.lower() != ".json":
        values = read_yaml(file) if _ALL_SPLITS.search(file.stem) else {}
    else:
        values = json.loads(read_text(file, small=True))
    if not one and isinstance(values, list) and values and isinstance(values[0], dict):
        values = values[0]  # It is the first of several folds, as in nnU-Net.
    if not isinstance(values, dict):
        values = {file.stem: values} if one else {}
    if all(isinstance(value, str) and is_split_word(value) for value in values.values()):
        values = {s: [n for n in values if values[n] == s] for s in sorted(set(values.values()))}
    return [
        SplitList(file, key, [(str(name),) for name in names])
        for key, names in values.items()
        if usual_split(key) or is_trainval(key)
        if isinstance(names, list) and all(isinstance(name, str | int) for name in names)
    ]


def listed_splits(
    lists: Sequence[SplitList],
    files: Iterable[tuple[str, T]],
    request: Request,
    warnings: list[str],
    folder_splits: dict[T, str | None] | None = None,
) -> dict[str, ListedSplit[T]] | None:
    """Sort files into the wanted splits, or return None if no list applies to them.

    `files` are as for `StemIndex`. A file in no list goes to the split that its folder names, or
    to `train`, unless that split has a list.
    """
    if not lists:
        return None
    files, by_folder = list(files), folder_splits or {}
    index = StemIndex(files)
    names = {each: each.names(index.knows) for each in lists}
    named_by_user = request.src == lists[0].path
    if not named_by_user:
        lists = [e for e in lists if is_split_word(e.own_name) or any(map(index.knows, names[e]))]
    if not request.splits or all(map(is_split_word, request.splits)):
        # Beside train.txt, train_aug.txt and dog_train.txt are lists for other purposes.
        plain = {_split_of(each) for each in lists if is_split_word(each.own_name)}
        lists = [e for e in lists if is_split_word(e.own_name) or _split_of(e) not in plain]
    found = _members(lists, names, index)
    filled = {_split_of(each) for each, split in found.items() if split.members}
    if filled <= {TRAIN} and not named_by_user:
        # A table of labels is often called train.csv, and may date from before the folders.
        tables = all(each.path.suffix.lower() in _TABLES for each in lists)
        if tables or set(by_folder.values()) - {None, TRAIN if filled else None}:
            return None
    if not filled:
        what = f"names {n[0]}, which is not there" if (n := names[lists[0]]) else "lists no images"
        raise DataError(
            f"{lists[0]} {what}, and no list names any of the dataset's images, so its splits are "
            "unknown. Fix the lists, or remove them."
        )

    covered = set(map(_split_of, lists))
    listed = {member for split in found.values() for member in split.members}
    rest: dict[str, list[T]] = {}
    for value in () if named_by_user else dict.fromkeys(value for _, value in files):
        if value not in listed and (name := by_folder.get(value) or TRAIN) not in covered:
            rest.setdefault(name, []).append(value)
    for name, members in rest.items():
        folder = lists[0].path.parent
        found[SplitList(folder, name, ())] = ListedSplit(name, folder, members)

    empty = [each for each, split in found.items() if not split.members and not split.unmatched]
    warnings += [f"Passed over: {each} lists no images." for each in empty]
    own = {each: each.own_name for each in found if each not in empty}
    picked = pick_splits(own, request.splits, request.joined, [each.own_name for each in empty])
    return {name: found[each] for name, each in picked.items()}


def _split_of(each: SplitList) -> str:
    name = each.own_name
    if is_trainval(name) or name.lower() == "default":
        return TRAIN
    return usual_split(name) or split_name(name)


def _members(
    lists: Sequence[SplitList], names: dict[SplitList, list[str]], index: StemIndex[T]
) -> dict[SplitList, ListedSplit[T]]:
    asked = [(name, usual_split(each.own_name)) for each in lists for name in names[each]]
    matches = iter(index.match(asked))
    found = {}
    for each in lists:
        members, unmatched = [], []
        for name, candidates in zip(names[each], matches, strict=False):
            if len(candidates) > 1:
                raise DataError(
                    f"{each} names {name}, which could be {candidates[0]} or {candidates[1]}. "
                    "Give each name with its folder and its suffix."
                )
            members += candidates
            unmatched += [] if candidates else [name]
        found[each] = ListedSplit(each.own_name, each.path, list(dict.fromkeys(members)), unmatched)

    # Where trainval serves as train, it must not bring the held-out images with it.
    held = {member for each in lists if _split_of(each) != TRAIN for member in found[each].members}
    for each in lists:
        if is_trainval(each.own_name) and TRAIN not in (usual_split(e.own_name) for e in lists):
            found[each].members[:] = [m for m in found[each].members if m not in held]
    return found
