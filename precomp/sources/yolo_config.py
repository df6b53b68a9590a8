"""Where a YOLO dataset's images are, and what its classes are called."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from precomp.errors import DataError
from precomp.sources.class_files import read_class_table
from precomp.sources.classes import VOC_OBJECTS
from precomp.sources.jsonfile import number
from precomp.sources.places import NothingHere, child, entries, rooted, subfolders
from precomp.sources.record import Request
from precomp.sources.splits import lone_split, split_name, usual_split
from precomp.sources.textfile import lines, read_text, read_yaml

MOST_CLASSES = 65536

_NAME_FILES = ("obj.names", "classes.txt", "classes.names", "_darknet.labels", "data.yaml")
_SPLIT_KEY = r"train|val|valid|validation|test"


@dataclass(frozen=True)
class Config:
    path: Path
    root: Path
    places: dict[str, list[Path]]
    """Each split's folders of images, or lists of them."""
    names: dict[int, str]
    posed: bool = False
    """Whether keypoints follow each box."""
    warnings: list[str] = field(default_factory=list)


def find_config(request: Request) -> Config:
    src = request.src
    files = [src]
    if src.is_dir():
        files = [p for p in entries(src) if p.suffix.lower() in (".yaml", ".yml", ".data")]
        names_a_split = re.compile(rf"(?mi)(?:^|\r)[ \t]*[\"']?({_SPLIT_KEY})\b".encode())
        files = [path for path in files if names_a_split.search(read_text(path, small=True))]
    if len(files) > 1:
        raise DataError(f"{src} has both {files[0].name} and {files[1].name}. Name one with --src.")
    config = _from_file(files[0], request.images) if files else _by_layout(request)
    if request.classes == "voc":
        return replace(config, names=dict(enumerate(VOC_OBJECTS)))
    if request.classes:
        return replace(config, names=_names_in(Path(request.classes).expanduser()))
    return config


def is_label(text_file: Path) -> bool:
    name = text_file.name.lower()
    return name not in _NAME_FILES and "readme" not in name and not usual_split(text_file.stem)


def find_place(name: str, bases: list[Path]) -> Path | None:
    """Never a folder that has lost the part of its path that names the split."""
    place = rooted(name, *bases)
    parts = [part for part in name.replace("\\", "/").split("/") if usual_split(part)][-1:]
    return place if place and set(parts) <= set(place.absolute().parts) else None


def _from_file(path: Path, images: Path | None) -> Config:
    values: dict[str, Any]
    if path.suffix.lower() == ".data":
        pairs = (line.partition("=") for _, line in lines(read_text(path, small=True), path))
        values = {key.strip(): value.strip() for key, _, value in pairs}
    else:
        values = read_yaml(path)
    root = images or rooted(str(values.get("path") or "."), path.parent) or path.parent

    places, warnings = {}, []
    for key, value in values.items():
        if not re.fullmatch(_SPLIT_KEY, key.lower()) or value in ("", "null", "~", []):
            continue
        given = [str(name) for name in (value if isinstance(value, list) else [value])]
        found = [find_place(name, [root] if images else [root, path.parent]) for name in given]
        if None not in found:
            places[split_name(key)] = list(filter(None, found))
        elif split_name(key) == "test":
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
    names = _names(values.get("names"), path)
    count = number(values.get("nc", values.get("classes")))
    if not names and count.is_integer() and count <= MOST_CLASSES:
        names = unnamed(int(count))
    return Config(path, root, places, names, "kpt_shape" in values, warnings)


def unnamed(count: int) -> dict[int, str]:
    return {n: f"class_{n}" for n in range(count)}


def _by_layout(request: Request) -> Config:
    root = request.src
    top = request.images or child(root, "images") or root
    folders = [folder for folder in subfolders(top) if usual_split(folder.name)]
    places: dict[str, list[Path]] = {}
    for folder in folders:
        places.setdefault(split_name(folder.name), []).append(folder)
    beside = (p.with_suffix(".txt").exists() for p in entries(root) if p.suffix != ".txt")
    if not folders and top == root and not any(beside):
        raise NothingHere(
            f"{root} has no data.yaml, obj.data, images/ folder or images with labels beside them. "
            "Name the dataset's folder or its config with --src."
        )
    found = (child(place, *_NAME_FILES) for place in (root, root / "labels", *folders))
    file = next(filter(None, found), None)
    places = places or {lone_split(root.absolute().name, request.joined): [top]}
    return Config(root, root, places, _names_in(file) if file else {})


def _names(given: Any, config: Path) -> dict[int, str]:
    if isinstance(given, str) and given:
        return _names_in(rooted(given, config.parent) or config.parent / given)
    pairs = given.items() if isinstance(given, dict) else enumerate(given or ())
    names = {number(key): name for key, name in pairs}
    if not all(key.is_integer() and isinstance(name, str) for key, name in names.items()):
        raise DataError(f"{config} has names that are no list or `number: name` lines. Mend them.")
    return {int(key): name for key, name in names.items()}


def _names_in(file: Path) -> dict[int, str]:
    if file.suffix.lower() in (".yaml", ".yml"):
        names = read_yaml(file).get("names")
        return _names(None if isinstance(names, str) else names, file)
    if file.suffix.lower() in (".csv", ".json"):
        return {int(c.source_id): c.name for c in read_class_table(file)[0].classes}
    return dict(enumerate(line for _, line in lines(read_text(file, small=True), file)))
