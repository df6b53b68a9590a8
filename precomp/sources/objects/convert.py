"""Make a source from each split's document, for whatever the recipe reads."""

from collections.abc import Collection
from pathlib import Path

from precomp.sources.context import ReadContext
from precomp.sources.objects.document import Document
from precomp.sources.objects.keypoint_records import read_keypoints
from precomp.sources.objects.object_records import read_objects
from precomp.sources.record import Source


def read_source(
    root: Path,
    splits: dict[str, tuple[str, Document]],
    context: ReadContext,
    warnings: list[str],
    files: Collection[str | Path] = (),
) -> Source:
    """Read each split's own name and document. `files` are the label files behind them."""
    empty = [name for name, (_, document) in splits.items() if not document.images]
    if len(empty) < len(splits):
        warnings = warnings + [f"Passed over: {splits[n][1].path} lists no images." for n in empty]
        splits = {name: split for name, split in splits.items() if name not in empty}
    read = read_keypoints if "keypoints" in context.annotations else read_objects
    parts, about_labels = read(splits, context)
    # Lists of images are left to the audit, which checks that each of their names is used.
    whole = [document.path for _, document in splits.values() if not document.folder]
    return Source(root, parts, warnings, about_labels, files=[*whole, *files])
