"""From each split's document to a source, for whatever the recipe reads."""

from pathlib import Path

from precomp.sources.coco_document import Document
from precomp.sources.keypoint_records import read_keypoints
from precomp.sources.object_records import read_objects
from precomp.sources.record import Source
from precomp.sources.terms import Terms


def read_source(
    root: Path, splits: dict[str, tuple[str, Document]], terms: Terms, warnings: list[str]
) -> Source:
    """`splits` has each one's own name and document."""
    empty = [name for name, (_, document) in splits.items() if not document.images]
    if len(empty) < len(splits):
        warnings = warnings + [f"Passed over: {splits[n][1].path} lists no images." for n in empty]
        splits = {name: split for name, split in splits.items() if name not in empty}
    read = read_keypoints if terms.recipe.reads == "keypoints" else read_objects
    parts, about_labels = read(splits, terms)
    return Source(root, parts, warnings, about_labels)
