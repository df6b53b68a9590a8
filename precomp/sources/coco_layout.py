"""Find a dataset's COCO files, and the split that each holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from precomp.errors import DataError, UsageError, suggest
from precomp.sources import jsonfile
from precomp.sources.coco_document import Document, NotCoco, read_document
from precomp.sources.locate import is_litter
from precomp.sources.splits import lone_split, split_name, usual_split
from precomp.text import shell_word

USUAL_PLACES = (".", "coco", "data/coco", "datasets/coco")

_ROBOFLOW = "_annotations.coco.json"
_OFFICIAL = re.compile(r"(person_keypoints|instances|captions|stuff|panoptic|image_info)_")
_LIKELY = re.compile(r"keypoint|instances|annotation|coco", re.IGNORECASE)


@dataclass(frozen=True)
class CocoFiles:
    root: Path
    documents: dict[str, Document]
    """By split."""
    warnings: list[str]


class _NothingHere(DataError):
    pass


def find_files(src: Path | None, wanted: Sequence[str]) -> CocoFiles:
    if src is None:
        for place in map(Path, USUAL_PLACES):
            try:
                return _read_files(place, _candidates(place), wanted)
            except _NothingHere:
                continue
        raise DataError(
            f"There are no COCO annotations in {Path.cwd()}, nor in "
            f"{', '.join(f'{place}/' for place in USUAL_PLACES[1:])} below it. Name the dataset's "
            "folder or annotation file with --src, or try `precomp demo`, which needs no data."
        )
    if src.is_dir():
        return _read_files(_root(src), _candidates(src), wanted)
    if not src.exists():
        raise DataError(f"{src} does not exist. --src takes a dataset's folder or annotation file.")
    if src.suffix.lower() in (".zip", ".tar", ".gz", ".tgz"):
        raise DataError(f"{src} is an archive. Unpack it, and name the folder with --src.")
    return _read_files(_root(src.parent), [src], wanted, named=True)


def own_name(path: Path) -> str:
    """What the dataset calls this file's split, as in `train2017` or `valid`."""
    folder = path.absolute().parent
    folder = folder.parent if folder.name.lower() == "annotations" else folder
    if path.name == _ROBOFLOW or (usual_split(folder.name) and not usual_split(path.stem)):
        return folder.name
    return _OFFICIAL.sub("", path.stem, count=1)


def _root(folder: Path) -> Path:
    if folder.absolute().name.lower() != "annotations":
        return folder
    return folder.parent if folder.name else Path("..")


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not is_litter(path.name))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise DataError(
            f"Cannot read {folder}: {error.strerror}. Check its permissions."
        ) from error


def _label_files(folder: Path, suffix: str) -> list[Path]:
    entries = _entries(folder)
    below = [p for e in entries if e.name.lower() == "annotations" for p in _entries(e)]
    return [path for path in below + entries if path.suffix.lower() == suffix]


def _candidates(folder: Path) -> list[Path]:
    files = _label_files(folder, ".json")
    # Official COCO's other files are large, and have no keypoints.
    if any(path.name.startswith("person_keypoints_") for path in files):
        return [p for p in files if "keypoints" in p.name or not _OFFICIAL.match(p.name)]
    for entry in _entries(folder):
        if usual_split(entry.name):
            files += _label_files(entry, ".json")
        elif entry.name.lower() != "annotations" and _has(entry, _ROBOFLOW):
            files.append(entry / _ROBOFLOW)
    return files or _label_files(folder, ".xml")[:1]


def _has(folder: Path, name: str) -> bool:
    try:
        return (folder / name).exists()
    except OSError:
        return False


def _read_files(
    root: Path, paths: list[Path], wanted: Sequence[str], named: bool = False
) -> CocoFiles:
    def chosen(path: Path) -> bool:
        name = own_name(path)
        return not wanted or any(w == name or _plain(w) == split_name(name) for w in wanted)

    unread = [p for p in paths if len(paths) > 1 and usual_split(own_name(p)) and not chosen(p)]
    documents: list[Document] = []
    others: list[str] = []
    for path in paths:
        if path in unread:
            continue
        text = jsonfile.read_text(path)
        expected = named or _LIKELY.search(path.name + path.parent.name) or usual_split(path.stem)
        if expected or re.search(rb'"(images|shapes)"\s*:\s*\[', text):
            try:
                documents.append(read_document(path, text))
            except NotCoco as error:
                others.append(str(error))

    with_keypoints = [document for document in documents if document.has_keypoints]
    if not with_keypoints and (documents or not unread):
        raise _why_none(root, documents, others)
    warnings = [f"Passed over: {text}" for text in others[:3]]
    warnings += [
        f"Passed over: {d.path} has no keypoints." for d in documents if not d.has_keypoints
    ]

    lone = len(with_keypoints) == 1 and not unread
    names = {d.path: (lone_split if lone else split_name)(own_name(d.path)) for d in with_keypoints}
    known = {*names.values(), *(split_name(own_name(path)) for path in unread)}
    picked = [] if wanted else with_keypoints
    for name in wanted:
        exact = [d for d in with_keypoints if own_name(d.path) == name]
        found = exact or [d for d in with_keypoints if names[d.path] == _plain(name)]
        if not found:
            raise UsageError(f"{root} has no split {name!r}. {suggest(name, sorted(known))}")
        picked += found

    splits: dict[str, Document] = {}
    for document in picked:
        first = splits.setdefault(names[document.path], document)
        if first is not document:
            raise DataError(
                f"{first.path} and {document.path} both hold the split {names[first.path]}. "
                f"Choose one with --split {shell_word(own_name(document.path))}, or with --src."
            )
    order = sorted(splits, key=lambda name: (name != "train", name != "val", name))
    return CocoFiles(root, {name: splits[name] for name in order}, warnings)


def _plain(name: str) -> str:
    """`valid` asks for any file of `val`, but `val2014` only for its own."""
    return split_name(name) if name.isalpha() else name


def _why_none(root: Path, documents: list[Document], others: list[str]) -> DataError:
    if documents:
        return DataError(
            f"{documents[0].path} has no keypoints, and precomp renders its targets from "
            "keypoints. Export the labels as COCO keypoints, or name that file with --src."
        )
    return _NothingHere(
        others[0]
        if others
        else f"There are no COCO annotations in {root}, its annotations/ folder, or its train/, "
        "val/ and test/ folders. Name the annotation file with --src, or try `precomp demo`."
    )
