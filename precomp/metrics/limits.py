"""How many detections are kept for an image."""

from precomp_schemas.manifest import BoxesField, Layout, Manifest, PointsField

COCO_PEOPLE, COCO_BOXES = 20, 100
"""The limits of COCO's challenges."""


def most_objects(manifest: Manifest) -> int:
    """The most people or boxes that a sample of any split has."""
    return max((most_in_split(split.layout) for split in manifest.splits.values()), default=0)


def most_in_split(layout: Layout) -> int:
    """The most people or boxes that a sample of one split has."""
    labelled = [field for field in layout.fields if field.name in ("keypoints", "boxes")]
    return max((f.rows for f in labelled if isinstance(f, PointsField | BoxesField)), default=0)


def detection_limit(objects: int, usual: int) -> int:
    """The usual limit if it holds so many objects, else twice as many, for false positives."""
    return usual if objects <= usual else 2 * objects
