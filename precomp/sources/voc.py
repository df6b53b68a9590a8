"""PASCAL VOC: one XML file of boxes an image, and palette masks."""

import re
from collections.abc import Container
from pathlib import Path

from precomp.errors import DataError
from precomp.sources.classes import voc_table
from precomp.sources.documents import read_source
from precomp.sources.label_pairs import paired_split
from precomp.sources.label_tables import find_table
from precomp.sources.places import (
    IMAGE_SUFFIXES,
    NothingHere,
    by_stem,
    child,
    entries,
    files_below,
    folded,
    subfolders,
)
from precomp.sources.record import Dataset, Request, Source
from precomp.sources.splits import pick_splits, usual_split
from precomp.sources.terms import Terms
from precomp.sources.textfile import lines, read_text
from precomp.sources.voc_boxes import read_documents
from precomp_schemas.recipe import Reads

_LIST = re.compile(r"train(ing|val)?|val(id|idation)?|test(ing)?|default", re.IGNORECASE)
_MASKS = ("SegmentationClassPNG", "SegmentationClass")
"""Older labelme keeps arrays in the second."""


def open_dataset(request: Request) -> Dataset:
    root = _find_root(request.src)
    masks = child(root, *_MASKS)
    boxed = _xml_folders(root)
    present: dict[Reads, object] = {"boxes": boxed, "label maps": masks}
    offers = tuple(kind for kind, found in present.items() if found)
    if request.src.parent.name == "Segmentation":
        offers = offers[::-1]

    def read(terms: Terms) -> Source:
        if terms.recipe.labels and masks:
            return _read_masks(root, masks, request, terms)
        lists, warnings = _lists(root, "Main", request.src)
        own = {path: path.stem for path in lists} or {f: _own_name(f, root) for f in boxed}
        picked = pick_splits(own, request.splits, request.joined)
        # Every file counts for the classes, so that no choice of splits changes their numbers.
        files = {folder: by_stem(_xml_files(folder)) for folder in boxed}
        everything = {stem: path for found in files.values() for stem, path in found.items()}
        splits = {}
        for name, place in picked.items():
            stems = (
                _stems(place, everything)
                if lists
                else [path.stem for path in files[place].values()]
            )
            xmls = everything if lists else files[place]
            images = _image_folder(boxed[0] if lists else place, root, request)
            splits[name] = (place, {stem: xmls.get(folded(stem)) for stem in stems}, images)
        every_file = [path for found in files.values() for path in found.values()]
        documents = read_documents(splits, every_file, root, request)
        named = {name: (own[picked[name]], document) for name, document in documents.items()}
        return read_source(root, named, terms, warnings)

    return Dataset(root, offers, "yolov2" if offers[0] == "boxes" else "segmentation", read)


def _find_root(src: Path) -> Path:
    if not src.is_dir():
        sets = [folder for folder in src.absolute().parents if folder.name.lower() == "imagesets"]
        if not sets:
            raise DataError(
                f"{src} is no list in ImageSets/. Name the dataset's folder with --src."
            )
        return sets[0].parent
    if src.absolute().name.lower() == "annotations":
        return src.absolute().parent
    kit = child(src, "VOCdevkit")
    years = [f for f in subfolders(kit or src) if kit or f.name.upper().startswith("VOC")]
    for places in ([src], years):
        roots = [place for place in places if _xml_folders(place) or child(place, *_MASKS)]
        if len(roots) > 1:
            raise DataError(
                f"{src} holds both {roots[0]} and {roots[1]}. Name one or each with --src."
            )
        if roots:
            return roots[0]
    raise NothingHere(
        f"There is no Annotations/ or SegmentationClass/ in {src}, nor any XML file in it or in "
        "its train/, val/ and test/ folders. Name the dataset's folder with --src."
    )


def _xml_files(folder: Path) -> list[Path]:
    if folder.name.lower() == "annotations":  # CVAT keeps the images' subfolders.
        return files_below(folder, (".xml",))
    return [path for path in entries(folder) if path.suffix.lower() == ".xml"]


def _xml_folders(root: Path) -> list[Path]:
    """The dataset's one folder of XML files, or one for each split."""

    def within(folder: Path) -> list[Path]:
        places = [
            f
            for f in subfolders(folder)
            if f.name.lower() in ("annotations", "labels", "xml", "xmls")
        ]
        inner = [f for place in places for f in subfolders(place) if usual_split(f.name)]
        return [f for f in inner if _xml_files(f)] or [
            f for f in (*places, folder) if _xml_files(f)
        ][:1]

    parts = [f for folder in subfolders(root) if usual_split(folder.name) for f in within(folder)]
    return parts or within(root)


def _own_name(folder: Path, root: Path) -> str:
    parts = (root.absolute().name, *folder.relative_to(root).parts)
    return next((part for part in reversed(parts) if usual_split(part)), "default")


def _image_folder(xmls: Path, root: Path, request: Request) -> Path:
    own = _own_name(xmls, root)
    if request.images:
        places = [request.images / own, request.images]
    else:
        found = filter(None, (child(top, "JPEGImages", "images") for top in (xmls.parent, root)))
        places = [xmls, *(place for folder in found for place in (folder / own, folder))]
    filled = (f for f in places if files_below(f))
    return next(filled, request.images or root)


def _lists(root: Path, task: str, src: Path) -> tuple[list[Path], list[str]]:
    """And warnings. `trainval` is the two others together, and is read only where they are not."""
    if not src.is_dir():
        return [src], []
    sets = child(root, "ImageSets")
    folder = (child(sets, task) or sets) if sets else None
    files = [p for p in entries(folder) if p.suffix.lower() == ".txt"] if folder else []
    found = {path.stem.lower(): path for path in files if _LIST.fullmatch(path.stem)}
    if "train" in found:
        found.pop("trainval", None)
    empty = [path for path in found.values() if not _stems(path)]
    warnings = [f"Passed over: {path} lists no images." for path in empty]
    return [path for path in found.values() if path not in empty], warnings


def _stems(file: Path, known: Container[str] = ()) -> list[str]:
    """A class's list has a flag after each name."""

    def stem(line: str) -> str:
        path = Path(line.replace("\\", "/"))
        name = path.stem if path.suffix.lower() in IMAGE_SUFFIXES else path.name
        flagged = re.fullmatch(r"(.*?)\s+-?[01]", name)
        return flagged[1] if flagged and folded(name) not in known else name

    return list(dict.fromkeys(stem(line) for _, line in lines(read_text(file), file)))


def _read_masks(root: Path, folder: Path, request: Request, terms: Terms) -> Source:
    masks = by_stem(files_below(folder))
    if not masks:
        raise DataError(f"{folder} holds no masks. Choose a recipe of boxes, such as yolov2.")
    place = request.images or child(root, "JPEGImages", "images") or root / "JPEGImages"
    images = by_stem(files_below(place))
    lists, warnings = _lists(root, "Segmentation", request.src)
    own = {path: path.stem for path in lists} or {folder: root.absolute().name}
    picked = pick_splits(own, request.splits, request.joined)
    table, notes = find_table(request.classes, [root], list(masks.values()), voc_table())
    table = terms.labelled(table, root)
    splits = []
    for name, file in picked.items():
        stems = [folded(stem) for stem in _stems(file, masks)] if lists else sorted(masks)
        if lists and name != "train" and not masks.keys() & stems:
            warnings.append(f"Passed over: none of the images in {file} has a mask.")
            continue
        labels = {stem: masks.get(stem, folder / f"{stem}.png") for stem in stems}
        pairs = [(images[stem], label) for stem, label in labels.items() if stem in images]
        lone = [label for stem, label in labels.items() if stem not in images]
        splits.append(paired_split(name, own[file], file, pairs, (root, place), lone, 0, table))
    return Source(root, splits, warnings, notes)
