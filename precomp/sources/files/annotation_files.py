"""Find a dataset's annotation files, where each holds one split."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from precomp.errors import DataError
from precomp.sources.files.jsonfile import id_key
from precomp.sources.files.listing import (
    NoDatasetFound,
    entries,
    paths_below,
    relative_to,
    subfolders,
)
from precomp.sources.files.path_index import path_parts
from precomp.sources.files.textfile import read_text
from precomp.sources.objects.document import Document, OtherFormat
from precomp.sources.record import Request
from precomp.sources.splits.lists import find_lists, listed_splits
from precomp.sources.splits.names import (
    TRAIN,
    folder_splits,
    group_by_split,
    is_trainval,
    is_wanted,
    pick_splits,
    root_name,
    single_split,
    usual_split,
)

OFFICIAL = re.compile(r"(person_keypoints|instances|captions|stuff|panoptic|image_info)_")

_ROBOFLOW = "_annotations.coco.json"
_FOLDERS = ("annotations", "annot")
_MASKS = re.compile(r"mask|label|annot|visuali[sz]|overlay", re.IGNORECASE)
_LIKELY = re.compile(r"keypoint|instances|annotation|coco|result|label", re.IGNORECASE)


def dataset_root(src: Path) -> Path:
    folder = src if src.is_dir() else src.parent
    if folder.absolute().name.lower() not in _FOLDERS:
        return folder
    return folder.parent if folder.name else Path("..")


def own_name(path: Path, others: Collection[Path] = ()) -> str:
    """Return what the dataset calls this file's split, as in `train2017` or `valid`.

    `others` are the dataset's annotation files.
    """
    folder = dataset_root(path.absolute())
    alone = all(dataset_root(other.absolute()) == folder for other in others)
    name = root_name(folder) if alone else folder.name
    if path.name == _ROBOFLOW or (usual_split(name) and not usual_split(path.stem)):
        return name
    return OFFICIAL.sub("", path.stem, count=1)


def candidates(src: Path, *suffixes: str) -> list[Path]:
    """List the files in a folder, in its annotations/, and in those of its splits' folders."""
    if not src.is_dir():
        return [src]

    def files(folder: Path) -> list[Path]:
        places = [each for each in subfolders(folder) if each.name.lower() in _FOLDERS]
        return [path for place in (*places, folder) for path in entries(place, suffixes)]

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
    """Return the documents, the own names of splits that were left unread, and warnings.

    Other JSON may be there. An error stops the build only in a file that clearly holds labels.
    """
    documents, unread, others = [], [], []
    for path in paths:
        name = own_name(path, paths)
        if len(paths) > 1 and usual_split(name) and not is_wanted(name, wanted):
            unread.append(name)
            continue
        text = read_text(path)
        placed = path == src or path.parent.name.lower() in _FOLDERS
        named = _LIKELY.search(path.name) or usual_split(path.stem)
        expected = placed or named or re.search(rb'"images"\s*:\s*\[\s*\{', text)
        try:
            documents.append(parse(path, text))
        except OtherFormat as error:
            others += [str(error)] if expected or error.known else []
        except DataError:
            if expected:
                raise
    if not documents and not unread:
        raise NoDatasetFound(
            others[0]
            if others
            else f"There are no {what} in {src}, its annotations/ folder, or its train/, val/ and "
            "test/ folders. Name the annotation file with --src, or try `precomp demo`."
        )
    return documents, unread, [f"Passed over: {text}" for text in others[:3]]


def pick_documents(
    documents: list[Document], request: Request, unread: list[str]
) -> dict[str, tuple[str, Document]]:
    """Return each wanted split's own name and document."""
    if len(documents) == 1 and not unread and (parts := _split_document(documents[0], request)):
        return parts
    by_path = {document.path: document for document in documents}
    files = candidates(request.src, *{path.suffix.lower() for path in by_path}) if unread else []
    own = {path: own_name(path, [*by_path, *files]) for path in by_path}
    picked = pick_splits(own, request.splits, request.joined, unread)
    return {name: (own[path], by_path[path]) for name, path in picked.items()}


def _split_document(document: Document, request: Request) -> dict[str, tuple[str, Document]]:
    """Divide a dataset's only file by the lists beside it, or by its images' split folders."""
    stem, root = document.path.stem, dataset_root(document.path)
    if single_split(own_name(document.path), request.joined) != TRAIN or not document.images:
        return {}
    # A file that is named for a split may well draw on the folders of several.
    splits: dict[int, str | None] = dict.fromkeys(range(len(document.images)), TRAIN)
    stated = [usual_split(i.split) if isinstance(i.split, str) else None for i in document.images]
    if any(stated):
        splits = dict(enumerate(stated))
    elif not usual_split(stem) and not is_trainval(stem):
        if not any(_image_splits(document)):
            document = _with_full_paths(document, request.images or root)
        splits = dict(enumerate(_image_splits(document)))
    files = ((image.file_name or "", n) for n, image in enumerate(document.images))
    lists = find_lists(root, skip=[document.path])
    if listed := listed_splits(lists, files, request, [], splits):
        return {
            n: (s.own_name, _subset(document, s.members)) for n, s in listed.items() if s.members
        }
    if len({name or TRAIN for name in splits.values()}) < 2:
        return {}
    groups = group_by_split(splits, TRAIN, request.splits)
    return {name: (name, _subset(document, indices)) for name, indices in groups.items()}


def _image_splits(document: Document) -> list[str | None]:
    """Return the split that the folders in each image's name stand for."""
    folders = [(i.file_name or "").replace("\\", "/").rpartition("/")[0] for i in document.images]
    # The start of another machine's path says nothing about the dataset.
    chains = {f: path_parts(f)[-3 if f[:1] == "/" or ":" in f else 0 :] for f in set(folders)}
    splits = folder_splits(chains.values())
    return [splits[chains[folder]] for folder in folders]


def _with_full_paths(document: Document, top: Path) -> Document:
    """Name the images by their paths below `top`, if that has the folder of a split near it."""
    near = [*subfolders(top), *(f for each in subfolders(top)[:20] for f in subfolders(each))]
    if not any(usual_split(folder.name) for folder in near):
        return document
    found = defaultdict(list)
    for path in map(relative_to(top), paths_below(top)):
        parts = path_parts(path)
        if not _MASKS.search(os.path.dirname(path)):
            for n in range(len(parts)):
                found[parts[n:]].append(path)
    matches = [found.get(path_parts(image.file_name or ""), []) for image in document.images]
    if 10 * sum(len(paths) > 1 for paths in matches) > len(matches):
        return document  # Frames are numbered alike in each folder, so a name proves nothing.
    images = [
        msgspec.structs.replace(image, file_name=paths[0]) if len(paths) == 1 else image
        for image, paths in zip(document.images, matches, strict=True)
    ]
    return replace(document, images=images)


def _subset(document: Document, indices: list[int]) -> Document:
    """Keep some of a document's images. Annotations of unlisted images go with the first one."""
    indices = sorted(indices)
    ids = [None if image.id is None else id_key(image.id) for image in document.images]
    kept, known = {ids[n] for n in indices}, set(ids) - {None}
    keys = (None if a.image_id is None else id_key(a.image_id) for a in document.annotations)
    rows = [n for n, key in enumerate(keys) if (key in kept if key in known else indices[0] == 0)]
    origins = document.origins
    return replace(
        document,
        sha256=hashlib.sha256(repr((document.sha256, indices)).encode()).hexdigest(),
        images=[document.images[n] for n in indices],
        annotations=[document.annotations[n] for n in rows],
        origins=[
            origins[n] if origins else f"annotations[{n}] of {document.path.name}" for n in rows
        ],
        faults={new: document.faults[n] for new, n in enumerate(indices) if n in document.faults},
    )
