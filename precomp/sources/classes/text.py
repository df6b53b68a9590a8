"""Read class tables from plain text: a name a line, CSV, or CVAT's labelmap.txt."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import repeat, takewhile

from precomp.sources.classes.rows import Row, find_columns, parse_colour, parse_id, row_from_cells
from precomp.sources.files.jsonfile import number

Line = tuple[str, str]
"""A line has its place, for messages, and its text."""

# Datasets of characters have classes such as `#` and `#1`, so a comment needs words, or is a rule.
_COMMENT = re.compile(r"#+\s+.*[^\W\d_].*|#[^\W\d_]+(\s+[^\W\d_].*|:.*)|#[#=\s-]{2,}")
_CVAT_LINE = re.compile(r"[^:]*:(\s*\d+([,;\s]+\d+){2}\s*)?:.*")
_HEX_COLOUR = re.compile(r"#[0-9a-fA-F]{6}\b")
_NO_HEADING = re.compile(r"|Unnamed: [\d.]+")
"""This matches the heading of pandas' row index, as saved once and as saved again."""
_MARKDOWN_RULE = re.compile(r"[|: -]{3,}")
_WORD = re.compile(r'"[^"]*"|[^\s,;|:()\[\]"]+')


def class_lines(text: str, suffix: str) -> list[Line]:
    """Return the lines that are not blank, a comment, or a spreadsheet's empty row."""
    found = []
    for n, line in enumerate(map(str.strip, text.split("\n")), 1):
        comment = _COMMENT.fullmatch(line) and not _HEX_COLOUR.match(line)
        punctuation = len(line) == 1 and suffix != ".csv"
        if punctuation or (line.strip(",;\t| ") and not comment and line[:-1] != "sep="):
            found.append((f"line {n}", line))
    return found


def text_rows(lines: list[Line], suffix: str) -> Iterator[Row]:
    if lines and all(_CVAT_LINE.fullmatch(line) for _, line in lines):
        for where, line in lines:  # CVAT's labelmap.txt.
            name, colour = line.split(":")[:2]
            yield Row(where, name, None, (parse_colour(colour, where),) if colour else ())
    elif lines and all(line.strip('"').endswith("::") for _, line in lines):
        raise ValueError("its lines end as those of CVAT do, and are not all `name:r,g,b::`")
    elif (rows := _rows_beside_index(lines)) or (
        rows := _rows_under_headings(lines, suffix)
    ) is not None:
        yield from rows
    elif suffix == ".names" or not any(re.search(r"\d", line) for _, line in lines):
        yield from (Row(where, _unquoted(line)) for where, line in lines)
    else:
        yield from _rows_without_headings(lines)


def _unquoted(name: str) -> str:
    return name[1:-1] if len(name) > 2 and name[0] == name[-1] == '"' else name


def _rows_beside_index(lines: list[Line]) -> list[Row] | None:
    """Read a table that has pandas' row index, or pandas' numbers in place of headings."""
    lines = [line for line in lines if not _MARKDOWN_RULE.fullmatch(line[1])]
    places = [where for where, _ in lines[1:]]
    for separator in "\t;|, " if places else ():
        headings, *rows = (_cells(line.strip("|"), separator) for _, line in lines)
        if len({len(row) for row in rows}) > 1:
            continue
        numeric = [all(number(c).is_integer() for c in cells) for cells in zip(*rows, strict=True)]
        named = [heading for heading in headings if not _NO_HEADING.fullmatch(heading)]
        numbered = named == [str(n) for n in range(len(named))] and not all(numeric)
        columns = find_columns(headings, rows[0])
        # A tab or spaces stood before the first heading, and were stripped.
        shifted = len(numeric) == len(headings) + 1 and rows[0][-1]
        if shifted and (numeric[0] or separator == "\t") and (columns or (numbered and numeric[0])):
            headings = ["", *headings]
            columns = find_columns(headings, rows[0])
        if not named or len(headings) != len(numeric):
            continue
        blank = takewhile(lambda n: _NO_HEADING.fullmatch(headings[n]), range(len(headings)))  # noqa: B023
        index = [n for n in blank if all(row[n] for row in rows)]
        if not (index or (numbered and len(named) > 1)):
            continue
        counters = [n for n in index if numeric[n]]
        others = [n for n in range(len(headings)) if n not in (*counters, *columns.values())]
        if columns:
            if texts := [n for n in others if not numeric[n] and rows[0][n]]:
                columns.setdefault("name", texts[0])
            found = list(map(row_from_cells, rows, repeat(columns), places, repeat("")))
        elif len(others) == 1:
            found = [Row(where, row[others[0]]) for where, row in zip(places, rows, strict=True)]
        else:
            texts_ = (",".join(f'"{row[n]}"' for n in others) for row in rows)
            found = list(_rows_without_headings(list(zip(places, texts_, strict=True))))
        if found[0].id is None and not found[0].colours:
            check_row_index([row[n] for n in counters[-1:] for row in rows])
        return found
    return None


def check_row_index(index: Sequence[object]) -> None:
    """Refuse a row index that numbers the classes otherwise than their order does."""
    if list(map(number, index)) != list(range(len(index))):
        raise ValueError(
            "its row index does not count from 0 in order, and may or may not hold the ids. If it "
            "does, name that column id. If not, save the table without it, as with index=False"
        )


def _rows_under_headings(lines: list[Line], suffix: str) -> list[Row] | None:
    for start in range(min(len(lines), 4)):  # A title may stand above the headings.
        for separator in "\t;|, ":
            table = [_cells(line, separator) for _, line in lines[start:]]
            columns = find_columns(table[0], table[1] if len(table) > 1 else [])
            lone = len(table[0]) == 1 and suffix == ".csv" and separator == ","
            # Under a lone heading, numbers are ids and not names.
            headed = "name" in columns and (len(columns) > 1 or lone)
            if headed or (start == 0 and len(table[0]) == 1 and _are_ids(columns, table[1:])):
                return [
                    row_from_cells(cells, columns, where, "")
                    for (where, line), cells in zip(lines[start + 1 :], table[1:], strict=True)
                    if not _MARKDOWN_RULE.fullmatch(line)
                ]
    return None


def _are_ids(columns: dict[str, int], rows: list[list[str]]) -> bool:
    return "id" in columns and all(len(row) == 1 and number(row[0]).is_integer() for row in rows)


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _rows_without_headings(lines: list[Line]) -> Iterator[Row]:
    rows = [_loose_row(where, line) for where, line in lines]
    ids = {row.id for row in rows if row}
    names = {row.name for row in rows if row}
    # Names such as "grade 1" are not names and ids, unless all are and neither is repeated.
    coloured = any(row and row.colours for row in rows)
    plain = not coloured and (None in ids or min(len(ids), len(names)) < len(rows))
    for (where, line), row in zip(lines, rows, strict=True):
        if not plain and row is None:
            raise ValueError(f"{where} is not a name with an id or a colour")
        yield Row(where, _unquoted(line)) if plain or row is None else row


def _loose_row(where: str, line: str) -> Row | None:
    """Parse a name that has an id, a colour or both on either side of it."""
    if hexadecimal := _HEX_COLOUR.search(line):
        line = line.replace(hexadecimal[0], "")
    found = list(_WORD.finditer(line))
    words = [word[0].strip('"') for word in found]
    numeric = [bool(re.fullmatch(r"-?\d+(\.0*|(\.\d+)?[eE]\+\d\d)?", word)) for word in words]
    if all(numeric) and len(words) in (3, 4):  # Colours with no names.
        row_id = parse_id(words[0], where) if len(words) == 4 else None
        colour = parse_colour(words[-3:], where)
        return Row(where, f"class_{row_id}" if len(words) == 4 else str(colour), row_id, (colour,))
    if all(numeric):
        return None
    first, last = numeric.index(False), len(words) - numeric[::-1].index(False)
    name = _unquoted(line[found[first].start() : found[last - 1].end()])
    name += ")" * (name.count("(") > name.count(")"))
    before, after = ([int(float(w)) for w in part] for part in (words[:first], words[last:]))
    match len(before), len(after):
        case (0, 0) | (1, 0) | (0, 1):
            colours = (parse_colour(hexadecimal[0], where),) if hexadecimal else ()
            return Row(where, name, [*before, *after, None][0], colours)
        case (3, 0) | (0, 3):
            return Row(where, name, None, (parse_colour(before + after, where),))
        case (1, 3) | (4, 0):
            return Row(where, name, before[0], (parse_colour((before + after)[1:], where),))
    raise ValueError(f"{where} has numbers that could be an id or a colour; add a line of headings")
