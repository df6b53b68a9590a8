"""Instance id images give each object its own value. They become documents with RLE outlines."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from pycocotools import mask as coco_mask

from precomp.arrays import Array
from precomp.images.photos import strict_pillow
from precomp.kernels.cores import usable_cores
from precomp.sources.classes.numbering import is_background
from precomp.sources.classes.table import ClassTable, cityscapes_table
from precomp.sources.context import ReadContext
from precomp.sources.limits import MAX_ROWS
from precomp.sources.masks.decoding import open_label, read_label
from precomp.sources.objects.convert import read_source
from precomp.sources.objects.document import Annotation, CategoryEntry, Document, ImageEntry, as_raw
from precomp.sources.record import BadSample, LabelFile, Record, Source, SourceSplit
from precomp_schemas.manifest import Problem
from precomp_schemas.recipe import IGNORE, LabelSettings

NO_TABLE = ClassTable(())
"""Id images are paired with their photos under this table, since their values are no classes."""

_CITYSCAPES = re.compile(r"_gt(fine|coarse)_instanceids\.", re.IGNORECASE)
_FIRST_THING = 24
"""From this id on, Cityscapes' classes have instances."""
_UNSCORED = 29, 30
"""Cityscapes scores neither caravans nor trailers."""


@dataclass(frozen=True)
class ObjectClasses:
    """These say which class each object has. Without any, all are of one class."""

    table: ClassTable = NO_TABLE
    label_images: Mapping[Path, Path] = field(default_factory=dict)
    """By an id image's absolute path, this has the label image whose classes its objects take."""
    by_file: Mapping[Path, int] = field(default_factory=dict)
    """Or this has the class in `table` of all the objects in a file."""


class _Object(NamedTuple):
    value: int
    category: int | str | None
    crowd: bool
    rle: Any
    file: str


def is_cityscapes(path: str | Path) -> bool:
    """Say whether an id image's values are 1000 times a class, plus the object's number."""
    return bool(_CITYSCAPES.search(str(path)))


def read_instances(source: Source, classes: ObjectClasses, context: ReadContext) -> Source:
    """Turn a source whose records' labels are id images into one of boxes and masks."""
    labels = [r.label for split in source.splits for r in split.records if r.label]
    cityscapes = bool(labels) and all(is_cityscapes(label.path) for label in labels)
    warnings = list(source.warnings)
    if cityscapes:
        listed = [c for c in cityscapes_table().classes if int(c.source_id) >= _FIRST_THING]
    else:
        listed = [each for each in classes.table.classes if not is_background(each.name)]
    categories = [CategoryEntry(each.source_id, each.name) for each in listed]
    if not categories:
        categories = [CategoryEntry(1, "object")]
        warnings.append(
            "Each value but 0 in a label image is read as one object, of the class 'object'. If "
            "the values are classes, choose --recipe segmentation."
        )
    documents = {
        split.name: (split.own_name, _document(split, source.root, categories, classes, cityscapes))
        for split in source.splits
    }
    files: Collection[str | Path] = [
        *source.files,
        *classes.label_images.values(),
        *(path for label in labels for path in (label.path, *label.others)),
    ]
    read = read_source(source.root, documents, context, warnings, files)
    skipped = {split.name: split.skipped for split in source.splits}
    splits = [replace(split, skipped=skipped[split.name]) for split in read.splits]
    return replace(
        read, splits=splits, label_warnings=[*source.label_warnings, *read.label_warnings]
    )


def _document(
    split: SourceSplit,
    root: Path,
    categories: list[CategoryEntry],
    classes: ObjectClasses,
    cityscapes: bool,
) -> Document:
    def read(record: Record) -> tuple[tuple[int, int], list[_Object]] | Problem:
        if record.fault or not record.label:
            return record.fault or Problem(record.file, "missing label", "It has no id image.")
        try:
            return _objects(record.label, classes, cityscapes)
        except BadSample as error:
            return Problem(record.file, error.reason, error.detail)

    with strict_pillow(), ThreadPoolExecutor(min(usable_cores(), 16)) as pool:
        results = list(pool.map(read, split.records))
    images, origins, faults = [], [], {}
    annotations: list[Annotation] = []
    for place, (record, result) in enumerate(zip(split.records, results, strict=True)):
        file = os.path.relpath(record.path, root) if record.path else record.file
        if isinstance(result, Problem):
            faults[place] = result
            images.append(ImageEntry(record.file, file))
            continue
        images.append(ImageEntry(record.file, file, None, *result[0]))
        for each in result[1]:
            outline = {"size": each.rle["size"], "counts": each.rle["counts"].decode()}
            annotations.append(
                Annotation(
                    each.value,
                    record.file,
                    each.category,
                    each.crowd,
                    int(coco_mask.area(each.rle)),
                    as_raw(coco_mask.toBbox(each.rle).tolist()),
                    segmentation=msgspec.Raw(msgspec.json.encode(outline)),
                    ignore=each.crowd or None,
                )
            )
            origins.append(f"value {each.value} of {each.file}")
    digest = hashlib.sha256(msgspec.json.encode([images, annotations, categories])).hexdigest()
    return Document(
        split.file, digest, images, annotations, categories, origins, faults, root, own_ids=True
    )


def _objects(
    label: LabelFile, classes: ObjectClasses, cityscapes: bool
) -> tuple[tuple[int, int], list[_Object]]:
    """Return the size of a record's id images, and their objects. Raises BadSample."""
    objects, shapes = [], set()
    for path in map(Path, (label.path, *label.others)):
        file = os.path.join(os.path.dirname(label.file), path.name)
        ids = _read_ids(file, path)
        shapes.add(ids.shape)
        majority = _majority_classes(ids, file, path, classes) if classes.label_images else {}
        for value, rle in _encoded(ids, file):
            category: int | str | None = 1
            if cityscapes:
                category = value if value < 1000 else value // 1000
                if category < _FIRST_THING or category in _UNSCORED:
                    continue
            elif classes.table.classes:
                number = classes.by_file.get(path, majority.get(value))
                category = "none" if number is None else classes.table.classes[number].source_id
            objects.append(_Object(value, category, cityscapes and value < 1000, rle, file))
    if len(shapes) > 1:
        detail = f"The masks of {label.file} differ in size. Save them at the image's size."
        raise BadSample("wrong image size", detail)
    height, width = shapes.pop()
    return (width, height), objects


def _read_ids(file: str, path: Path) -> Array:
    """Return `(H, W)` ids, with 0 where there is no object."""
    image = open_label(file, str(path))
    if image.lossy:
        raise BadSample("lossy label", f"{file} is compressed with loss. Save the ids as PNG.")
    values = image.values
    if values.ndim == 3:
        colours = values[..., :3].astype(np.int32) * (values[..., 3:] > 0)
        grey = (colours == colours[..., :1]).all()
        return colours[..., 0] if grey else colours @ np.array([1, 256, 65536], np.int32)
    if values.dtype.kind == "f" and (values % 1).any():
        raise BadSample("unknown label ids", f"{file} has fractions. Save whole ids.")
    # In VOC's palette, 255 is the border around objects. In a binary mask it is the object.
    is_border = image.palette is not None and tuple(image.palette[IGNORE, :3]) == (224, 224, 192)
    return np.where(values == IGNORE, 0, values) if is_border else values.clip(0)


def _encoded(ids: Array, file: str) -> Iterator[tuple[int, Any]]:
    """Yield each id but 0 with its RLE, from one pass over the image."""
    height, width = ids.shape
    flat = ids.T.ravel()
    starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])
    runs = np.column_stack([starts, np.r_[starts[1:], flat.size]])
    order = np.argsort(flat[starts], kind="stable")
    values, firsts = np.unique(flat[starts][order], return_index=True)
    if len(values) > MAX_ROWS:
        detail = f"{file} has {len(values):,} values, past the limit of {MAX_ROWS:,} objects."
        raise BadSample("too many objects", f"{detail} Check that it is an id image.")
    for value, own in zip(values.tolist(), np.split(runs[order], firsts[1:]), strict=True):
        if value:
            counts = np.trim_zeros(np.diff(own.ravel(), prepend=0, append=flat.size), "b")
            rle: Any = {"size": [height, width], "counts": counts.tolist()}
            yield int(value), coco_mask.frPyObjects(rle, height, width)


def _majority_classes(ids: Array, file: str, path: Path, classes: ObjectClasses) -> dict[int, int]:
    """Return the class that most of each object's pixels have in the label image."""
    if not (label := classes.label_images.get(path)):
        raise BadSample("missing label", f"{file} has no label image that gives its classes.")
    tolerance = LabelSettings().colour_tolerance
    numbers = read_label(LabelFile(label.name, str(label), classes.table), tolerance, Counter())
    if numbers.shape != ids.shape:
        detail = f"{file} and its label image differ in size. Save them at the image's size."
        raise BadSample("wrong image size", detail)
    things = [n for n, each in enumerate(classes.table.classes) if not is_background(each.name)]
    inside = (ids > 0) & np.isin(numbers, things)
    pairs, counts = np.unique(
        ids[inside].astype(np.int64) << 8 | numbers[inside], return_counts=True
    )
    return {pair >> 8: pair & 255 for pair in pairs[np.argsort(counts, kind="stable")].tolist()}
