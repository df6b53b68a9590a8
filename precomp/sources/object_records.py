"""Records of boxes, or of the outlines that a label map is painted from."""

import msgspec
import numpy as np

from precomp.geometry import Box
from precomp.sources.classes import ClassTable
from precomp.sources.coco_document import Annotation, Document
from precomp.sources.listing import Listing, category_key, flag, for_scoring, given_box, numbers
from precomp.sources.object_classes import SharedClasses, as_category, listed_categories
from precomp.sources.record import Record, Region, SourceSplit
from precomp.sources.regions import has_outline, outline_box
from precomp.sources.splits import TRAIN
from precomp.targets.choice import Vocabulary
from precomp_schemas.manifest import Category
from precomp_schemas.recipe import IGNORE, Recipe


def read_objects(
    splits: dict[str, tuple[str, Document]], recipe: Recipe
) -> tuple[Vocabulary, list[SourceSplit], list[str]]:
    shared = SharedClasses(
        {
            name: (d.path, {key: as_category(e) for key, e in listed_categories(d).items()})
            for name, (_, d) in splits.items()
        }
    )
    classes = shared.classes
    labels: list[int] = []
    if recipe.labels:
        classes, labels = _with_background(classes, recipe.labels.ignore)
    parts = []
    for name, (own_name, document) in splits.items():
        listing = Listing(document)
        by_image: list[list[tuple[int, Annotation, int | None]]] = [[] for _ in document.images]
        for n, place in listing.annotations():
            annotation = document.annotations[n]
            category = shared.numbers[name].get(category_key(annotation.category_id))
            if category is None:
                what = f"has the unlisted category {annotation.category_id!r}"
                listing.drop(n, place, "unknown category", what)
            by_image[place].append((n, annotation, category))
        records = [
            _boxes(listing, place, found, classes, name == TRAIN, recipe.yolo.keep_difficult)
            if recipe.yolo
            else _outlines(listing, place, found, labels)
            for place, found in enumerate(by_image)
        ]
        parts.append(listing.split(name, own_name, records))
    notes = [_disagreement(document) for _, document in splits.values() if recipe.yolo]
    return Vocabulary(classes=classes), parts, list(filter(None, notes))


def _disagreement(document: Document) -> str | None:
    """Converters get boxes wrong in ways that outlines show, such as corners in place of sizes."""
    some = document.annotations[:: len(document.annotations) // 200 + 1]
    pairs = [(box, other) for a in some if (box := given_box(a)) and (other := _derived_box(a))]
    wrong = sum(
        abs(np.subtract(box, other)).max() > 0.25 * max(other[2:]) + 2 for box, other in pairs
    )
    if 2 * wrong <= len(pairs):
        return None
    return (
        f"In {document.path}, {wrong} of {len(pairs)} boxes that were compared do not fit their "
        'outlines. The boxes are used as given; without "bbox", they are made from the outlines.'
    )


def _with_background(
    classes: tuple[Category, ...], ignore: tuple[str | int, ...]
) -> tuple[tuple[Category, ...], list[int]]:
    """A label map's classes. Then the label of each category, and last that of the background."""
    given = [each for each in classes if each.name.strip("_").lower() == "background"][:1]
    taken = any(each.source_id == 0 for each in classes)
    background = given[0] if given else Category("background", -1 if taken else 0)
    listed = (background, *(each for each in classes if each != background))
    kept = ClassTable(listed).without(ignore).classes
    labels = {category: n for n, category in enumerate(kept)}
    return kept, [labels.get(category, IGNORE) for category in (*classes, background)]


def _outlines(
    listing: Listing, place: int, found: list[tuple[int, Annotation, int | None]], labels: list[int]
) -> Record:
    regions = [Region(b"", None, labels[-1])]  # The background.
    for n, annotation, category in found:
        outline = bytes(annotation.segmentation)
        if category is not None and not has_outline(outline):
            listing.drop(n, place, "no outline", "has no polygon or RLE, so its box is ignored")
        label = IGNORE if category is None or flag(annotation.iscrowd) else labels[category]
        regions.append(Region(outline, given_box(annotation), label))
    return listing.record(place, regions=tuple(regions))


def _boxes(
    listing: Listing,
    place: int,
    found: list[tuple[int, Annotation, int | None]],
    classes: tuple[Category, ...],
    training: bool,
    keep_difficult: bool,
) -> Record:
    in_shares = listing.document.in_shares
    size = (1, 1) if in_shares else listing.size(place)
    rows, scored = [], []
    for n, annotation, category in found:
        if category is None:
            continue
        box = given_box(annotation)
        if box is None and not numbers(annotation.bbox):
            box = _derived_box(annotation)
        if box is None:
            listing.drop(n, place, "empty box", "has no box of four numbers with an area")
            continue
        x, y, width, height = box
        if x + width <= 0 or y + height <= 0 or (size and (x >= size[0] or y >= size[1])):
            listing.drop(n, place, "box outside the image", "lies wholly outside its image")
            continue
        if not flag(annotation.iscrowd) and (keep_difficult or not flag(annotation.difficult)):
            rows.append((x, y, x + width, y + height, category))
        if not training:
            scored.append(for_scoring(annotation, classes[category].source_id, box))
    return listing.record(
        place,
        boxes=np.array(rows, np.float64).reshape(-1, 5),
        in_shares=in_shares,
        annotations=msgspec.json.encode(scored),
    )


def _derived_box(annotation: Annotation) -> Box | None:
    box = outline_box(bytes(annotation.segmentation))
    return box if box and box[2] > 0 and box[3] > 0 else None
