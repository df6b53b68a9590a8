"""Read images and label images in folders, as CamVid, Cityscapes and labelme save them."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from precomp.errors import DataError
from precomp.sources.context import ReadContext
from precomp.sources.files.listing import NoDatasetFound, files_below, folded, loose, relative
from precomp.sources.masks.instances import NO_TABLE, ObjectClasses, is_cityscapes, read_instances
from precomp.sources.masks.pairing import (
    Pairs,
    Place,
    bare_image_stem,
    class_name,
    pair_up,
    paired_split,
)
from precomp.sources.masks.per_class import class_table
from precomp.sources.masks.tables import find_table, listed_table
from precomp.sources.record import Dataset, Request, Source
from precomp.sources.splits.lists import ListedSplit, find_lists, listed_splits
from precomp.sources.splits.names import (
    TRAIN,
    folder_splits,
    pick_named,
    root_name,
    single_split,
    usual_split,
)
from precomp.text.formatting import counted
from precomp_schemas.recipe import Reads

_LABEL_WORDS = r"annot(ations?)?|labels?|masks?|gtfine|gtcoarse|segmentationclass|ground_?truth"
_LABEL_FOLDER = re.compile(
    rf"{_LABEL_WORDS}|(^|[_ -])(gts?|ann|segs?|segmentations?)([_ -]|$)", re.I
)
_IMAGE_FOLDER = re.compile(r"images?|imgs?|jpegimages", re.IGNORECASE)
_LABEL_STEM = re.compile(r"[_.-](L|(?i:masks?|labels?|lab|gt|seg|segmentation))$")
_LABEL_WORD = re.compile(r"(?i)(?<![a-z])(masks?|labels?|gt|seg|segmentation)(?![a-z])")
_NUMBER = re.compile(r"[_ -]?\(?\d+\)?$")
_NEITHER = re.compile(r"segmentationobject|visuali[sz]ation|instanceids", re.IGNORECASE)
_IDS = re.compile(
    r"(?i)(^|[/_. -])(segmentationobject(png)?|inst(ances?)?([_ -]?(ids?|masks?|maps?|labels?))?)"
    r"(/|\.\w+$)"
)
"""This matches the path of an instance id image, by its folder or the end of its name."""


def open_dataset(request: Request) -> Dataset:
    root = request.src
    if not root.is_dir():
        raise DataError(f"{root} is a file. Name the dataset's folder with --src.")
    images, labels, places, id_images = _sorted_files(request)
    beside = [request.labels, request.labels.parent] if request.labels else [root]
    listed = listed_table(request.classes, beside, labels[0])[0] if labels else None
    pairs = pair_up(images, labels, places, listed)
    if not (pairs.labels or id_images):
        raise NoDatasetFound(
            f"No label image in {request.labels or root} has the stem of an image in "
            f"{request.images or root} ({counted(len(labels), 'label')} and "
            f"{counted(len(images), 'image')} were found). Name their folders with --images and "
            "--labels."
        )

    def read(context: ReadContext) -> Source:
        if context.recipe.labels:
            return paired(pairs, images, context)
        if not id_images:
            classes = ObjectClasses()
            if pairs.classes:
                table, numbers, _ = class_table(pairs.classes, listed)
                classes = ObjectClasses(table, {}, {p.absolute(): n for p, n in numbers.items()})
            return read_instances(paired(pairs, images, context), classes, context)
        photos, others = (sorted(set(each) - set(id_images)) for each in (images, labels))
        objects = pair_up(photos, id_images, places, None, by_class=False)
        source, classes = paired(objects, photos, context), ObjectClasses()
        if not all(map(is_cityscapes, id_images)):
            classes = _object_classes(
                objects, pair_up(photos, others, places, listed), beside, request
            )
        return read_instances(replace(source, files=[*source.files, *others]), classes, context)

    def paired(pairs: Pairs, images: list[Path], context: ReadContext) -> Source:
        if not pairs.labels:
            raise DataError(f"No instance id image in {root} has the stem of an image.")
        warnings = list(pairs.warnings)
        by_folder = {
            image: places[image].split or places[pairs.labels.get(image, (image,))[0]].split
            for image in sorted(images)
        }
        found = _by_lists(by_folder, pairs, request, warnings) or _by_folders(
            by_folder, pairs, request
        )
        splits = {n: s for n, s in found.items() if any(i in pairs.labels for i in s.members)}
        if not splits:
            file = next(iter(found.values())).file
            raise DataError(f"None of the images in {file} has a label image. Fix the list.")
        if empty := [name for name in found if name not in splits]:
            warnings.append(
                f"These splits are skipped, since they have no label images: {', '.join(empty)}."
            )

        label_files = [label for own in pairs.labels.values() for label in own]
        table, classes, notes = NO_TABLE, None, list[str]()
        if context.recipe.labels:
            folders, ignore = [*beside, label_files[0].parent], context.recipe.labels.ignore
            if pairs.classes:
                table, classes, notes = class_table(pairs.classes, listed)
            else:
                table, notes = find_table(request.classes, folders, label_files, ignore=ignore)
            table = context.labelled(table, request.labels or root)
        parts, counted_files = [], []
        for name in splits:
            members = splits[name].members
            unlabelled = [image for image in members if image not in pairs.labels]
            own = {
                name,
                splits[name].own_name,
                *([None] if name == TRAIN or len(splits) == 1 else ()),
            }
            lone = [label for label in pairs.lone_labels if places[label].split in own]
            counted_files += unlabelled + lone
            parts.append(
                paired_split(
                    name,
                    splits[name].own_name,
                    splits[name].file,
                    [(image, pairs.labels[image]) for image in members if image in pairs.labels],
                    (root, request.images, request.labels),
                    lone,
                    len(unlabelled),
                    table,
                    classes,
                )
            )
        return Source(root, parts, warnings, notes, files=counted_files)

    objects: tuple[Reads, ...] = "boxes", "masks"
    maps: tuple[Reads, ...] = ("label maps",) if pairs.labels else ()
    offers, default = maps + objects * bool(id_images), "segmentation" if maps else "instances"
    return Dataset(request.labels or root, offers, default, read, on_request=objects)


def _object_classes(
    objects: Pairs, labels: Pairs, beside: list[Path], request: Request
) -> ObjectClasses:
    """Give the objects of id images the classes of the label images, if there are any."""
    files = {
        ids.absolute(): labels.labels[image][0]
        for image, own in objects.labels.items()
        if image in labels.labels and not labels.classes
        for ids in own
    }
    if not files:
        return ObjectClasses()
    return ObjectClasses(find_table(request.classes, beside, list(files.values()))[0], files)


def _by_lists(
    by_folder: dict[Path, str | None], pairs: Pairs, request: Request, warnings: list[str]
) -> dict[str, ListedSplit[Path]] | None:
    """Sort the images by the dataset's lists, which may name an image or its label."""
    root = request.src
    if request.images and request.labels and root == Path():
        root = request.labels.parent
        if root != request.images.parent:
            return None

    def names() -> Iterator[tuple[str, Path]]:
        for image in by_folder:
            name = relative(image, root, request.images)
            yield name, image
            stems = (bare_image_stem(name), *(p.stem for p in pairs.labels.get(image, ())[:1]))
            for stem in stems:
                if loose(stem) != loose(image.stem):
                    yield os.path.join(os.path.dirname(name), f"{stem}.png"), image

    return listed_splits(find_lists(root, masks=True), names(), request, warnings, by_folder)


def _by_folders(
    by_folder: dict[Path, str | None], pairs: Pairs, request: Request
) -> dict[str, ListedSplit[Path]]:
    groups: dict[str | None, list[Path]] = defaultdict(list)
    for image, split in by_folder.items():
        groups[split].append(image)
    labelled = {by_folder[image] for image in pairs.labels}
    names = {key: key or TRAIN for key in groups if key or key in labelled}
    if len(labelled) == 1:
        (key,) = labelled
        own = key or root_name(request.images or request.src)
        names[key] = single_split(own, request.joined)
    elif {None, TRAIN} <= labelled:
        stray = next(image for image in groups[None] if image in pairs.labels)
        raise DataError(
            f"{stray} is in no split's folder, and others are. Move it, or name the folders with "
            "--images and --labels."
        )
    # If two groups have one name, the one with labels gets it.
    keys = {names[key]: key for key in sorted(names, key=labelled.__contains__)}
    pick_named([names[key] for key in labelled], request.splits)
    where = request.labels or request.src
    return {
        name: ListedSplit(keys[name] or name, where, groups[keys[name]])
        for name in pick_named(keys, request.splits)
    }


def _sorted_files(request: Request) -> tuple[list[Path], list[Path], dict[Path, Place], list[Path]]:
    """Return the images, the labels, the split and groups of each file, and the id images."""
    places: dict[Path, Place] = {}
    id_images: set[Path] = set()

    def below(top: Path) -> dict[Path, tuple[str, ...]]:
        found = {path: path.parts[len(top.parts) :] for path in files_below(top)}
        names = {path: "/".join(parts) for path, parts in found.items()}
        ids = {
            path
            for path, name in names.items()
            if _IDS.search(f"{top.name}/" * (top == request.labels) + name)
        }
        id_images.update(ids)
        chains = {p: found[p][:-1] for p in found if p in ids or not _NEITHER.search(names[p])}
        bare = {chain: tuple(map(_without_label_word, chain)) for chain in set(chains.values())}
        splits = folder_splits(bare.values())
        said = {chain: _place(chain, splits[bare[chain]]) for chain in bare}
        places.update((path, said[chain]) for path, chain in chains.items())
        return {p: chain for p, chain in chains.items() if not _NEITHER.search(names[p])}

    pictures = below(request.images or request.src)
    if request.labels and request.labels.resolve() != (request.images or request.src).resolve():
        labels = list(below(request.labels))
    else:
        among = pictures if request.labels or not request.images else below(request.src)
        labels = _labels_among(among, places)
    taken = {path.absolute() for path in labels}
    return (
        [path for path in pictures if path.absolute() not in taken],
        labels,
        places,
        sorted(id_images),
    )


def _without_label_word(folder: str) -> str:
    """Set a word apart, as in CamVid's `valannot`."""
    return re.sub(_LABEL_WORDS, " labels ", folder, flags=re.IGNORECASE)


def _place(folders: tuple[str, ...], split: str | None) -> Place:
    """Describe a file by the folders that it lies in, other than those of its split."""
    others = [name for name in folders if not usual_split(_without_label_word(name))]
    # A folder called train is the vehicle, unless it is what puts the file into that split.
    if folders[-1:] == (TRAIN,) and (split != TRAIN or len(folders) - len(others) > 1):
        others.append(TRAIN)
    groups = (n for n in others if not (_LABEL_FOLDER.search(n) or _IMAGE_FOLDER.fullmatch(n)))
    return Place(split, tuple(map(folded, groups)), tuple(filter(None, map(class_name, others))))


def _labels_among(files: dict[Path, tuple[str, ...]], places: dict[Path, Place]) -> list[Path]:
    """Find the labels by their folders, or else by their stems. `images/with_mask/` has images."""

    @cache
    def says_label(folders: tuple[str, ...]) -> bool:
        last = max((n for n, f in enumerate(folders) if _IMAGE_FOLDER.fullmatch(f)), default=-1)
        if last < 0:
            return any(map(_LABEL_FOLDER.search, folders))
        return any(map(_LABEL_FOLDER.fullmatch, folders[last + 1 :]))

    labels = [path for path, folders in files.items() if says_label(folders)]
    settled = {places[path].split for path in labels}
    rest = [path for path in files if not settled & {None, places[path].split}]
    if ended := [path for path in rest if _LABEL_STEM.search(path.stem)]:
        # A numbered mask needs a first one, since face_mask_1.jpg may be a photo.
        firsts = {(path.parent, path.stem) for path in ended}
        stems = ((path, _NUMBER.sub("", path.stem)) for path in rest)
        return labels + [path for path, stem in stems if (path.parent, stem) in firsts]
    return labels or [path for path in rest if _LABEL_WORD.search(path.stem)]
