"""YOLO's text labels, as Ultralytics, Roboflow and Darknet lay them out."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from precomp.errors import DataError
from precomp.sources.class_files import read_class_table
from precomp.sources.coco_document import Annotation, CategoryEntry, Document, ImageEntry, as_raw
from precomp.sources.documents import read_source
from precomp.sources.jsonfile import number
from precomp.sources.places import (
    NothingHere,
    child,
    entries,
    files_below,
    folded,
    relative,
    rooted,
    subfolders,
)
from precomp.sources.record import Dataset, Request, Source
from precomp.sources.splits import lone_split, pick_named, split_name, usual_split
from precomp.sources.textfile import lines, read_text, read_yaml
from precomp_schemas.manifest import Problem
from precomp_schemas.recipe import Recipe

_NAME_FILES = ("obj.names", "classes.txt", "classes.names", "_darknet.labels")
_SLIGHTLY_PAST = 0.5
"""Values further than this outside 0..1 are taken to be pixels."""


@dataclass(frozen=True)
class _Config:
    path: Path
    root: Path
    places: dict[str, list[Path]]
    """Each split's folders of images, or lists of them."""
    names: dict[int, str]
    posed: bool = False
    """Whether keypoints follow each box."""


def open_dataset(request: Request) -> Dataset:
    config, warnings = _find_config(request)
    if request.classes:
        config = _Config(config.path, config.root, config.places, _names_in(Path(request.classes)))

    def read(recipe: Recipe) -> Source:
        # Without names, every split counts for the classes.
        wanted = pick_named(config.places, request.splits)
        documents = {
            name: _read_split(config, name) for name in (wanted if config.names else config.places)
        }
        used = [number(a.category_id) for d in documents.values() for a in d.annotations]
        if not used:
            raise DataError(
                f"No image of {config.path} has a label. Each is sought as STEM.txt beside its "
                "image, and in the labels/ folder that stands in place of images/."
            )
        names = config.names or {n: f"class_{n}" for n in range(min(int(max(used)) + 1, 65536))}
        for document in documents.values():
            document.categories.extend(CategoryEntry(n, name) for n, name in names.items())
        return read_source(
            config.root, {name: (name, documents[name]) for name in wanted}, recipe, warnings
        )

    return Dataset(config.path, ("boxes",), "yolov2", read)


def _find_config(request: Request) -> tuple[_Config, list[str]]:
    src = request.src
    files = [src]
    if src.is_dir():
        files = [p for p in entries(src) if p.suffix.lower() in (".yaml", ".yml", ".data")]
        files = [p for p in files if re.search(rb"(?m)^\s*[\"']?(train|val|valid)\b", read_text(p))]
    if len(files) > 1:
        raise DataError(f"{src} has both {files[0].name} and {files[1].name}. Name one with --src.")
    if not files:
        return _by_layout(request), []
    path, root = files[0], files[0].parent
    values: dict[str, Any]
    if path.suffix.lower() == ".data":
        pairs = (line.partition("=") for _, line in lines(read_text(path), path))
        values = {key.strip(): value.strip() for key, _, value in pairs}
    else:
        values = read_yaml(path)
    named = rooted(str(values.get("path") or "."), root)
    bases = [request.images] if request.images else [*([named] if named else []), root]

    places, warnings = {}, []
    for key in (
        key
        for key in ("train", "val", "valid", "test")
        if values.get(key) not in (None, "", "null", "~")
    ):
        given = [
            str(name) for name in (values[key] if isinstance(values[key], list) else [values[key]])
        ]
        found = [_place(name, bases) for name in given]
        if None not in found:
            places[split_name(key)] = list(filter(None, found))
        elif key == "test":
            warnings.append(f"Passed over: {path} gives {given[0]} as test, which is not there.")
        else:
            raise DataError(
                f"{path} gives {given[found.index(None)]} as {key}, which is not there. Mend the "
                "path, or name the folder that it starts from with --images."
            )
    if not places:
        raise DataError(f"{path} names no train or val images. Add those keys.")
    if "train" in places and places["train"] == places.get("val"):
        warnings.append(f"{path.name} gives the same images as train and as val.")
    top = Path(os.path.commonpath([os.path.abspath(p) for p in (root, *bases)]))
    names = _names(values.get("names"), path)
    return _Config(
        path, bases[0] if top != root.absolute() else root, places, names, "kpt_shape" in values
    ), warnings


def _place(name: str, bases: list[Path]) -> Path | None:
    """Never a folder that has lost the part of its path that names the split."""
    place = rooted(name, *bases)
    parts = [part for part in name.replace("\\", "/").split("/") if usual_split(part)][-1:]
    return place if place and set(parts) <= set(place.absolute().parts) else None


def _by_layout(request: Request) -> _Config:
    root = request.src
    top = request.images or child(root, "images") or root
    folders = [folder for folder in subfolders(top) if usual_split(folder.name)]
    places: dict[str, list[Path]] = {}
    for folder in folders:
        places.setdefault(split_name(folder.name), []).append(folder)
    places = places or {lone_split(root.absolute().name): [top]}
    if (
        not folders
        and top == root
        and not any(p.with_suffix(".txt").exists() for p in entries(root) if p.suffix != ".txt")
    ):
        raise NothingHere(
            f"{root} has no data.yaml, obj.data, images/ folder or images with labels beside them. "
            "Name the dataset's folder or its config with --src."
        )
    found = (child(place, *_NAME_FILES) for place in (root, root / "labels", *folders))
    file = next(filter(None, found), None)
    return _Config(root, root, places, _names_in(file) if file else {})


def _names(given: Any, config: Path) -> dict[int, str]:
    if isinstance(given, str) and given:
        return _names_in(rooted(given, config.parent) or config.parent / given)
    pairs = given.items() if isinstance(given, dict) else enumerate(given or ())
    names = {number(key): name for key, name in pairs}
    if not all(key.is_integer() and isinstance(name, str) for key, name in names.items()):
        raise DataError(
            f"{config} has names that are neither a list nor `number: name` lines. Mend them."
        )
    return {int(key): name for key, name in names.items()}


def _names_in(file: Path) -> dict[int, str]:
    if file.suffix.lower() in (".yaml", ".yml"):
        return _names(read_yaml(file).get("names"), file)
    if file.suffix.lower() in (".csv", ".json"):
        return {int(c.source_id): c.name for c in read_class_table(file)[0].classes}
    return dict(enumerate(line for _, line in lines(read_text(file), file)))


def _images(place: Path, root: Path) -> list[Path]:
    if place.is_dir():
        return files_below(place)
    names = (line for _, line in lines(read_text(place), place))
    return [_place(name, [place.parent, root]) or root / name for name in names]


def _label_folders(folder: Path) -> list[Path]:
    """In place of the last images/ of its path, and then the image's own folder."""
    parts = folder.absolute().parts
    swaps = [n for n, part in enumerate(parts) if part.lower() in ("images", "jpegimages")][-1:]
    return [
        *(Path(*parts[:n], "labels", *parts[n + 1 :]) for n in swaps),
        folder / "labels",
        folder,
    ]


def _read_split(config: _Config, split: str) -> Document:
    root, places = config.root, config.places[split]
    files = list(dict.fromkeys(file for place in places for file in _images(place, root)))
    labels: dict[Path, dict[str, Path]] = {}
    for folder in dict.fromkeys(file.parent for file in files):
        texts = (p for place in reversed(_label_folders(folder)) for p in entries(place))
        labels[folder] = {folded(p.stem): p for p in texts if p.suffix.lower() == ".txt"}
    unique = len({file.stem for file in files}) == len(files)

    annotations: list[Annotation] = []
    images, origins, read = [], [], set()
    digest = hashlib.sha256(repr(config.names).encode())
    for file in files:
        image_id = file.stem if unique else relative(file, root)
        images.append(ImageEntry(image_id, os.path.relpath(file, root)))
        if label := labels[file.parent].get(folded(file.stem)):
            read.add(label)
            text = read_text(label)
            digest.update(repr((image_id, text)).encode())
            for n, line in lines(text, label):
                category, box = _row(line, f"{label}, line {n}", config.posed)
                annotations.append(
                    Annotation(len(annotations) + 1, image_id, category, bbox=as_raw(box))
                )
                origins.append(f"line {n} of {relative(label, root)}")
    # A list may name only some of a folder's images.
    spare = (
        {p for found in labels.values() for p in found.values()} - read
        if places[0].is_dir()
        else set()
    )
    strays = [
        relative(p, root)
        for p in sorted(spare)
        if p.name.lower() not in _NAME_FILES and not usual_split(p.stem)
    ]
    unknown = [
        Problem(name, "unknown image", f"{name} has no image.")
        for name in strays
        if "readme" not in name.lower()
    ]
    return Document(
        places[0],
        digest.hexdigest(),
        images,
        annotations,
        [],
        origins,
        folder=root,
        in_shares=True,
        unknown_images=unknown,
    )


def _row(line: str, where: str, posed: bool) -> tuple[int, list[float]]:
    """The class, and the box as x, y, width, height in shares of the image."""
    words = line.partition("#")[0].split()
    try:
        category, *values = (float(word) for word in words)
    except ValueError:
        cause = "has commas" if "," in line else "has words"
        raise DataError(
            f"{where} {cause}: {line[:60]!r}. Give numbers with decimal points, between spaces."
        ) from None
    values = values[:4] if posed else values
    if not (category.is_integer() and category >= 0) or len(values) < 4 or len(values) % 2:
        raise DataError(
            f"{where} is neither `class x y width height` nor a class and a polygon's points: "
            f"{line[:60]!r}. Mend it."
        )
    if any(abs(value - 0.5) > 0.5 + _SLIGHTLY_PAST for value in values):
        raise DataError(
            f"{where} has values in pixels: {line[:60]!r}. Divide them by the image's width and "
            "height."
        )
    if len(values) == 4:
        x, y, width, height = values
        return int(category), [x - width / 2, y - height / 2, width, height]
    xs, ys = values[0::2], values[1::2]
    return int(category), [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)]
