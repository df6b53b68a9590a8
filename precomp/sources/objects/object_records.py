"""Make records of boxes, or of the outlines that a label map is painted from."""

import msgspec
import numpy as np

from precomp.geometry import Box
from precomp.sources.classes.numbering import ClassList, is_background
from precomp.sources.context import ReadContext
from precomp.sources.objects.attributes import apply_attributes
from precomp.sources.objects.by_image import (
    AnnotationIndex,
    category_key,
    flag,
    for_scoring,
    given_box,
    numbers,
)
from precomp.sources.objects.categories import (
    SharedClasses,
    as_category,
    category_colour,
    listed_categories,
)
from precomp.sources.objects.document import Annotation, Document
from precomp.sources.objects.regions import has_outline, outline_box
from precomp.sources.record import Record, Region, SourceSplit
from precomp_schemas.fixes import BOX_OUTSIDE
from precomp_schemas.manifest import Category
from precomp_schemas.recipe import IGNORE

_Object = tuple[int, Annotation, int | None]
"""An object has its place in the document, its annotation, and its class in the source."""


def read_objects(
    splits: dict[str, tuple[str, Document]], context: ReadContext
) -> tuple[list[SourceSplit], list[str]]:
    warnings = apply_attributes((document for _, document in splits.values()), context)
    shared = SharedClasses(
        {
            name: (d, {key: as_category(e) for key, e in listed_categories(d).items()})
            for name, (_, d) in splits.items()
        }
    )
    boxed, classes = "boxes" in context.annotations, context.classes
    if boxed:
        chosen = classes.add(shared.classes, shared.path, shared.unused)
        kinds = list(zip(chosen, classes.ids(chosen), strict=True))
    else:
        labels = _with_background(shared, classes)
    parts = []
    for name, (own_name, document) in splits.items():
        index, own = AnnotationIndex(document), shared.numbers[name]
        for key, entry in listed_categories(document).items():
            if (colour := category_colour(entry)) and not classes.drops(as_category(entry).name):
                context.add_colour((chosen if boxed else labels)[own[key]], colour)
        dropped = {key for key, n in own.items() if classes.drops(shared.classes[n].name)}
        by_image: list[list[_Object]] = [[] for _ in document.images]
        for n, place in index.annotations(dropped):
            annotation = document.annotations[n]
            category = own.get(category_key(annotation.category_id))
            if category is None:
                what = f"has the unlisted category {annotation.category_id!r}"
                index.drop(n, place, "unknown category", what)
            by_image[place].append((n, annotation, category))
        records = [
            _boxes(index, place, found, kinds, context.is_scored(name, splits), context)
            if boxed
            else _outlines(index, place, found, labels)
            for place, found in enumerate(by_image)
        ]
        parts.append(index.split(name, own_name, records))
        warnings += index.warnings
    notes = [_box_warning(document) for _, document in splits.values() if boxed]
    return parts, [*warnings, *filter(None, notes)]


def _box_warning(document: Document) -> str | None:
    """Return a warning if boxes do not fit their outlines, as when corners stand for sizes."""
    some = document.annotations[:: len(document.annotations) // 200 + 1]
    pairs = [(box, other) for a in some if (box := given_box(a)) and (other := _derived_box(a))]
    wrong = sum(
        abs(np.subtract(box, other)).max() > 0.25 * max(other[2:]) + 2 for box, other in pairs
    )
    if 2 * wrong <= len(pairs):
        return None
    return (
        f"In {document.path.name}, {wrong} of {len(pairs)} boxes that were compared do not fit "
        "their outlines. The boxes are used as given, except in batches with masks; without "
        '"bbox", they are made from the outlines.'
    )


def _with_background(shared: SharedClasses, classes: ClassList) -> list[int]:
    """Return the label of each of the source's classes, and last that of the background."""
    given = [each for each in shared.classes if is_background(each.name)][:1]
    taken = any(str(each.source_id) == "0" for each in shared.classes)
    background = given[0] if given else Category("background", -1 if taken else 0)
    listed = (background, *(each for each in shared.classes if each != background))
    labels = dict(zip(listed, classes.labels(listed, shared.path), strict=True))
    return [IGNORE if (n := labels[each]) is None else n for each in (*shared.classes, background)]


def _outlines(
    index: AnnotationIndex, place: int, found: list[_Object], labels: list[int]
) -> Record:
    regions = [Region(b"", None, labels[-1])]  # The background.
    for n, annotation, category in found:
        outline = bytes(annotation.segmentation)
        if category is not None and not has_outline(outline):
            index.drop(n, place, "no outline", "has no polygon or RLE, so its box is ignored")
        label = IGNORE if category is None or flag(annotation.iscrowd) else labels[category]
        regions.append(Region(outline, given_box(annotation), label))
    return index.record(place, regions=tuple(regions))


def _boxes(
    index: AnnotationIndex,
    place: int,
    found: list[_Object],
    kinds: list[tuple[int | None, int | str | None]],
    is_scored: bool,
    context: ReadContext,
) -> Record:
    """`kinds` has the number and the id of what each of the source's classes becomes."""
    in_shares = index.document.in_shares
    size = (1, 1) if in_shares else index.size(place)
    recipe, masks = context.recipe, "masks" in context.annotations
    keep_difficult = recipe.yolo.keep_difficult if recipe.yolo else not recipe.crop
    ignored: list[tuple[float, float, float, float, int | None]] = []
    rows, origins, outlines, scored = [], [], [], []
    for position, (n, annotation, category) in enumerate(found):
        box = given_box(annotation)
        if category is None:
            if box:
                ignored.append((box[0], box[1], box[0] + box[2], box[1] + box[3], 0))
            continue
        if box is None and (masks or not any(numbers(annotation.bbox))):  # Zeros are a placeholder.
            box = _derived_box(annotation)
        if box is None:
            index.drop(n, place, "empty box", "has no box of four numbers with an area")
            continue
        x, y, width, height = box
        if x + width <= 0 or y + height <= 0 or (size and (x >= size[0] or y >= size[1])):
            index.drop(n, place, BOX_OUTSIDE, "lies wholly outside its image")
            continue
        row = x, y, x + width, y + height, kinds[category][0]
        outline = bytes(annotation.segmentation) if masks else b""
        if flag(annotation.iscrowd) or (flag(annotation.difficult) and not keep_difficult):
            ignored.append(row)
        elif masks and not has_outline(outline):
            index.drop(n, place, "no outline", "has no polygon or RLE, so its box is ignored")
            ignored.append(row)
        else:
            rows.append(row)
            origins.append((index.source_id(n), position))
            outlines.append(outline)
        if is_scored:
            scored.append(for_scoring(annotation, kinds[category][1], box))
            if masks:
                scored[-1]["segmentation"] = msgspec.Raw(outline if has_outline(outline) else b"[]")
    return index.record(
        place,
        boxes=np.array(rows, np.float64).reshape(-1, 5),
        ignore_boxes=tuple(ignored) if recipe.crop else (),
        origins=tuple(origins) if recipe.crop else (),
        outlines=tuple(outlines) if masks else (),
        in_shares=in_shares,
        annotations=msgspec.json.encode(scored),
    )


def _derived_box(annotation: Annotation) -> Box | None:
    box = outline_box(bytes(annotation.segmentation))
    return box if box and box[2] > 0 and box[3] > 0 else None
