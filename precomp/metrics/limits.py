"""Only so many detections are kept for an image."""

from collections.abc import Iterable

from precomp_schemas.manifest import Layout

COCO_PEOPLE, COCO_BOXES = 20, 100
"""COCO's challenges have these limits."""


def most_objects(layouts: Iterable[Layout]) -> int:
    """Return the most people or boxes that a sample of these splits has."""
    fields = (field for layout in layouts for field in layout.fields)
    return max((f.most_objects for f in fields if f.name in ("keypoints", "boxes")), default=0)


def detection_limit(objects: int, usual: int) -> int:
    """Return the usual limit if it holds so many objects, else room for as many false ones."""
    return usual if objects <= usual else 2 * objects
