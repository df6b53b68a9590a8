"""The class table of a folder of label images: given, found beside them, or told from them."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np

from precomp.errors import DataError
from precomp.machine import usable_cores
from precomp.sources.class_files import USUAL_NAMES, read_class_table
from precomp.sources.classes import ClassTable, cityscapes_table, numbered_table, voc_table
from precomp.sources.images import strict_pillow
from precomp.sources.label_images import as_ids, classify, read_values
from precomp.sources.places import child
from precomp.sources.record import BadSample, LabelFile
from precomp_schemas.manifest import Category
from precomp_schemas.recipe import IGNORE


def find_table(
    given: str | None, folders: list[Path], labels: list[Path], usual: ClassTable | None = None
) -> tuple[ClassTable, list[str]]:
    """The table, and warnings. `usual` serves where there is no file."""
    train_ids = "trainid" in labels[0].stem.lower()
    if given in ("voc", "cityscapes"):
        return voc_table() if given == "voc" else cityscapes_table(train_ids), []
    found = (child(folder, *USUAL_NAMES) for folder in folders)
    if file := Path(given).expanduser() if given else next(filter(None, found), None):
        return read_class_table(file)
    if usual:
        return usual, []
    if "_gtfine_" in labels[0].name.lower() or "_gtcoarse_" in labels[0].name.lower():
        return cityscapes_table(train_ids), []
    return _from_the_labels(labels)


def _from_the_labels(labels: list[Path]) -> tuple[ClassTable, list[str]]:
    def ids_in(path: Path) -> set[int] | None:
        try:
            ids = as_ids(read_values(LabelFile(path.name, str(path))))
        except BadSample:  # The build lists it.
            return set()
        return (
            None
            if ids is None
            else set(np.flatnonzero(np.bincount(ids.ravel().clip(0, 2**16))).tolist())
        )

    present: set[int] = set()
    with strict_pillow(), ThreadPoolExecutor(usable_cores()) as pool:
        for start in range(0, len(labels), 64):
            some = labels[start : start + 64]
            for path, ids in zip(some, pool.map(ids_in, some), strict=True):
                if ids is None:
                    return _known_palette(path, labels)
                present |= ids
    if present == {0, IGNORE}:
        classes = Category("background", 0), Category("foreground", IGNORE)
        note = "The labels hold only 0 and 255, so they are read as background and foreground."
        return ClassTable(classes, (), ((0, 0), (IGNORE, 1))), [note]
    count = max(present - {IGNORE}, default=0) + 1
    note = (
        f"There is no class table, so the {count} classes are named by their ids, and only 255 is "
        "ignored. To name them, add --classes FILE. To ignore another, add "
        "--set labels.ignore=ID."
    )
    return numbered_table([f"class_{n}" for n in range(count)]), [note]


def _known_palette(colourful: Path, labels: list[Path]) -> tuple[ClassTable, list[str]]:
    sample = []
    for path in (colourful, *labels[:: len(labels) // 16 + 1]):
        with suppress(BadSample):
            sample.append(read_values(LabelFile(path.name, str(path)), as_colours=True))
    for name, table in (("voc", voc_table()), ("cityscapes", cityscapes_table())):
        if all(values.ndim == 3 and not classify(values, table, 0)[2] for values in sample):
            return table, [
                "There is no class table, and the labels' colours are all in the palette of "
                f"{name}, so its classes are used. For others, add --classes FILE."
            ]
    raise DataError(
        f"{colourful} is in colour, and there is no class table. Give one with --classes: a file "
        "with lines of name,r,g,b, or `voc` or `cityscapes`."
    )
