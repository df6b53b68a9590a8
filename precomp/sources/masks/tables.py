"""The class table of label images is given, found beside them, or inferred from them."""

from collections.abc import Callable, Collection, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from precomp.errors import DataError
from precomp.images.photos import strict_pillow
from precomp.kernels.cores import usable_cores
from precomp.sources.classes.files import USUAL_NAMES, read_class_table
from precomp.sources.classes.table import (
    ClassTable,
    Encoding,
    cityscapes_table,
    voc_table,
    with_occluded,
)
from precomp.sources.files.listing import child
from precomp.sources.masks.channels import LabelImage, detect_encoding, is_common
from precomp.sources.masks.decoding import all_known, open_label
from precomp.sources.masks.greys import Tones, find_tones
from precomp.sources.masks.ids_or_colours import coloured_forms
from precomp.sources.masks.levels import GreyCounts, fit_greys, has_background
from precomp.sources.record import BadSample
from precomp_schemas.recipe import IGNORE

T = TypeVar("T")

_SAMPLE = 64
"""This many labels that are not blank show a dataset's encoding, and confirm its table."""
_SAMPLE_PIXELS = 2**24
"""Fewer labels show the encoding once they have this many pixels."""
_SAMPLE_OF_TWO = 1024
"""This many confirm a table of two classes, whose masks may mix 0 and 1 with 0 and 255."""


def find_table(
    given: str | None,
    folders: list[Path],
    labels: list[Path],
    usual: ClassTable | None = None,
    ignore: Sequence[str | int] = (),
) -> tuple[ClassTable, list[str]]:
    """Return the table that `labels` are read by, and warnings.

    `usual` serves where there is no file, and `ignore` is the recipe's `labels.ignore`.
    """
    labels = _spread(labels)
    listed, warnings, built_in = listed_table(given, folders, labels[0])
    if listed and not listed.ids:
        return with_occluded(listed), warnings

    with closing(_sample(labels)) as images:
        encoding, in_colour = detect_encoding(images, listed)
    ignored = {value for value in ignore if isinstance(value, int)}
    table, notes = listed or usual, list[str]()
    if encoding.alpha and table and has_background(table):
        table = replace(table, colours=())  # The background is transparent, whatever its colour.
    if in_colour and not encoding.alpha:
        table, notes = _for_colours(table, labels, encoding)
        table = replace(table, white_unclear=len(table.classes) == 2 and IGNORE not in ignored)
    elif not (table and built_in):
        table, notes = _for_greys(table, listed is not None, labels, encoding, ignored)
    assert table
    if encoding.alpha or encoding.tint:
        table = replace(table, colours=())
        how = "Labels in shades of one colour are read by their brightest channel."
        notes = ["Transparent labels are read by their alpha." if encoding.alpha else how, *notes]
    table = replace(table, encoding=encoding)
    if table.colours:
        with closing(_sample(labels)) as images:
            table = replace(table, coloured=coloured_forms(images, table))
    return table, warnings + notes


def binary_encoding(labels: list[Path]) -> Encoding | None:
    """Return how these labels keep their values, or None if a sample shows they are not binary."""
    labels = _spread(labels)
    with closing(_sample(labels)) as images:
        encoding, in_colour = detect_encoding(images, None)
    if in_colour and not encoding.alpha:
        return None
    with closing(read_each(labels, partial(_tones, encoding))) as masks:
        counts = GreyCounts(masks, 4 * _SAMPLE)
    return encoding if counts.all_but_outliers(counts.white + counts.ones) else None


def _spread(labels: list[Path]) -> list[Path]:
    """Reorder the labels so that any prefix is spread out, since neighbours are often alike."""
    step = len(labels) // _SAMPLE + 1
    return [path for start in range(step) for path in labels[start::step]]


def _tones(encoding: Encoding, image: LabelImage) -> Tones | None:
    values = image.greys(encoding)
    return None if values is None else find_tones(values, image.lossy)


def listed_table(
    given: str | None, folders: list[Path], label: Path
) -> tuple[ClassTable | None, list[str], bool]:
    """Return the table that the user or the dataset names, warnings, and whether it is built in."""
    found = (child(folder, *USUAL_NAMES) for folder in folders)
    file = Path(given).expanduser() if given else next(filter(None, found), None)
    cityscapes = any(word in label.name.lower() for word in ("_gtfine_", "_gtcoarse_"))
    if given == "voc":
        return voc_table(), [], True
    if given == "cityscapes" or (cityscapes and not file):
        return cityscapes_table("trainid" in label.stem.lower()), [], True
    return (*read_class_table(file), False) if file else (None, [], False)


def _for_greys(
    table: ClassTable | None,
    listed: bool,
    labels: list[Path],
    encoding: Encoding,
    ignore: Collection[int],
) -> tuple[ClassTable, list[str]]:
    """Fit the table to a sample of the masks, or to all if there is none or it does not fit."""

    def fit(enough: int | None) -> tuple[ClassTable, list[str]]:
        with closing(read_each(labels, partial(_tones, encoding))) as masks:
            return fit_greys(GreyCounts(masks, enough), table, listed, ignore)

    if table:
        with suppress(DataError):
            return fit(_SAMPLE_OF_TWO if len(table.classes) <= 2 else _SAMPLE)
    try:
        return fit(None)
    except DataError as error:
        raise DataError(f"The labels in {labels[0].parent} {error}") from None


def read_each(
    labels: list[Path], use: Callable[[LabelImage], T | None]
) -> Generator[T, None, None]:
    """Yield what `use` makes of each readable label, in order, unless that is None."""

    def read(path: Path) -> T | None:
        with suppress(BadSample):  # The build lists it.
            return use(open_label(path.name, str(path)))
        return None

    threads = min(usable_cores(), 16)
    with strict_pillow(), ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(labels), 2 * threads):
            found = list(pool.map(read, labels[start : start + 2 * threads]))
            yield from (each for each in found if each is not None)


def _sample(labels: list[Path]) -> Generator[LabelImage, None, None]:
    """Yield the first labels that are not blank."""
    with closing(read_each(labels, lambda image: None if image.blank else image)) as images:
        pixels = 0
        for count, image in enumerate(images, 1):
            yield image
            pixels += image.values.shape[0] * image.values.shape[1]
            if count == _SAMPLE or (count >= _SAMPLE // 4 and pixels > _SAMPLE_PIXELS):
                return


def _for_colours(
    table: ClassTable | None, labels: list[Path], encoding: Encoding
) -> tuple[ClassTable, list[str]]:
    """Give a table with no colours those of VOC, as labelme does, if the labels have them."""
    if table and table.colours:
        return table, []
    palettes = {"voc": voc_table(), "cityscapes": cityscapes_table()}
    if table:
        numbered = [c.source_id for c in table.classes] == list(range(len(table.classes)))
        palettes = {"voc": voc_table([c.name for c in table.classes])} if numbered else {}
    for name, palette in palettes.items():
        with closing(_sample(labels)) as images:
            coloured = (image for image in images if image.greys(encoding) is None)
            fits = [all_known(image.colours(encoding), palette) for image in coloured]
        if not is_common(fits.count(False), len(fits)):
            return palette, [
                f"No table gives the labels' colours, and they are in the palette of {name}, so "
                "that is used. For another, add --classes FILE with lines of name,r,g,b.",
            ]
    raise DataError(
        f"The labels in {labels[0].parent} are in colour, and no class table gives colours. Give "
        "one with --classes: a file with lines of name,r,g,b, or `voc` or `cityscapes`."
    )
