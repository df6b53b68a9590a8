"""Find where a YOLO dataset's images are, and what its classes are called."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from precomp.errors import DataError
from precomp.sources.classes.files import read_names
from precomp.sources.classes.table import VOC_OBJECTS
from precomp.sources.files.jsonfile import number
from precomp.sources.files.listing import (
    IMAGE_SUFFIXES,
    NoDatasetFound,
    as_written,
    child,
    entries,
    entry_names,
    rooted,
    subfolders,
)
from precomp.sources.files.path_index import path_parts, stem_key, without_suffix
from precomp.sources.files.textfile import lines, read_text, read_yaml
from precomp.sources.formats.yolo.pose import PoseConfig, read_pose_config
from precomp.sources.record import Request
from precomp.sources.splits.lists import find_lists, read_lists
from precomp.sources.splits.names import (
    TRAIN,
    VAL,
    is_split_folder,
    is_split_word,
    sibling_splits,
    usual_split,
)
from precomp.text.formatting import counted

MAX_CLASSES = 65536

_NAME_FILES = ("obj.names", "classes.txt", "classes.names", "_darknet.labels", "data.yaml")
_NAMES_A_SPLIT = re.compile(rb"(?mi)(?:^|\r)[ \t]*[\"']?(train|val|valid|validation|test)\b")


@dataclass(frozen=True)
class Config:
    """A config comes from the dataset's own file, or else from its folders."""

    path: Path
    root: Path
    places: dict[str, list[Path]]
    """The config names these folders of images, or lists of them, for each split."""
    names: dict[int, str] = field(default_factory=dict)
    pose: PoseConfig | None = None
    """If this is given, keypoints follow each box."""
    warnings: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    """The config names these files of class names and lists of images."""
    top: Path = Path()
    folders: list[Path] = field(default_factory=list)
    """Without `places`, these folders at or below `top` hold the images."""


def find_config(request: Request) -> Config:
    src = request.src
    files = [src]
    if src.is_dir():
        files = entries(src, (".yaml", ".yml", ".data"))
        files = [p for p in files if _NAMES_A_SPLIT.search(read_text(p, small=True))]
        files = [p for p in files if not read_lists(p)]
    if len(files) > 1:
        raise DataError(f"{src} has both {files[0].name} and {files[1].name}. Name one with --src.")
    values = _values(files[0]) if files else {}
    config = _from_values(values, files[0], request.images) if files else _by_layout(request)
    config = replace(config, pose=read_pose_config(values, files[0]) if files else None)
    if request.classes == "voc":
        return replace(config, names=dict(enumerate(VOC_OBJECTS)))
    if request.classes:
        return _with_names_in(config, Path(request.classes).expanduser())
    if files:
        return _with_names(config, values, files[0])
    places = (src, src / "labels", *(f for f in subfolders(config.top) if usual_split(f.name)))
    file = next(filter(None, (child(place, *_NAME_FILES) for place in places)), None)
    return _with_names_in(config, file) if file else config


def is_label(text_file: Path) -> bool:
    name = text_file.name.lower()
    return name not in _NAME_FILES and "readme" not in name and not usual_split(text_file.stem)


def keeps_split(name: str, place: Path) -> bool:
    """Check that `place`, found by the end of `name`, has not lost the folder of its split."""
    last = map(without_suffix, path_parts(as_written(name))[-3:])
    parts = list(filter(is_split_folder, last))[-1:]
    return not parts or stem_key(parts[0]) in map(stem_key, place.absolute().parts)


def _values(path: Path) -> dict[str, Any]:
    if path.suffix.lower() != ".data":
        return read_yaml(path)
    pairs = (line.partition("=") for _, line in lines(read_text(path, small=True), path))
    return {key.strip(): value.strip() for key, _, value in pairs}


def _from_values(values: dict[str, Any], path: Path, images: Path | None) -> Config:
    root = images or rooted(str(values.get("path") or "."), path.parent) or path.parent
    places: dict[str, list[Path]] = {}
    warnings = []
    for key, value in values.items():
        split = usual_split(key) if is_split_word(key) else None
        if not split or value in ("", "null", "~", []):
            continue
        given = [as_written(str(n)) for n in (value if isinstance(value, list) else [value])]
        found = [rooted(name, *([root] if images else [root, path.parent])) for name in given]
        found = [p if p and keeps_split(n, p) else None for n, p in zip(given, found, strict=True)]
        if None not in found:
            places.setdefault(split, []).extend(filter(None, found))
        elif split in (TRAIN, VAL):
            raise DataError(
                f"{path} gives {given[found.index(None)]} as {key}, which is not there. Fix the "
                "path, or name the folder that it starts from with --images."
            )
        elif split == "test":
            warnings.append(f"Passed over: {path} gives {given[0]} as test, which is not there.")
    if not places:
        raise DataError(f"{path} names no train or val images. Add those keys.")
    if TRAIN in places and places[TRAIN] == places.get(VAL):
        warnings.append(f"{path.name} gives the same images as train and as val.")
    lists = [p for each in places.values() for p in each if p.is_file() and p.stat().st_size]
    return Config(path, root, places, warnings=warnings, files=lists)


def numbered_classes(count: int) -> dict[int, str]:
    return {n: f"class_{n}" for n in range(count)}


def _by_layout(request: Request) -> Config:
    root = request.src
    top = request.images or child(root, "images", "JPEGImages", "imgs", "img") or root
    if top != root:
        return Config(root, root, {}, top=top, folders=[top])
    folders = [f for f in subfolders(root) if usual_split(f.name) or _has_labels(f)]
    if splits := sibling_splits([folder.name for folder in folders]):
        folders = [folder for folder in folders if folder.name in splits or _has_labels(folder)]
    if _has_labels(root) or (not splits and find_lists(root)):
        folders = [root]
    if not folders:
        raise NoDatasetFound(
            f"{root} has no data.yaml, obj.data, images/ folder or images with labels beside "
            "them. Name the dataset's folder or its config with --src."
        )
    return Config(root, root, {}, top=root, folders=folders)


def _has_labels(folder: Path) -> bool:
    """Check whether a folder holds an image with a label file beside it."""
    names = set(entry_names(folder))
    images = (name for name in names if name.lower().endswith(IMAGE_SUFFIXES))
    return any(f"{without_suffix(name)}.txt" in names for name in images)


def _with_names(config: Config, values: dict[str, Any], path: Path) -> Config:
    """Add the classes that a config gives, and check them against its count."""
    given, key = values.get("names"), "nc" if "nc" in values else "classes"
    if isinstance(given, str) and re.match(r"\d+:", given):  # `0:cat` is one word to YAML.
        words = re.split(r"(?:^|,?\s)(\d+):", given)
        given = dict(zip(words[1::2], map(str.strip, words[2::2]), strict=True))
    if isinstance(given, str) and given:
        file = rooted(given, path.parent)
        if not file or not file.is_file() or file.suffix.lower() in (".yaml", ".yml"):
            raise DataError(
                f"{path} gives names as {given[:60]!r}, which is neither a list nor a file of "
                "names. Write `names: [cat, dog]`, or fix the path."
            )
        config = _with_names_in(config, file)
    else:
        pairs = given.items() if isinstance(given, dict) else enumerate(given or ())
        names = {number(n): name for n, name in pairs}
        if not all(n.is_integer() and isinstance(name, str) for n, name in names.items()):
            raise DataError(f"{path} must give names as a list, or as `number: name` lines.")
        config = replace(config, names={int(n): name for n, name in names.items()})

    config = replace(config, pose=config.pose or read_pose_config(values, path))
    count = number(values.get(key))
    if not count.is_integer():
        return config
    if not config.names:
        return replace(config, names=numbered_classes(int(count)) if count <= MAX_CLASSES else {})
    if count not in (len(config.names), max(config.names) + 1):
        shown = ", ".join(map(repr, list(config.names.values())[:8]))
        raise DataError(
            f"{path} gives {key} as {count:g} and has {counted(len(config.names), 'class name')} "
            f"({shown}{', ...' * (len(config.names) > 8)}). A lost comma or line would shift every "
            f"later class. Fix the names or {key}."
        )
    return config


def _with_names_in(config: Config, file: Path) -> Config:
    if file.suffix.lower() in (".yaml", ".yml"):
        return _with_names(config, read_yaml(file), file)
    names, warnings = read_names(file)
    return replace(
        config, names=names, warnings=config.warnings + warnings, files=[*config.files, file]
    )
