"""Find a YOLO dataset's images, their splits, and the label file of each."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from precomp.sources.files.listing import entries, files_below, loose, relative, subfolders
from precomp.sources.files.path_index import StemIndex
from precomp.sources.files.textfile import lines, read_text
from precomp.sources.formats.yolo_config import Config, find_place, is_label, keeps_split
from precomp.sources.record import Request
from precomp.sources.splits.lists import find_lists, listed_splits
from precomp.sources.splits.names import TRAIN, folder_splits, lone_split, pick_named

_IMAGES = re.compile(r"(?i)(?<![a-z])(jpeg)?(images?|imgs?)")
_LABELS = re.compile(r"(?i)(?<![a-z])(yolo[_-]?)?(labels?|annotations?|anns?|txts?)([_-]yolo)?")


@dataclass(frozen=True)
class SplitImages:
    """A split's images, and the folder or list that gives them."""

    place: Path
    images: list[Path]


@dataclass(frozen=True)
class LabelFiles:
    """Each image's label file, and what could not be paired."""

    by_image: dict[Path, Path] = field(default_factory=dict)
    shared: dict[Path, Path] = field(default_factory=dict)
    """For an image whose label file could as well be another image's, that other image."""
    strays: list[Path] = field(default_factory=list)
    """The label files of no image."""


def find_splits(config: Config, request: Request, warnings: list[str]) -> dict[str, SplitImages]:
    """Find the images of the wanted splits."""
    if config.places:
        return {
            name: _configured(config, name) for name in pick_named(config.places, request.splits)
        }
    chains = {
        image: image.parent.parts[len(config.top.parts) :]
        for folder in config.folders
        for image in files_below(folder)
    }
    named = folder_splits(chains.values())
    homes = {image: named[chain] for image, chain in chains.items()}
    files = ((relative(image, config.root, config.top), image) for image in homes)
    if listed := listed_splits(find_lists(config.root), files, request, warnings, homes):
        return {name: SplitImages(s.file, s.members) for name, s in listed.items()}

    groups: dict[str | None, list[Path]] = defaultdict(list)
    for image, home in homes.items():
        groups[home].append(image)
    lone = lone_split(config.root.absolute().name, request.joined)
    splits = {TRAIN if len(groups) > 1 else lone: SplitImages(config.top, groups.pop(None, []))}
    for name, images in groups.items():
        splits[str(name)] = SplitImages(
            Path(os.path.commonpath({i.parent for i in images})), images
        )
    splits = {name: split for name, split in splits.items() if split.images} or splits
    return {name: splits[name] for name in pick_named(splits, request.splits)}


def _configured(config: Config, split: str) -> SplitImages:
    places = config.places[split]
    images = _images(places, config.root, split)
    if split == TRAIN and all(place.is_dir() for place in places):
        # `train: images` does not take what `val: images/val` or `val: val.txt` holds out.
        held = {
            os.path.abspath(image)
            for name, others in config.places.items()
            for other in others
            if name != TRAIN and (other.is_file() or not set(places).isdisjoint(other.parents))
            for image in _images([other], config.root, name)
        }
        images = [image for image in images if os.path.abspath(image) not in held] or images
    return SplitImages(places[0], images)


def _images(places: list[Path], root: Path, split: str) -> list[Path]:
    found = (files_below(p) if p.is_dir() else _listed(p, root, split) for p in places)
    return list(dict.fromkeys(image for images in found for image in images))


def _listed(file: Path, root: Path, split: str) -> list[Path]:
    names = [line for _, line in lines(read_text(file), file)]
    found = [find_place(name, list(dict.fromkeys([file.parent, root]))) for name in names]
    if None in found:
        index = StemIndex((relative(image, root), image) for image in files_below(root))
        for n, matches in enumerate(index.match([(name, split) for name in names])):
            if not found[n] and len(matches) == 1 and keeps_split(names[n], matches[0]):
                found[n] = matches[0]
    return [path or root / name for path, name in zip(found, names, strict=True)]


def find_labels(images: list[Path]) -> LabelFiles:
    """Pair images with label files. A name in another case serves only if no image has its own."""
    folders: dict[Path, list[Path]] = defaultdict(list)
    for image in images:
        folders[image.parent].append(image)
    below = cache(subfolders)
    found, seen = LabelFiles(), set[Path]()
    for folder, members in folders.items():
        siblings = entries(folder)
        places = [entries(place) for place in _label_folders(folder.absolute(), below)]
        texts = [p for place in (*places, siblings) for p in place if p.suffix.lower() == ".txt"]
        exact = {text.stem: text for text in reversed(texts)}
        stems = {path.stem for path in siblings if path.suffix.lower() != ".txt"}
        near = {loose(stem): text for stem, text in exact.items() if stem not in stems}
        owners: dict[Path, Path] = {}
        for image in members:
            if (
                label := exact.get(image.name)
                or exact.get(image.stem)
                or near.get(loose(image.stem))
            ):
                found.by_image[image] = label
                if (first := owners.setdefault(label, image)) != image:
                    found.shared.update({image: first, first: image})
        seen.update(text for stem, text in exact.items() if stem not in stems)
    found.strays.extend(sorted(filter(is_label, seen - set(found.by_image.values()))))
    return found


def _label_folders(folder: Path, below: Callable[[Path], list[Path]]) -> list[Path]:
    """List the folders that stand in place of an `images` in the path, the last one first."""
    parts, found = folder.parts, []
    swaps = [n for n in reversed(range(1, len(parts))) if _IMAGES.search(parts[n])]
    for n in swaps:
        shape = _IMAGES.sub("*", parts[n]).lower()
        twins = [f for f in below(Path(*parts[:n])) if _LABELS.sub("*", f.name).lower() == shape]
        twins.sort(key=lambda twin: not twin.name.lower().startswith("label"))
        found += [twin.joinpath(*parts[n + 1 :]) for twin in twins]
    if len(swaps) > 1:  # Darknet and YOLOv3 replace every one.
        found.append(Path(*("labels" if part == "images" else part for part in parts)))
    return found + [each for each in below(folder) if _LABELS.fullmatch(each.name)]
