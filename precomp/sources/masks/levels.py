"""Decide whether a dataset's grey masks hold class ids, or levels such as black and white."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from precomp.errors import DataError
from precomp.sources.classes.numbering import is_background
from precomp.sources.classes.table import ClassTable, numbered_table
from precomp.sources.masks.channels import is_common
from precomp.sources.masks.greys import DEEP_WHITE, SAME, WHITE, Tones
from precomp_schemas.manifest import Category

_TWO = Category("background", 0), Category("foreground", WHITE)
ADD_BACKGROUND = "The table seems to lack the background: add it as the first class."
_LEVEL_GAP = 24
"""With no table, values that all lie this far apart are levels, and not ids with gaps."""


class GreyCounts:
    """The greys of a dataset's masks are counted by file, so that one odd file is outvoted."""

    def __init__(self, masks: Iterable[Tones], enough: int | None = None) -> None:
        """Read all the masks, or stop after `enough` that are not blank."""
        self.non_blank = self.white = self.ones = 0
        """These count the masks that are not blank, that are 0 and 255, and that are 0 and 1."""
        self.files: Counter[int] = Counter()
        """This counts the masks that show each value."""
        self.values: set[int] = set()
        """This has every value of masks with hard edges, even those of single pixels."""
        self.mostly_zero = 0
        """This counts the masks whose commonest value is 0."""
        self.soft, self.complete, self.darkness = False, True, 0.0
        for tones in masks:
            self.files.update(tones.shown)
            self.soft |= tones.soft
            if not (tones.soft and WHITE in tones.shown):
                self.values.update(np.flatnonzero(tones.pixels).tolist())
            if tones.shown not in ({0}, {WHITE}) or tones.soft:
                self.non_blank += 1
                self.mostly_zero += int(tones.pixels.argmax() == 0)
                self.white += tones.shown - {0} == {WHITE}
                self.ones += tones.shown - {0} == {1}
                self.darkness += tones.pixels[:128].sum() / tones.pixels.sum() - 0.5
            if self.non_blank == enough:
                self.complete = False
                break

    def all_but_outliers(self, count: int) -> bool:
        """Return whether, beside `count` binary masks, those of other values are outliers."""
        others = self.non_blank - self.white - self.ones
        return count > 0 and not is_common(others, others + count)

    def levels(self) -> list[list[int]]:
        """Return the greys without those of one odd file, and then all of them."""
        merged: Counter[int] = Counter()
        for value, files in self.files.most_common():  # 127 here is 128 there.
            alike = (v for v in merged if abs(v - value) <= 3 and min(v, value) >= 32)
            merged[next(alike, value)] += files
        usual = [v for v, files in merged.items() if files > 1 or is_common(files, self.non_blank)]
        deep = any(value > WHITE for value in merged)
        return [
            sorted(DEEP_WHITE if deep and value == WHITE else value for value in each)
            for each in (usual, merged)
        ]


def fit_greys(
    counts: GreyCounts, table: ClassTable | None, listed: bool, ignore: Collection[int]
) -> tuple[ClassTable, list[str]]:
    """Return the table that the masks are read by, and notes for the user.

    `table` is the dataset's own if `listed`, and otherwise the default of its format, if any.
    """
    if two := _two_classes(counts, table, listed, ignore):
        dark, bright = two
        mixed = ", or hold 0 and 1," if counts.ones else ","
        note = (
            f"The labels are black and white{mixed} and are read as {dark.name} and {bright.name}."
        )
        levels = ClassTable(two, ids=((0, 0), (WHITE, 1)), grey_levels=True)
        return levels, [note]
    if table is None:
        return _without_table(counts)
    if listed and not table.colours and (found := _named_levels(counts, table, ignore)):
        return found, [_levels_note(found)]
    if listed:
        _check_background(counts, table, ignore)
    unclear = len(table.classes) == 2 and not (counts.complete or counts.files[WHITE])
    return replace(table, white_unclear=unclear and WHITE not in ignore), []


def _check_background(counts: GreyCounts, table: ClassTable, ignore: Collection[int]) -> None:
    """Refuse a table that lists only the objects, which would shift every class by one."""
    ids, count = sorted(value for value, _ in table.ids), len(table.classes)
    if has_background(table) or ids != list(range(count)) or count in ignore:
        return
    if (
        is_common(counts.files[count], counts.non_blank)
        and 2 * counts.mostly_zero > counts.non_blank
    ):
        raise DataError(
            f"are mostly 0 and have the id {count}, and the class table has only {count} classes, "
            f"from {table.classes[0].name!r} as 0. {ADD_BACKGROUND} If {count} marks unlabelled "
            f"pixels instead, add --set labels.ignore={count}."
        )


def has_background(table: ClassTable) -> bool:
    return any(is_background(each.name) for each in table.classes)


def _two_classes(
    counts: GreyCounts, table: ClassTable | None, listed: bool, ignore: Collection[int]
) -> tuple[Category, Category] | None:
    """Return the classes of black and of white, if the masks show no more than that."""
    ids = dict(table.ids) if table else {}
    classes = table.classes if table and listed else _TWO
    white = counts.all_but_outliers(counts.white) and WHITE not in ignore
    if (table and not listed) or len(classes) > 2 or ids.get(WHITE, 0) is None:
        # Beside masks of 0 and 1, these tables leave 255 as ignore.
        white = white and not is_common(counts.ones, counts.ones + counts.white)
    ones = (
        table is not None
        and len(classes) <= 2
        and 1 not in ids
        and counts.all_but_outliers(counts.ones)
    )
    if not white and not ones:
        return None
    colours = dict(table.colours) if table and listed else {}
    if len(classes) > 2:
        if (WHITE,) * 3 in colours or ids.get(WHITE, ids.get(DEEP_WHITE)) is not None:
            return None
        raise DataError(
            f"are black and white, and the class table has {len(classes)} classes. Give --classes "
            "a table of two, or one whose lines give ids, as in `255,name`. If white is ignore, "
            "add --set labels.ignore=255."
        )
    if len(classes) == 1:
        (only,) = classes
        if is_background(only.name):
            return only, _TWO[1]
        return _TWO[0], Category(only.name, only.source_id or WHITE)
    first, second = classes
    if colours.get((0, 0, 0)) is not None or colours.get((WHITE,) * 3) is not None:
        swapped = colours.get((0, 0, 0)) == 1 or colours.get((WHITE,) * 3) == 0
    else:
        background_last = is_background(second.name) and max(ids) == 1
        swapped = background_last and counts.darkness > 0 and not counts.ones
    return (second, first) if swapped else (first, second)


def _gap(levels: Sequence[int]) -> int:
    return int(np.diff(levels).min()) if len(levels) > 1 else 0


def _level_table(
    classes: Sequence[Category], levels: Sequence[int], void: Iterable[int] = ()
) -> ClassTable:
    ids = (*((level, n) for n, level in enumerate(levels)), *((level, None) for level in void))
    return ClassTable(tuple(classes), ids=ids, grey_levels=True)


def _levels_note(table: ClassTable) -> str:
    pairs = (f"{v} as {'ignore' if n is None else table.classes[n].name}" for v, n in table.ids)
    return f"The labels hold grey levels, which are read in this way: {', '.join(pairs)}."


def _named_levels(
    counts: GreyCounts, table: ClassTable, ignore: Collection[int]
) -> ClassTable | None:
    """Give the table's classes to the greys from dark to bright, if those are not its ids."""
    ids, count = [value for value, _ in table.ids], len(table.classes)
    usual, every = counts.levels()
    foreign = set(usual) - {*ids, *ignore, WHITE, DEEP_WHITE}
    if _gap(sorted(ids)) > 2 * SAME:  # The table gives the levels itself.
        near = all(min(abs(value - own) for own in ids) <= 3 for value in foreign)
        white = [(WHITE, None)] if WHITE in every and WHITE not in ids else []
        soft = near and bool(counts.soft or foreign)
        return replace(table, ids=(*table.ids, *white), grey_levels=True) if soft else None
    if not foreign and set(usual) - {*ids, WHITE}:  # Beside an ignored grey, white is a level.
        foreign = {WHITE}.intersection(usual).difference(ignore)
    if not foreign or max(ids) > count or any(0 < value <= max(ids) for value in usual):
        return None
    classes = table.classes
    if count == 1 and not is_background(classes[0].name):
        classes, count = (_TWO[0], Category(classes[0].name, max(usual))), 2
    ladder = np.linspace(0, DEEP_WHITE if max(usual) == DEEP_WHITE else WHITE, count).round()
    for found in (usual, every):
        void = [value for value in found if value in ignore and value not in ids]
        for levels in (found, [value for value in found if value not in void]):
            if len(levels) == count and _gap(levels) > SAME:
                return _level_table(classes, levels, (v for v in void if v not in levels))
    if all(abs(ladder - value).min() <= 1 for value in usual) and _gap(ladder.tolist()) > 2 * SAME:
        return _level_table(classes, ladder.astype(int).tolist())
    if _gap(usual) <= SAME:
        return None
    lacking = len(usual) == count + 1 and usual[0] == 0 and not has_background(table)
    raise DataError(
        f"hold the greys {', '.join(map(str, usual))}, and the class table has "
        f"{len(table.classes)} classes with the ids 0 to {max(ids)}. Give --classes a table whose "
        f"lines give ids, as in `{max(foreign)},name`, or add --set labels.ignore=GREY."
        + f" {ADD_BACKGROUND}"
        * lacking
    )


def _without_table(counts: GreyCounts) -> tuple[ClassTable, list[str]]:
    advice = "To name them, add --classes FILE. To ignore another, add --set labels.ignore=ID."
    levels = counts.levels()[0]
    if _gap(levels) >= _LEVEL_GAP and set(levels) - {0, WHITE, DEEP_WHITE}:
        names = [f"class_{level}" for level in levels]
        names = ["background", "foreground"] if len(levels) == 2 and not levels[0] else names
        table = _level_table(list(map(Category, names, levels)), levels)
        return table, [f"{_levels_note(table)} {advice}"]
    # A few pixels of the next id are a rare class, and a few of a far-off value are a slip.
    top = max(counts.files.keys() - {WHITE}, default=0)
    for value in sorted(counts.values - {WHITE, DEEP_WHITE}):
        top = max(top, value) if value < top + _LEVEL_GAP else top
    note = (
        f"There is no class table, so the {top + 1} classes are named by their ids, and only 255 "
        f"is ignored. {advice}"
    )
    return numbered_table([f"class_{n}" for n in range(top + 1)]), [note]
