"""Read PASCAL VOC, which has an XML file of boxes for each image, and palette masks."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from precomp.errors import DataError
from precomp.sources.classes.table import voc_table
from precomp.sources.context import ReadContext
from precomp.sources.files.listing import (
    NoDatasetFound,
    child,
    files_below,
    paths_below,
    relative,
    relative_to,
    subfolders,
)
from precomp.sources.files.path_index import without_suffix
from precomp.sources.formats.voc_boxes import read_documents
from precomp.sources.formats.voc_files import (
    MASK_FOLDERS,
    OBJECT_FOLDERS,
    find_xml_files,
    image_finder,
    other_tasks,
)
from precomp.sources.masks.instances import NO_TABLE, ObjectClasses, read_instances
from precomp.sources.masks.pairing import paired_split
from precomp.sources.masks.tables import find_table
from precomp.sources.objects.convert import read_source
from precomp.sources.record import Dataset, Request, Source
from precomp.sources.splits.lists import (
    ListedSplit,
    SplitList,
    find_lists,
    listed_splits,
    read_lists,
)
from precomp.sources.splits.names import (
    TRAIN,
    folder_splits,
    is_split_folder,
    pick_splits,
    root_name,
    usual_split,
)
from precomp_schemas.recipe import Reads


def open_dataset(request: Request) -> Dataset:
    root = _find_root(request.src)
    masks = child(root, *MASK_FOLDERS)
    xml_folders = find_xml_files(root)
    objects = child(root, *OBJECT_FOLDERS)
    present: dict[Reads, object] = {"boxes": xml_folders, "label maps": masks}
    offers = tuple(kind for kind, found in present.items() if found)
    if request.src.parent.name == "Segmentation":
        offers = offers[::-1]
    offers = tuple(dict.fromkeys((*offers, "boxes", "masks"))) if objects else offers

    def read(context: ReadContext) -> Source:
        if context.recipe.labels and masks:
            source, used = _read_masks(root, masks, request, context), masks
        elif objects and ("masks" in context.annotations or not xml_folders):
            source, used = _read_objects(root, objects, masks, request, context), objects
        else:
            source, used = _read_boxes(root, xml_folders, request, context), root / "Annotations"
        return replace(source, files=[*source.files, *other_tasks(source, used)])

    return Dataset(root, offers, "yolov2" if offers[0] == "boxes" else "segmentation", read)


def _find_root(src: Path) -> Path:
    if not src.is_dir():
        sets = [folder for folder in src.absolute().parents if folder.name.lower() == "imagesets"]
        if not sets and src.suffix.lower() != ".txt":
            raise DataError(f"{src} is not a list of images. Name the dataset's folder with --src.")
        return sets[0].parent if sets else _find_root(src.parent)
    if src.absolute().name.lower() == "annotations":
        return src.absolute().parent
    kit = child(src, "VOCdevkit")
    years = [f for f in subfolders(kit or src) if kit or f.name.upper().startswith("VOC")]
    for places in ([src], years):
        roots = [place for place in places if find_xml_files(place) or child(place, *MASK_FOLDERS)]
        if len(roots) > 1:
            raise DataError(
                f"{src} holds both {roots[0]} and {roots[1]}. Name one or each with --src."
            )
        if roots:
            return roots[0]
    raise NoDatasetFound(
        f"There is no Annotations/ or SegmentationClass/ in {src}, nor any XML file in it or "
        "beside its images. Name the dataset's folder with --src."
    )


def _own_name(folder: Path, root: Path) -> str:
    parts = (root_name(root), *folder.relative_to(root).parts)
    return next((part for part in reversed(parts) if usual_split(part)), "default")


def _image_folder(xmls: Path, root: Path, request: Request) -> Path:
    own = _own_name(xmls, root)
    if request.images:
        places = [request.images / own, request.images]
    else:
        found = filter(None, (child(top, "JPEGImages", "images") for top in (xmls.parent, root)))
        places = [xmls, *(place for folder in found for place in (folder / own, folder))]
    filled = (f for f in places if paths_below(f))
    return next(filled, request.images or root)


def _lists(root: Path, src: Path, masks: bool) -> list[SplitList]:
    return find_lists(root, masks) if src.is_dir() else read_lists(src, any_name=True)


def _ids(files: list[Path], unmatched: list[str], root: Path) -> dict[str, Path | None]:
    """Key label files by their stems, or by their paths where stems repeat."""
    counts = Counter(file.stem for file in files)
    ids: dict[str, Path | None] = {
        file.stem if counts[file.stem] == 1 else without_suffix(relative(file, root)): file
        for file in files
    }
    return ids | {name: None for name in map(without_suffix, unmatched) if name not in ids}


def _folder_splits(labels: list[Path], top: Path, images: Path) -> dict[Path, str | None]:
    """Find the split that each label file's folders name, or else those of its image."""
    chains = {file: file.parent.parts[len(top.parts) :] for file in labels}
    in_splits = any(usual_split(folder.name) for folder in subfolders(images))
    if in_splits and not any(folder_splits(chains.values()).values()):
        find = image_finder(images, {str(file): file for file in labels}, top)
        found = {file: Path(find(str(file), "")) for file in labels}
        chains = {f: i.parent.parts if (images / i).is_file() else () for f, i in found.items()}
    splits = folder_splits(chains.values())
    return {file: splits[chain] for file, chain in chains.items()}


def _by_folders(
    by_folder: dict[Path, str | None], own_name: str, folder: Path, request: Request
) -> dict[str, ListedSplit[Path]]:
    groups: dict[str, list[Path]] = defaultdict(list)
    rest = TRAIN if any(by_folder.values()) else own_name
    for file, split in by_folder.items():
        groups[split or rest].append(file)
    picked = pick_splits({own: own for own in groups}, request.splits, request.joined)
    return {name: ListedSplit(own, folder, groups[own]) for name, own in picked.items()}


def _read_boxes(
    root: Path, files: dict[Path, list[Path]], request: Request, context: ReadContext
) -> Source:
    xml_folders = list(files)
    top = request.images or child(root, "JPEGImages", "images") or root
    top = top if len(xml_folders) > 1 else _image_folder(xml_folders[0], root, request)
    # Every file counts for the classes, so that no choice of splits changes their numbers.
    by_folder = _folder_splits([path for found in files.values() for path in found], root, top)
    warnings: list[str] = []
    named = zip(map(relative_to(root), by_folder), by_folder, strict=True)
    parts = listed_splits(_lists(root, request.src, False), named, request, warnings, by_folder)
    if not parts and len(xml_folders) == 1 and len(set(by_folder.values())) > 1:
        parts = _by_folders(by_folder, TRAIN, xml_folders[0], request)
    if parts:
        images = dict.fromkeys(parts, top)
    else:
        own = {folder: _own_name(folder, root) for folder in xml_folders}
        if len(own) == 1 and not is_split_folder(own[xml_folders[0]]):
            own[xml_folders[0]] = "default"
        picked = pick_splits(own, request.splits, request.joined)
        parts = {name: ListedSplit(own[f], f, files[f]) for name, f in picked.items()}
        images = {name: _image_folder(folder, root, request) for name, folder in picked.items()}
    splits = {
        name: (part.file, _ids(part.members, part.unmatched, root), images[name])
        for name, part in parts.items()
    }
    documents = read_documents(splits, list(by_folder), root, request)
    chosen = {name: (parts[name].own_name, document) for name, document in documents.items()}
    used = [file for name in documents for file in parts[name].members]
    return read_source(root, chosen, context, warnings, used)


def _read_objects(
    root: Path, folder: Path, labels: Path | None, request: Request, context: ReadContext
) -> Source:
    """Read the id images in `folder`, whose objects take their classes from `labels`."""
    source, classes = _read_masks(root, folder, request, context), ObjectClasses()
    if labels and (files := files_below(labels)):
        table, notes = find_table(request.classes, [root], files, voc_table())
        pairs = {(folder / file.relative_to(labels)).absolute(): file for file in files}
        source, classes = replace(source, label_warnings=notes), ObjectClasses(table, pairs)
    return read_instances(source, classes, context)


def _read_masks(root: Path, folder: Path, request: Request, context: ReadContext) -> Source:
    place = request.images or child(root, "JPEGImages", "images") or root / "JPEGImages"
    masks = _folder_splits(files_below(folder), folder, place)
    if not masks:
        raise DataError(f"{folder} holds no masks. Choose a recipe of boxes, such as yolov2.")
    warnings: list[str] = []
    named = zip(map(relative_to(folder), masks), masks, strict=True)
    parts = listed_splits(_lists(root, request.src, True), named, request, warnings, masks)
    parts = parts or _by_folders(masks, root_name(root), folder, request)
    table, notes = NO_TABLE, list[str]()
    if context.recipe.labels:
        ignore = context.recipe.labels.ignore
        table, notes = find_table(request.classes, [root], list(masks), voc_table(), ignore)
        table = context.labelled(table, root)
    splits = []
    for name, part in parts.items():
        if name != TRAIN and not part.members:
            warnings.append(f"Passed over: none of the images in {part.file} has a mask.")
            continue
        labels = _ids(part.members, part.unmatched, folder)
        find = image_finder(place, labels, folder)
        pairs: list[tuple[Path, tuple[Path, ...]]] = []
        lone = []
        for key, mask in labels.items():
            image = find(key, "")
            # The build reports a listed image that has no mask.
            if (place / image).is_file() and (mask or without_suffix(image) == key):
                pairs.append((place / image, (mask or folder / f"{key}.png",)))
            else:
                lone.append(mask or folder / f"{key}.png")
        splits.append(
            paired_split(name, part.own_name, part.file, pairs, (root, place), lone, 0, table)
        )
    return Source(root, splits, warnings, notes)
