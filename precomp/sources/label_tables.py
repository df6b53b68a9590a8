"""The class table of a folder of label images: given, found beside them, or told from them."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from precomp.arrays import Array, Ints
from precomp.errors import DataError
from precomp.machine import usable_cores
from precomp.photos import strict_pillow
from precomp.sources.class_files import USUAL_NAMES, read_class_table
from precomp.sources.classes import (
    ClassTable,
    cityscapes_table,
    numbered_table,
    threshold_table,
    voc_table,
)
from precomp.sources.label_images import classify, open_label
from precomp.sources.label_meaning import LabelImage, coloured_forms
from precomp.sources.places import child
from precomp.sources.record import BadSample
from precomp_schemas.manifest import Category
from precomp_schemas.recipe import IGNORE

_TWO = Category("background", 0), Category("foreground", IGNORE)


def find_table(
    given: str | None, folders: list[Path], labels: list[Path], usual: ClassTable | None = None
) -> tuple[ClassTable, list[str]]:
    """The table, and warnings. `usual` serves where there is no file."""
    table, warnings = _find(given, folders, labels, usual)
    if table.ids and table.colours:
        step = len(labels) // 32 + 1  # Spread out, since neighbours are often alike.
        with closing(_opened([p for start in range(step) for p in labels[start::step]])) as images:
            table = replace(table, coloured=coloured_forms(images, table))
    return table, warnings


def _find(
    given: str | None, folders: list[Path], labels: list[Path], usual: ClassTable | None
) -> tuple[ClassTable, list[str]]:
    train_ids = "trainid" in labels[0].stem.lower()
    if given in ("voc", "cityscapes"):
        return voc_table() if given == "voc" else cityscapes_table(train_ids), []
    found = (child(folder, *USUAL_NAMES) for folder in folders)
    file = Path(given).expanduser() if given else next(filter(None, found), None)
    if not file and any(word in labels[0].name.lower() for word in ("_gtfine_", "_gtcoarse_")):
        return cityscapes_table(train_ids), []
    listed, warnings = read_class_table(file) if file else (None, [])
    table = listed or usual

    counts = _count_ids(labels, only_while_two=table is not None)
    if counts is None:
        return _for_colours(table, labels, warnings)
    if _black_and_white(counts):
        classes = listed.classes if listed else _TWO
        # A table of colours says itself which is which.
        told = listed and (255, 255, 255) in dict(listed.colours) and not counts[1:255].any()
        if len(classes) == 2 and not told:
            dark, bright = classes
            note = f"The labels are black and white, and are read as {dark.name} and {bright.name}."
            return threshold_table(dark, bright), [*warnings, note]
        if file and listed and not listed.colours and IGNORE not in dict(listed.ids):
            warnings.append(
                f"The labels hold only 0 and 255, so all but one class of {file.name} is absent."
            )
    if table:
        return table, warnings
    counts[IGNORE] = 0
    count = int(np.flatnonzero(counts).max(initial=0)) + 1
    note = (
        f"There is no class table, so the {count} classes are named by their ids, and only 255 is "
        "ignored. To name them, add --classes FILE. To ignore another, add --set labels.ignore=ID."
    )
    return numbered_table([f"class_{n}" for n in range(count)]), [note]


def _black_and_white(counts: Ints) -> bool:
    """With edges that may be soft, or blurred by JPEG."""
    soft = np.count_nonzero(counts[128:255]) >= 8
    extremes = counts[:8].sum() + counts[248:256].sum()
    pure = not counts[1:255].any() and not counts[256:].any()
    return bool(counts[248:256].any() and (pure or (soft and extremes >= 0.9 * counts.sum())))


def _count_ids(labels: list[Path], only_while_two: bool) -> Ints | None:
    """The pixels of each id, or None if a label is in colour."""
    counts = np.zeros(2**16 + 1, np.int64)
    with closing(_opened(labels)) as images:
        for image in images:
            if (ids := image.ids()) is None:
                return None
            found = np.bincount(ids.ravel().astype(np.int64).clip(0, 2**16))
            counts[: len(found)] += found
            if only_while_two and counts[1:].any() and not _black_and_white(counts):
                break
    return counts


def _opened(labels: list[Path]) -> Generator[LabelImage, None, None]:
    def read(path: Path) -> LabelImage | None:
        with suppress(BadSample):  # The build lists it.
            return open_label(path.name, str(path))
        return None

    threads = min(usable_cores(), 16)
    with strict_pillow(), ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(labels), 2 * threads):
            yield from filter(None, list(pool.map(read, labels[start : start + 2 * threads])))


def _for_colours(
    table: ClassTable | None, labels: list[Path], warnings: list[str]
) -> tuple[ClassTable, list[str]]:
    """A table with no colours takes VOC's, as labelme does, if those are the labels'."""
    if table and table.colours:
        return table, warnings
    sample: list[Array] = [each.colours() for each in _opened(labels[:: len(labels) // 16 + 1])]
    palettes = {"voc": voc_table(), "cityscapes": cityscapes_table()}
    if table:
        numbered = [c.source_id for c in table.classes] == list(range(len(table.classes)))
        palettes = {"voc": voc_table([c.name for c in table.classes])} if numbered else {}
    for name, palette in palettes.items():
        if sample and not any(classify(colours, palette, 0)[2] for colours in sample):
            return palette, [
                *warnings,
                f"No table gives the labels' colours, and all are in the palette of {name}, so "
                "that is used. For another, add --classes FILE with lines of name,r,g,b.",
            ]
    raise DataError(
        f"The labels in {labels[0].parent} are in colour, and no class table gives colours. Give "
        "one with --classes: a file with lines of name,r,g,b, or `voc` or `cityscapes`."
    )
