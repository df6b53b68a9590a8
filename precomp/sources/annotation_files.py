"""Find a dataset's annotation files, where each holds one split."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from precomp.errors import DataError
from precomp.sources.coco_document import Document, OtherFormat
from precomp.sources.places import NothingHere, entries, subfolders
from precomp.sources.record import Request
from precomp.sources.splits import is_wanted, pick_splits, usual_split
from precomp.sources.textfile import read_text

OFFICIAL = re.compile(r"(person_keypoints|instances|captions|stuff|panoptic|image_info)_")

_ROBOFLOW = "_annotations.coco.json"
_FOLDERS = ("annotations", "annot")
_LIKELY = re.compile(r"keypoint|instances|annotation|coco|result|label", re.IGNORECASE)


def dataset_root(src: Path) -> Path:
    folder = src if src.is_dir() else src.parent
    if folder.absolute().name.lower() not in _FOLDERS:
        return folder
    return folder.parent if folder.name else Path("..")


def own_name(path: Path) -> str:
    """What the dataset calls this file's split, as in `train2017` or `valid`."""
    folder = dataset_root(path.absolute())
    if path.name == _ROBOFLOW or (usual_split(folder.name) and not usual_split(path.stem)):
        return folder.name
    return OFFICIAL.sub("", path.stem, count=1)


def candidates(src: Path, *suffixes: str) -> list[Path]:
    """In the folder, in its annotations/, and in the same places of its splits' folders."""
    if not src.is_dir():
        return [src]

    def files(folder: Path) -> list[Path]:
        places = [each for each in subfolders(folder) if each.name.lower() in _FOLDERS]
        return [
            p for place in (*places, folder) for p in entries(place) if p.suffix.lower() in suffixes
        ]

    found = files(src)
    for folder in subfolders(src):
        if usual_split(folder.name):
            found += files(folder)
        elif ".json" in suffixes and folder.name.lower() not in _FOLDERS:
            found += folder.glob(_ROBOFLOW)
    return found


def read_files(
    src: Path,
    paths: list[Path],
    wanted: Sequence[str],
    parse: Callable[[Path, bytes], Document],
    what: str,
) -> tuple[list[Document], list[str], list[str]]:
    """The documents, the own names of splits that were left unread, and warnings.

    Any folder may hold other JSON. A fault stops the build only in a file that is plainly ours.
    """
    documents, unread, others = [], [], []
    for path in paths:
        name = own_name(path)
        if len(paths) > 1 and usual_split(name) and not is_wanted(name, wanted):
            unread.append(name)
            continue
        text = read_text(path)
        placed = path == src or path.parent.name.lower() in _FOLDERS
        named = _LIKELY.search(path.name) or usual_split(path.stem)
        ours = placed or named or re.search(rb'"images"\s*:\s*\[\s*\{', text)
        try:
            documents.append(parse(path, text))
        except OtherFormat as error:
            others += [str(error)] if ours or error.known else []
        except DataError:
            if ours:
                raise
    if not documents and not unread:
        raise NothingHere(
            others[0]
            if others
            else f"There are no {what} in {src}, its annotations/ folder, or its train/, val/ and "
            "test/ folders. Name the annotation file with --src, or try `precomp demo`."
        )
    return documents, unread, [f"Passed over: {text}" for text in others[:3]]


def pick_documents(
    documents: list[Document], request: Request, unread: list[str]
) -> dict[str, tuple[str, Document]]:
    """Each wanted split's own name and document."""
    by_path = {document.path: document for document in documents}
    own = {path: own_name(path) for path in by_path}
    picked = pick_splits(own, request.splits, request.joined, unread)
    return {name: (own[path], by_path[path]) for name, path in picked.items()}
