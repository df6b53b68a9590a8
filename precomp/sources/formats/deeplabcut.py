"""Read a DeepLabCut project's `CollectedData_*.csv` files, with one animal or several."""

import csv
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import msgspec

from precomp.errors import DataError
from precomp.sources.context import ReadContext
from precomp.sources.files.jsonfile import number
from precomp.sources.files.listing import NoDatasetFound, child, entries, relative, subfolders
from precomp.sources.files.path_index import path_parts
from precomp.sources.files.textfile import lines, read_text, read_yaml
from precomp.sources.objects.convert import read_source
from precomp.sources.objects.document import (
    Annotation,
    Document,
    ImageEntry,
    as_raw,
    posed_category,
)
from precomp.sources.record import Dataset, Request, Source
from precomp.sources.splits.names import TRAIN, pick_named
from precomp.text.formatting import some_names, tidy_name

_SCENE = "single"
"""In a project with several animals, this individual has the points that belong to none."""
_HEADINGS = "scorer", "individuals", "bodyparts", "coords"
_UNLABELLED = "", "nan", "na", "n/a", "null", "none"


@dataclass(frozen=True)
class _Table:
    path: Path
    columns: dict[str, dict[str, dict[str, int]]]
    """This maps each individual, body part and coordinate to its column."""
    rows: list[tuple[int, str, list[str]]]
    """Each row has its line, its image and its cells."""
    others: list[str]
    """These columns hold no coordinates."""


def open_dataset(request: Request) -> Dataset:
    src = request.src
    start = src if src.is_dir() else src.parent
    places = (start, start / "..", start / "../..")
    root = next((place for place in places if (place / "labeled-data").is_dir()), start)
    root = root if root == start else root.resolve()
    is_config = src.suffix.lower() in (".yaml", ".yml")
    file = src if is_config else child(root, "config.yaml")
    config = read_yaml(file) if file else {}
    paths = _label_files(start, config) if src.is_dir() or is_config else [src]

    def read(context: ReadContext) -> Source:
        pick_named([TRAIN], request.splits)
        tables = list(map(_read_table, paths))
        document = _document(tables, config, root, request.images, context)
        files = [*paths, *(path.with_suffix(".h5") for path in paths)]  # Both hold the same labels.
        return read_source(root, {TRAIN: (TRAIN, document)}, context, [], files)

    return Dataset(src, ("keypoints",), "openpose", read)


def _label_files(start: Path, config: dict[str, Any]) -> list[Path]:
    """Return one CSV for each video's folder: its only one, or that of the config's scorer."""
    top = child(start, "labeled-data") or start
    paths = []
    for folder in (top, *subfolders(top)):
        files = [p for p in entries(folder, (".csv", ".h5")) if p.stem.startswith("CollectedData")]
        tables = [path for path in files if path.suffix.lower() == ".csv"]
        own = [path for path in tables if path.stem == f"CollectedData_{config.get('scorer')}"]
        if files and not tables:
            raise DataError(
                f"{files[0]} has no CSV beside it, and only that is read. Save the labels again in "
                "DeepLabCut, or write one with pandas.read_hdf(FILE).to_csv(...)."
            )
        if len(tables := own or tables) > 1:
            raise DataError(
                f"{folder} has both {tables[0].name} and {tables[1].name}. Name the scorer to use "
                "in config.yaml, or one file with --src."
            )
        paths += tables
    if not paths:
        raise NoDatasetFound(
            f"There is no CollectedData_*.csv in {top} or in its folders. Name the DeepLabCut "
            "project's folder, or one such file, with --src."
        )
    return paths


def _read_table(path: Path) -> _Table:
    numbered = lines(read_text(path), path, comments=False)
    heading = next((line for _, line in numbered if "bodyparts" in line.lower()), "")
    separator = max(",;\t|", key=heading.count)
    headings: dict[str, list[str]] = {}
    body = []
    for n, line in numbered:
        try:
            cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
        except csv.Error as error:
            raise DataError(f"{path}, line {n} is not valid CSV: {error}. Fix it.") from error
        if cells[0].lower() in _HEADINGS:
            if headings.setdefault(cells[0].lower(), cells) != cells:
                raise DataError(f"{path}, line {n} begins other columns. Keep one table in a file.")
        elif "coords" in headings and any(cells):
            body.append((n, cells))
    coords = [cell.lower() for cell in headings.get("coords", ())]
    if "bodyparts" not in headings or "x" not in coords:
        raise DataError(
            f"{path} lacks DeepLabCut's rows of bodyparts and coords. Name a CollectedData file."
        )
    if "likelihood" in coords:
        raise DataError(
            f"{path} holds a network's predictions, with likelihoods. Refine them in DeepLabCut, "
            "and name the CollectedData file."
        )
    # The image's path has one column, or one for each of its parts.
    first = 3 if len(coords) > 3 and not any(coords[1:3] + headings["bodyparts"][1:3]) else 1
    columns: dict[str, dict[str, dict[str, int]]] = {}
    others: list[str] = []
    named = zip_longest(
        headings.get("individuals", ()), headings["bodyparts"], coords, fillvalue=""
    )
    for n, (individual, part, axis) in enumerate(named):
        if n >= first and axis not in ("x", "y"):
            others += filter(None, [part or axis])
        elif n >= first:
            own = columns.setdefault(individual, {}).setdefault(tidy_name(part), {})
            own[axis if part and axis not in own else f"{axis} again"] = n
    for part, own in (item for parts in columns.values() for item in parts.items()):
        if own.keys() != {"x", "y"}:
            raise DataError(f"{path} must have one x and one y for the body part {part!r}. Fix it.")
    width = max(map(len, headings.values()))
    rows = []
    for n, cells in body:
        if any(cells[width:]):
            raise DataError(f"{path}, line {n} has more values than there are headings. Fix it.")
        # A spreadsheet that separates by semicolons writes decimal commas.
        values = [cell.replace(",", ".") if separator == ";" else cell for cell in cells]
        rows.append((n, "/".join(cells[:first]), values + [""] * (width - len(cells))))
    return _Table(path, columns, rows, others)


def _document(
    tables: list[_Table],
    config: dict[str, Any],
    root: Path,
    images: Path | None,
    context: ReadContext,
) -> Document:
    individuals = [(name, parts) for table in tables for name, parts in table.columns.items()]
    several = any(name != _SCENE for name, _ in individuals)
    scene = dict.fromkeys(p for name, parts in individuals if name == _SCENE for p in parts)
    if several and scene:
        context.unused.append(f"the points that belong to no animal: {some_names(list(scene))}")
    if others := dict.fromkeys(name for table in tables for name in table.others):
        context.unused.append(f"the columns {some_names(list(others))}")
    found = [p for name, parts in individuals if name != _SCENE or not several for p in parts]
    listed = [*_names(config.get("multianimalbodyparts")), *_names(config.get("bodyparts"))]
    joints = list(dict.fromkeys([*(name for name in listed if name in found), *found]))

    listed_images: dict[str, ImageEntry] = {}
    annotations, origins = list[Annotation](), list[str]()
    for table in tables:
        animals = {name: p for name, p in table.columns.items() if name != _SCENE or not several}
        for line, written, cells in table.rows:
            where = f"line {line} of {relative(table.path, root)}"
            file = _image_file(written, table.path.parent, root, images)
            if file in listed_images:
                raise DataError(f"{table.path}, line {line} labels {file} again. Keep one row.")
            listed_images[file] = ImageEntry(file, file)
            for name, parts in animals.items():
                values = [v for joint in joints for v in _keypoint(cells, parts.get(joint))]
                if any(values[2::3]):
                    annotations.append(
                        Annotation(len(origins) + 1, file, 1, keypoints=as_raw(values))
                    )
                    origins.append(f"{name} in {where}" if name else where)
    ends = (_names(pair) for pair in config.get("skeleton") or ())
    limbs = [(joints.index(p[0]), joints.index(p[1])) for p in ends if _is_limb(p, joints)]
    return Document(
        tables[0].path if len(tables) == 1 else tables[0].path.parent.parent,
        hashlib.sha256(msgspec.json.encode([list(listed_images), annotations])).hexdigest(),
        list(listed_images.values()),
        annotations,
        [posed_category(joints, limbs, name="animal")],
        origins,
        folder=images or root,
        coco_flags=True,
    )


def _names(values: Any) -> list[str]:
    return list(map(tidy_name, values)) if isinstance(values, list) else []


def _is_limb(ends: list[str], joints: list[str]) -> bool:
    return len(ends) == 2 and set(ends) <= set(joints)


def _keypoint(cells: list[str], columns: dict[str, int] | None) -> Iterator[float]:
    """Yield x, y and COCO's flag. A value that is no number makes the annotation a bad one."""
    texts = [cells[columns[axis]] for axis in "xy"] if columns else []
    labelled = any(text.lower() not in _UNLABELLED for text in texts)
    yield from (*map(number, texts), 2.0) if labelled else (0.0, 0.0, 0.0)


def _image_file(written: str, folder: Path, root: Path, images: Path | None) -> str:
    """Return a row's image, which lies beside its table even if their folder was renamed."""
    parts = path_parts(written)
    top = images or root
    tries = [top.joinpath(*parts[n:]) for n in range(len(parts))]
    tries = tries if images else [folder.joinpath(*parts[-1:]), *tries[:1]]
    found = next((path for path in tries if path.is_file()), None)
    return relative(found, top) if found else "/".join(parts)
