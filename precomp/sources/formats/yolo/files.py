"""Find a YOLO dataset's images, their splits, and the label file of each."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from precomp.sources.files.listing import (
    entry_names,
    loose,
    paths_below,
    possible_paths,
    relative_to,
    subfolders,
)
from precomp.sources.files.path_index import StemIndex
from precomp.sources.files.textfile import lines, read_text
from precomp.sources.formats.yolo.config import Config, is_label, keeps_split
from precomp.sources.record import Request
from precomp.sources.splits.lists import find_lists, listed_splits
from precomp.sources.splits.names import (
    TRAIN,
    folder_splits,
    group_by_split,
    pick_named,
    root_name,
    single_split,
)

_IMAGES = re.compile(r"(?i)(?<![a-z])(jpeg)?(images?|imgs?)")
_LABELS = re.compile(r"(?i)(?<![a-z])(yolo[_-]?)?(labels?|annotations?|anns?|txts?)([_-]yolo)?")


@dataclass(frozen=True)
class SplitImages:
    """A split's images come from the folder or list at `place`."""

    place: Path
    images: list[str]
    """These are absolute paths."""


@dataclass(frozen=True)
class LabelFiles:
    """This holds each image's label file, and what could not be paired."""

    by_image: dict[str, str] = field(default_factory=dict)
    shared: dict[str, str] = field(default_factory=dict)
    """This maps an image to another one that has the same label file."""
    strays: list[str] = field(default_factory=list)
    """These label files have no image."""


def find_splits(config: Config, request: Request, warnings: list[str]) -> dict[str, SplitImages]:
    """Find the images of the wanted splits."""
    if config.places:
        return {
            name: _configured(config, name) for name in pick_named(config.places, request.splits)
        }
    top = os.path.abspath(config.top)
    images = [image for folder in config.folders for image in paths_below(os.path.abspath(folder))]
    chains = {image: tuple(image[len(top) :].split(os.sep)[1:-1]) for image in images}
    named = folder_splits(chains.values())
    by_folder = {image: named[chain] for image, chain in chains.items()}
    files = zip(map(relative_to(config.root, top), by_folder), by_folder, strict=True)
    if listed := listed_splits(find_lists(config.root), files, request, warnings, by_folder):
        return {name: SplitImages(s.file, s.members) for name, s in listed.items()}

    rest = TRAIN if any(named.values()) else single_split(root_name(config.root), request.joined)
    splits = {}
    for name, members in group_by_split(by_folder, rest, request.splits).items():
        shared = os.path.commonpath(list(set(map(os.path.dirname, members))) or [top])
        folder = config.top / os.path.relpath(shared, top) if any(named.values()) else config.top
        splits[name] = SplitImages(folder, members)
    return splits


def _configured(config: Config, split: str) -> SplitImages:
    places = config.places[split]
    images = _images(places, config.root, split)
    if split == TRAIN and all(place.is_dir() for place in places):
        # `train: images` does not take what `val: images/val` or `val: val.txt` holds out.
        held = {
            image
            for name, others in config.places.items()
            for other in others
            if name != TRAIN and (other.is_file() or not set(places).isdisjoint(other.parents))
            for image in _images([other], config.root, name)
        }
        images = [image for image in images if image not in held] or images
    return SplitImages(places[0], images)


def _images(places: list[Path], root: Path, split: str) -> list[str]:
    found = (
        paths_below(os.path.abspath(p)) if p.is_dir() else _listed(p, root, split) for p in places
    )
    return list(dict.fromkeys(image for images in found for image in images))


def _listed(file: Path, root: Path, split: str) -> list[str]:
    """Find the images that a list names. Each folder in it is resolved and listed only once."""
    contents = cache(lambda folder: set(entry_names(folder)))

    @cache
    def folders(start: str) -> list[str]:
        paths = possible_paths(f"{start}_", file.parent, root)
        kept = (os.path.abspath(p.parent) for p in paths if keeps_split(f"{start}_", p))
        return list(filter(os.path.isdir, kept))

    def find(path: str) -> str | None:
        name = path.rpartition("/")[2]
        places = folders(path.removesuffix(name))
        return next((f"{folder}/{name}" for folder in places if name in contents(folder)), None)

    names = [line.replace("\\", "/") for _, line in lines(read_text(file), file)]
    found, top = list(map(find, names)), os.path.abspath(root)
    if None in found:
        images = paths_below(top)
        index = StemIndex(zip(map(relative_to(top), images), images, strict=True))
        fits = cache(lambda named, folder: keeps_split(f"{named}/_", Path(folder)))
        for n, matches in enumerate(index.match([(name, split) for name in names])):
            if not found[n] and len(matches) == 1:
                folder_names = map(os.path.dirname, (names[n], matches[0]))
                found[n] = matches[0] if fits(*folder_names) else None
    pairs = zip(found, names, strict=True)
    return [path or os.path.abspath(os.path.join(top, name)) for path, name in pairs]


def find_labels(images: list[str]) -> LabelFiles:
    """Pair images with label files. A name in another case serves only if no image has its own."""
    folders: dict[str, dict[str, str]] = defaultdict(dict)
    for image in images:
        folder, _, name = image.rpartition("/")
        folders[folder][name] = image
    below = cache(subfolders)
    found, seen = LabelFiles(), set[str]()
    for folder, members in folders.items():
        siblings = entry_names(folder)
        places = [(str(place), entry_names(place)) for place in _label_folders(Path(folder), below)]
        exact = {
            name[:-4]: f"{place}/{name}"
            for place, names in reversed([*places, (folder, siblings)])
            for name in names
            if name.lower().endswith(".txt")
        }
        stems = {name.rpartition(".")[0] for name in siblings if name[-4:].lower() != ".txt"}
        spare = {stem: text for stem, text in exact.items() if stem not in stems}
        near = {loose(stem): text for stem, text in spare.items()}
        owners: dict[str, str] = {}
        for name, image in members.items():
            stem = name.rpartition(".")[0] or name
            if label := exact.get(name) or exact.get(stem) or near.get(loose(stem)):
                found.by_image[image] = label
                if (first := owners.setdefault(label, image)) != image:
                    found.shared.update({image: first, first: image})
        seen.update(spare.values())
    strays = sorted(seen - set(found.by_image.values()))
    found.strays.extend(path for path in strays if is_label(Path(path)))
    return found


def _label_folders(folder: Path, below: Callable[[Path], list[Path]]) -> list[Path]:
    """List the folders that result from replacing an `images` in the path, the last one first."""
    parts, found = folder.parts, []
    swaps = [n for n in reversed(range(1, len(parts))) if _IMAGES.search(parts[n])]
    for n in swaps:
        shape = _IMAGES.sub("*", parts[n]).lower()
        matches = [f for f in below(Path(*parts[:n])) if _LABELS.sub("*", f.name).lower() == shape]
        matches.sort(key=lambda match: not match.name.lower().startswith("label"))
        found += [match.joinpath(*parts[n + 1 :]) for match in matches]
    if len(swaps) > 1:  # Darknet and YOLOv3 replace every one.
        found.append(Path(*("labels" if part == "images" else part for part in parts)))
    return found + [each for each in below(folder) if _LABELS.fullmatch(each.name)]
