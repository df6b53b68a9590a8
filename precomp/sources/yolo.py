"""YOLO's text labels, as Ultralytics, Roboflow and Darknet lay them out."""

import hashlib
import os
from pathlib import Path

from precomp.errors import DataError
from precomp.sources.coco_document import Annotation, CategoryEntry, Document, ImageEntry, as_raw
from precomp.sources.documents import read_source
from precomp.sources.jsonfile import number
from precomp.sources.places import entries, files_below, folded, relative
from precomp.sources.record import Dataset, Request, Source
from precomp.sources.splits import TRAIN, pick_named
from precomp.sources.terms import Terms
from precomp.sources.textfile import lines, read_text
from precomp.sources.yolo_config import (
    MOST_CLASSES,
    Config,
    find_config,
    find_place,
    is_label,
    unnamed,
)
from precomp.sources.yolo_rows import POSED, has_flags, parse_row
from precomp_schemas.manifest import Problem

_SOUGHT = (
    "Each is sought as STEM.txt beside its image, and in the labels/ folder that stands in place "
    "of images/."
)


def open_dataset(request: Request) -> Dataset:
    config = find_config(request)

    def read(terms: Terms) -> Source:
        wanted = pick_named(config.places, request.splits)
        # Without names, every split counts for the classes.
        documents = {n: _read_split(config, n) for n in (wanted if config.names else config.places)}
        warnings = list(config.warnings)
        for name in wanted:
            images = len(documents[name].images)
            empty = images - len({a.image_id for a in documents[name].annotations})
            if empty == images > 0 and name == TRAIN:
                raise DataError(f"No image of {documents[name].path} has a label. {_SOUGHT}")
            if 2 * empty > images:
                warnings.append(
                    f"{empty:,} of the {images:,} images of {name} have no label. {_SOUGHT}"
                )
        used = (number(a.category_id) for d in documents.values() for a in d.annotations)
        names = config.names or unnamed(min(int(max(used, default=0)) + 1, MOST_CLASSES))
        if not config.names:
            warnings.append(
                f"{config.path} gives no class names, so the {len(names):,} classes are named by "
                "their numbers. To name them, add --classes FILE."
            )
        for document in documents.values():
            document.categories.extend(CategoryEntry(n, name) for n, name in names.items())
        return read_source(config.root, {n: (n, documents[n]) for n in wanted}, terms, warnings)

    return Dataset(config.path, ("boxes",), "yolov2", read)


def _images(place: Path, root: Path) -> list[Path]:
    if place.is_dir():
        return files_below(place)
    names = (line for _, line in lines(read_text(place), place))
    return [find_place(name, [place.parent, root]) or root / name for name in names]


def _label_folders(folder: Path) -> list[Path]:
    """In place of the last images/ of its path, and then the image's own folder."""
    parts = folder.absolute().parts
    swaps = [n for n, part in enumerate(parts) if part.lower() in ("images", "jpegimages")][-1:]
    return [
        *(Path(*parts[:n], "labels", *parts[n + 1 :]) for n in swaps),
        folder / "labels",
        folder,
    ]


def _read_split(config: Config, split: str) -> Document:
    root, places = config.root, config.places[split]
    files = list(dict.fromkeys(file for place in places for file in _images(place, root)))
    labels: dict[Path, dict[str, Path]] = {}
    for folder in dict.fromkeys(file.parent for file in files):
        texts = (p for place in reversed(_label_folders(folder)) for p in entries(place))
        labels[folder] = {folded(p.stem): p for p in texts if p.suffix.lower() == ".txt"}
    unique = len({file.stem for file in files}) == len(files)

    annotations: list[Annotation] = []
    images, origins, read, flagged = [], [], set(), 0
    digest = hashlib.sha256(repr(config.names).encode())
    for file in files:
        image_id = file.stem if unique else relative(file, root)
        images.append(ImageEntry(image_id, os.path.relpath(file, root)))
        if label := labels[file.parent].get(folded(file.stem)):
            read.add(label)
            text, name = read_text(label, small=True), relative(label, root)
            digest.update(repr((image_id, text)).encode())
            for n, line in lines(text, label):
                category, box = parse_row(line, f"{label}, line {n}", config.posed)
                annotations.append(
                    Annotation(len(annotations) + 1, image_id, category, bbox=as_raw(box))
                )
                flagged += has_flags(line)
                origins.append(f"line {n} of {name}")
    if annotations and flagged == len(annotations) and not config.posed:
        raise DataError(f"Every row, from {origins[0]} on, could be a polygon or a box. {POSED}")
    spare = {path for found in labels.values() for path in found.values()} - read
    # A list may name only some of a folder's images.
    strays = [relative(p, root) for p in sorted(spare) if is_label(p) and places[0].is_dir()]
    return Document(
        places[0],
        digest.hexdigest(),
        images,
        annotations,
        [],
        origins,
        folder=root,
        in_shares=True,
        unknown_images=[Problem(name, "unknown image", f"{name} has no image.") for name in strays],
    )
