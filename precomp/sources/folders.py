"""Images and label images in folders, as CamVid, Cityscapes and labelme save them."""

import re
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

from precomp.errors import DataError
from precomp.sources.label_pairs import Place, pair_up, paired_split
from precomp.sources.label_tables import find_table
from precomp.sources.places import NothingHere, files_below, folded
from precomp.sources.record import Dataset, Request, Source
from precomp.sources.splits import TRAIN, lone_split, pick_named, usual_split
from precomp.sources.terms import Terms
from precomp.text import counted

_LABEL_WORDS = r"annot(ations?)?|labels?|masks?|gtfine|gtcoarse|segmentationclass|ground_?truth"
_LABEL_FOLDER = re.compile(
    rf"{_LABEL_WORDS}|(^|[_ -])(gts?|ann|segs?|segmentations?)([_ -]|$)", re.I
)
_IMAGE_FOLDER = re.compile(r"images?|imgs?|jpegimages", re.IGNORECASE)
_LABEL_STEM = re.compile(r"[_.-](L|(?i:masks?|labels?|lab|gt|seg|segmentation))$")
_NEITHER = re.compile(r"segmentationobject|visuali[sz]ation|instanceids", re.IGNORECASE)


def open_dataset(request: Request) -> Dataset:
    root = request.src
    if not root.is_dir():
        raise DataError(f"{root} is a file. Name the dataset's folder with --src.")
    images, labels, places = _sorted_files(request)
    pairs = pair_up(images, labels, places)
    splits = {path: place.split for path, place in places.items()}
    if not pairs.labels:
        raise NothingHere(
            f"No label image in {request.labels or root} has the stem of an image in "
            f"{request.images or root} ({counted(len(labels), 'label')} and "
            f"{counted(len(images), 'image')} were found). Name their folders with --images and "
            "--labels."
        )

    def read(terms: Terms) -> Source:
        warnings = list(pairs.warnings)
        groups: dict[str | None, list[tuple[Path, Path]]] = defaultdict(list)
        for image, label in sorted(pairs.labels.items()):
            groups[splits[image] or splits[label]].append((image, label))
        names = {key: key or TRAIN for key in groups}
        if len(groups) == 1:
            (key,) = groups
            names[key] = lone_split(key or (request.images or root).absolute().name, request.joined)
        elif None in groups and TRAIN in groups:
            raise DataError(
                f"{groups[None][0][0]} is in no split's folder, and others are. Move it, or name "
                "the folders with --images and --labels."
            )
        unlabelled = [image for image in images if image not in pairs.labels]
        if idle := sorted({splits[image] or "" for image in unlabelled} - {"", *groups}):
            warnings.append(f"Passed over, for having no label images: {', '.join(idle)}.")

        keys = {name: key for key, name in names.items()}
        picked, label_files = pick_named(keys, request.splits), list(pairs.labels.values())
        beside = [request.labels, request.labels.parent] if request.labels else [root]
        table, notes = find_table(request.classes, [*beside, label_files[0].parent], label_files)
        table = terms.labelled(table, request.labels or root)
        parts = []
        for name in picked:
            own = {keys[name], None} if name == TRAIN or len(groups) == 1 else {keys[name]}
            parts.append(
                paired_split(
                    name,
                    keys[name] or name,
                    request.labels or root,
                    groups[keys[name]],
                    (root, request.images, request.labels),
                    [label for label in pairs.lone_labels if splits[label] in own],
                    sum(splits[image] == keys[name] for image in unlabelled),
                    table,
                )
            )
        return Source(root, parts, warnings, notes)

    return Dataset(request.labels or root, ("label maps",), "segmentation", read)


def _sorted_files(request: Request) -> tuple[list[Path], list[Path], dict[Path, Place]]:
    """The images, the labels, and what each one's folders say."""
    places: dict[Path, Place] = {}

    def below(top: Path) -> dict[Path, tuple[str, ...]]:
        found = {path: path.relative_to(top).parts for path in files_below(top)}
        found = {
            path: parts for path, parts in found.items() if not _NEITHER.search("/".join(parts))
        }
        for path, parts in found.items():
            places[path] = _place(parts[:-1])
        return {path: parts[:-1] for path, parts in found.items()}

    pictures = below(request.images or request.src)
    if request.labels and request.labels.resolve() != (request.images or request.src).resolve():
        labels = list(below(request.labels))
    else:
        labels = _labels_among(
            pictures if request.labels or not request.images else below(request.src)
        )
    taken = {path.absolute() for path in labels}
    return [path for path in pictures if path.absolute() not in taken], labels, places


@lru_cache(maxsize=1024)
def _place(folders: tuple[str, ...]) -> Place:
    splits = [usual_split(re.sub(_LABEL_WORDS, "", name, flags=re.IGNORECASE)) for name in folders]
    kinds = [_LABEL_FOLDER.search(name) or _IMAGE_FOLDER.fullmatch(name) for name in folders]
    groups = [name for name, *told in zip(folders, splits, kinds, strict=True) if not any(told)]
    return Place(next(filter(None, splits), None), folded(groups[-1]) if groups else "")


def _labels_among(files: dict[Path, tuple[str, ...]]) -> list[Path]:
    """By the folders that say so, or else by their stems. `images/with_mask/` holds images."""

    def says_label(folders: tuple[str, ...]) -> bool:
        last = max((n for n, f in enumerate(folders) if _IMAGE_FOLDER.fullmatch(f)), default=-1)
        if last < 0:
            return any(map(_LABEL_FOLDER.search, folders))
        return any(map(_LABEL_FOLDER.fullmatch, folders[last + 1 :]))

    labels = [path for path, folders in files.items() if says_label(folders)]
    told = {_place(files[path]).split for path in labels}
    rest = [path for path, folders in files.items() if not told & {None, _place(folders).split}]
    return labels + [path for path in rest if _LABEL_STEM.search(path.stem)]
