"""Read YOLO's text labels, as Ultralytics, Roboflow and Darknet lay them out."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path

import msgspec

from precomp.errors import DataError
from precomp.sources.context import ReadContext
from precomp.sources.files.jsonfile import number
from precomp.sources.files.listing import relative_to
from precomp.sources.files.textfile import lines, read_text
from precomp.sources.formats.yolo.config import MAX_CLASSES, Config, find_config, numbered_classes
from precomp.sources.formats.yolo.files import LabelFiles, SplitImages, find_labels, find_splits
from precomp.sources.formats.yolo.pose import in_pixels
from precomp.sources.formats.yolo.rows import LabelRows
from precomp.sources.objects.convert import read_source
from precomp.sources.objects.document import Annotation, CategoryEntry, Document, ImageEntry
from precomp.sources.record import Dataset, Request, Source
from precomp.sources.splits.names import TRAIN
from precomp_schemas.manifest import Problem

_LABEL_HINT = (
    "A label is STEM.txt beside its image, or in the labels/ or annotations/ folder that matches "
    "images/."
)


def open_dataset(request: Request) -> Dataset:
    config = find_config(request)

    def read(context: ReadContext) -> Source:
        pose = config.pose if "keypoints" in context.annotations else None
        warnings = list(config.warnings)
        shape = (len(pose.joints), pose.values) if pose else None
        rows = LabelRows(bool(config.pose), shape, "masks" in context.annotations)
        wanted = splits = find_splits(config, request, warnings)
        if request.splits and not config.names:  # Every split then counts for the classes.
            splits = find_splits(config, replace(request, splits=()), []) | wanted
        labels = {name: find_labels(split.images) for name, split in splits.items()}
        documents = {n: _read_split(config, splits[n], labels[n], rows) for n in splits}
        context.unused += rows.finish()
        for name in wanted:
            images = len(documents[name].images)
            empty = images - len({a.image_id for a in documents[name].annotations})
            if empty == images > 0 and name == TRAIN:
                raise DataError(f"No image of {documents[name].path} has a label. {_LABEL_HINT}")
            if 2 * empty > images:
                warnings.append(
                    f"{empty:,} of the {images:,} images of {name} have no label. {_LABEL_HINT}"
                )
        used = (number(a.category_id) for d in documents.values() for a in d.annotations)
        names = config.names or numbered_classes(min(int(max(used, default=0)) + 1, MAX_CLASSES))
        if not config.names:
            warnings.append(
                f"{config.path} gives no class names, so the {len(names):,} classes are named by "
                "their numbers. To name them, add --classes FILE."
            )
        category = pose.category if pose else CategoryEntry
        categories = [category(n, name) for n, name in names.items()]
        for name in wanted:
            documents[name].categories.extend(categories)
            if pose:
                documents[name] = in_pixels(documents[name], pose, context.recipe)
        files: list[str | Path] = list(config.files)
        for name in wanted:
            files += [*labels[name].by_image.values(), *_strays(splits[name], labels[name])]
        chosen = {name: (name, documents[name]) for name in wanted}
        return read_source(config.root, chosen, context, warnings, files)

    if config.pose:
        return Dataset(config.path, ("keypoints", "boxes"), "openpose", read)
    return Dataset(config.path, ("boxes",), "yolov2", read, on_request=("masks",))


def _strays(split: SplitImages, labels: LabelFiles) -> list[str]:
    """Return the label files that have no image. With a list, they may be another split's."""
    return labels.strays if split.place.is_dir() else []


def _read_split(
    config: Config, split: SplitImages, labels: LabelFiles, rows: LabelRows
) -> Document:
    root, below = config.root, relative_to(config.root)
    start = os.path.join(os.path.abspath(root), "")
    stems = [file.rpartition("/")[2].rsplit(".", 1)[0] for file in split.images]
    unique = len(set(stems)) == len(stems)
    annotations: list[Annotation] = []
    images, origins, faults = [], [], {}
    digest = hashlib.sha256(msgspec.json.encode(list(config.names.items())))
    for place, file in enumerate(split.images):
        image_id = stems[place] if unique else below(file)
        path = file[len(start) :] if file.startswith(start) else os.path.relpath(file, start)
        images.append(ImageEntry(image_id, path))
        if not (label := labels.by_image.get(file)):
            continue
        text, name = read_text(label, small=True), below(label)
        if other := labels.shared.get(file):
            detail = f"{name} could be for {below(file)} or {below(other)}. Rename or remove one."
            faults[place] = Problem(below(file), "label file of two images", detail)
        digest.update(b"%d %d %b" % (place, len(text), text))
        for n, line in lines(text, label):
            where = f"{label}, line {n}"
            annotations.append(rows.annotation(line, where, len(annotations) + 1, image_id))
            origins.append(f"line {n} of {name}")
    strays = list(map(below, _strays(split, labels)))
    return Document(
        split.place,
        digest.hexdigest(),
        images,
        annotations,
        [],
        origins,
        faults,
        folder=root,
        in_shares=True,
        unknown_images=[Problem(name, "unknown image", f"{name} has no image.") for name in strays],
    )
