"""Find VOC's XML files, the image of each label file, and the files of other tasks."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

from precomp.errors import DataError
from precomp.sources.files.listing import (
    IMAGE_SUFFIXES,
    entries,
    entry_names,
    files_below,
    paths_below,
    relative_to,
    subfolders,
)
from precomp.sources.files.path_index import StemIndex, path_parts, stem_key, without_suffix
from precomp.sources.record import Source
from precomp.sources.splits.lists import (
    read_lists,
)
from precomp.sources.splits.names import (
    sibling_splits,
    usual_split,
)

MASK_FOLDERS = ("SegmentationClassPNG", "SegmentationClass")
"""Older labelme keeps NumPy arrays in the second folder, so the first is preferred."""
OBJECT_FOLDERS = ("SegmentationObjectPNG", "SegmentationObject")
_XML_FOLDERS = ("annotations", "labels", "xml", "xmls", "images", "jpegimages", "imgs", "img")
_TASK_FOLDERS = (*MASK_FOLDERS, *OBJECT_FOLDERS, "SegmentationClassAug", "Annotations")
_TASK_LISTS = ("Main", "Segmentation", "Layout", "Action")


def find_xml_files(root: Path) -> dict[Path, list[Path]]:
    """Return the XML files of the dataset's one folder of them, or of one folder for each split."""
    holders = [folder for folder in subfolders(root) if _has_labelled_images(folder)]
    named = [f for f in subfolders(root) if usual_split(f.name) and paths_below(f, (".xml",))]
    splits = sibling_splits({folder.name for folder in (*holders, *named)})
    parts = [_xml_within(folder) or _xml_below(folder) for folder in named if folder.name in splits]
    if parts:
        return {folder: files for part in parts for folder, files in part.items()}
    by_class = [file for folder in holders for file in files_below(folder, (".xml",))]
    return _xml_within(root) or ({root: by_class} if by_class else {})


def _xml_within(top: Path) -> dict[Path, list[Path]]:
    """Return the XML files in a usual subfolder such as `Annotations/`, or else those in `top`."""
    usual = {folder.name.lower(): folder for folder in subfolders(top)}
    for place in (usual[name] for name in _XML_FOLDERS if name in usual):
        if found := _xml_below(place):
            tops = defaultdict(list)
            for file in found[place]:
                tops[file.parts[len(place.parts)]].append(file)
            by_split = all(map(Path.is_dir, map(place.joinpath, tops)))
            if by_split and len(sibling_splits(tops)) == len(tops):
                return {place / name: files for name, files in tops.items()}
            return found
    return {top: files} if (files := entries(top, (".xml",))) else {}


def _xml_below(folder: Path) -> dict[Path, list[Path]]:
    return {folder: files} if (files := files_below(folder, (".xml",))) else {}


def _has_labelled_images(folder: Path) -> bool:
    names = entry_names(folder)
    stems = {name[:-4] for name in names if name.lower().endswith(".xml")}
    return any(without_suffix(n) in stems for n in names if n.lower().endswith(IMAGE_SUFFIXES))


def other_tasks(source: Source, used: Path) -> list[Path]:
    """List VOC's folders and lists for other tasks, and the files that only those tasks use."""
    root, sets = source.root, source.root / "ImageSets"
    folders = [root / name for name in _TASK_FOLDERS if root / name != used]
    own = {split.file.parent.name for split in source.splits}
    masks = used.name in MASK_FOLDERS + OBJECT_FOLDERS
    own.add("Segmentation" if masks else "Main")
    lists = [file for task in _TASK_LISTS if task not in own for file in entries(sets / task)]
    by_class = [file for file in entries(sets / "Main") if "_" in file.stem]
    by_class = [f for f in by_class if f.with_stem(f.stem.rpartition("_")[2]).exists()]
    stems = {
        stem_key(row[-1])
        for file in lists
        for each in ([] if "_" in file.stem else read_lists(file))
        for row in each.rows
    }
    if masks:
        stems.update(map(stem_key, entry_names(root / "Annotations")))
        stems -= set(map(stem_key, entry_names(used)))
    files = (file for top in (root / "JPEGImages", used) if stems for file in entries(top))
    return [*folders, *lists, *by_class, *(file for file in files if stem_key(file.name) in stems)]


def image_finder(
    folder: Path, labels: Mapping[str, Path | None], root: Path
) -> Callable[[str, str], str]:
    """Return a function from a key of `labels` and the `filename` that it states to its image.

    The image is a path below `folder`. The label's own name comes first, since its `filename` goes
    stale when files are renamed.
    """
    start, below = os.path.join(os.path.abspath(folder), ""), relative_to(root)
    images = [path[len(start) :] for path in paths_below(start)]
    index = StemIndex(zip(images, images, strict=True))
    names = [(below(file) if file else key, None) for key, file in labels.items()]
    found = dict(zip(labels, index.match(names), strict=True))
    free = set(images) - {image for candidates in found.values() for image in candidates}

    def find(key: str, filename: str) -> str:
        stated, candidates = "".join(path_parts(filename)[-1:]), found[key]
        if not candidates:
            return stated if stated in free else f"{key}.jpg"
        candidates = [c for c in candidates if os.path.basename(c) == stated] or candidates
        if len(candidates) > 1:
            raise DataError(
                f"{labels[key]} could be for {candidates[0]} or {candidates[1]}. Move one away."
            )
        return candidates[0]

    return find
