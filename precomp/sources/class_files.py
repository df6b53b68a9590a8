"""Class tables as CSV, text, JSON or Cam2BEV's XML."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from precomp.errors import DataError
from precomp.sources import jsonfile
from precomp.sources.classes import ClassTable, Colour
from precomp.sources.jsonfile import number
from precomp.sources.textfile import decoded, lines, parse_xml, read_text
from precomp.text import tidy_name
from precomp_schemas.manifest import Category
from precomp_schemas.recipe import IGNORE

USUAL_NAMES = (
    *("class_dict.csv", "classes.csv", "_classes.csv", "label_class_dict.csv", "classes.json"),
    *("class_names.txt", "classes.txt", "labelmap.txt", "label_colors.txt", "labels.txt"),
)

_VOID = re.compile(r"void|ignor|unlabel|unknown|undefined|border|no.?data", re.IGNORECASE)
"""What a class of id 255 is called when it is none."""

_HEADINGS = {
    "name": (
        "name",
        "names",
        "classname",
        "classnames",
        "labelname",
        "title",
        "class",
        "label",
        "category",
    ),
    "id": ("id", "classid", "index", "idx", "value", "pixelvalue", "labelid", "class", "label"),
    "colour": ("colour", "color", "rgb", "hex", "colorrgb", "rgbvalues"),
    "r": ("r", "red"),
    "g": ("g", "green"),
    "b": ("b", "blue"),
}


@dataclass(frozen=True)
class _Row:
    where: str
    name: str
    id: int | None = None
    colours: tuple[Colour, ...] = ()


def read_class_table(path: Path) -> tuple[ClassTable, list[str]]:
    """The table, and warnings. Classes are numbered by their ids, or else in the file's order."""
    text = read_text(path, small=True)
    start = text.lstrip()[:1]
    try:
        if start == b"<":
            rows = _xml_rows(text, path)
        elif start in (b"[", b"{"):
            rows = list(_json_rows(jsonfile.decode(text, object, path)))
        else:
            rows = list(_text_rows(text, path))
        table, warnings = _table(rows, path)
    except (ValueError, TypeError, csv.Error) as error:
        raise DataError(
            f"{path} cannot be read as a class table: {error}. Give one class a line, as `name` "
            "or as `name,r,g,b`."
        ) from error
    return (ClassTable(table.classes, table.colours) if start == b"<" else table), warnings


def _table(rows: list[_Row], path: Path) -> tuple[ClassTable, list[str]]:
    rows = [row for row in rows if row.name != "__ignore__"]  # As labelme's lists begin.
    if not rows:
        raise ValueError("it lists no class")
    for row in rows:
        if (row.id is None) != (rows[0].id is None) or bool(row.colours) != bool(rows[0].colours):
            raise ValueError(f"{row.where} has other columns than {rows[0].where}")
    ids = {n if row.id is None else row.id: row for n, row in enumerate(rows)}
    if len(ids) < len(rows):
        raise ValueError("two classes have the same id")
    void = IGNORE if IGNORE in ids and _VOID.search(ids[IGNORE].name) else None
    real = [value for value in sorted(ids) if value >= 0 and value != void]
    numbers = {value: n for n, value in enumerate(real)}
    colours: dict[Colour, int] = {}
    warnings = []
    for value, row in ids.items():
        for colour in row.colours:
            if (first := colours.setdefault(colour, value)) != value:
                warnings.append(
                    f"{path.name} gives the colour {colour} to both {ids[first].name!r} and "
                    f"{row.name!r}. The first has it."
                )
    table = ClassTable(
        tuple(Category(tidy_name(ids[value].name) or f"class_{value}", value) for value in real),
        tuple((colour, numbers.get(value)) for colour, value in colours.items()),
        tuple((value, numbers.get(value)) for value in ids if value >= 0),
    )
    return table, warnings


def _whole(value: object, where: str) -> int:
    if not number(value).is_integer():
        raise ValueError(f"{where} has {value!r} where a whole number belongs")
    return int(number(value))


def _colour(value: Any, where: str) -> Colour:
    if isinstance(value, str):
        found = re.fullmatch(r"#?(\w\w)(\w\w)(\w\w)", value.strip())
        value = (
            [int(part, 16) for part in found.groups()] if found else re.findall(r"-?[\d.]+", value)
        )
    parts = [_whole(part, where) for part in value] if isinstance(value, list) else []
    if len(parts) not in (3, 4) or not all(0 <= part <= 255 for part in parts):
        raise ValueError(f"{where} has a colour that is not three numbers from 0 to 255")
    return parts[0], parts[1], parts[2]


def _xml_rows(text: bytes, path: Path) -> list[_Row]:
    """Classes come in the order that their `toValue` first appears, under their first name."""
    rows: dict[int, _Row] = {}
    for n, element in enumerate(parse_xml(text, path).iter("slabel"), 1):
        where, given = f"SLabel {n}", {key.lower(): value for key, value in element.items()}
        value = _whole(given.get("tovalue"), where)
        row = rows.get(value) or _Row(where, given.get("name", "").strip() or f"class_{len(rows)}")
        colour = _colour(given.get("fromcolour", ""), where)
        rows[value] = _Row(row.where, row.name, None, (*row.colours, colour))
    return list(rows.values())


def _json_rows(values: Any) -> Iterator[_Row]:
    if isinstance(values, dict):
        lists = [
            values[k]
            for k in ("classes", "labels", "categories", "names", "id2label")
            if k in values
        ]
        values = lists[0] if lists and isinstance(lists[0], list | dict) else values
    named = isinstance(values, dict)
    for key, value in values.items() if named else enumerate(values):
        where = f"entry {key!r}"
        by_id = named and number(key).is_integer()
        name, row_id = (f"class_{key}", _whole(key, where) if by_id else None)
        name = str(key) if named and not by_id else name
        if isinstance(value, dict):
            cells = [name if k == "name" and v is None else v for k, v in value.items()]
            yield _from_cells(cells, _columns(list(value), cells), where, name, row_id)
        elif isinstance(value, list) or (named and not by_id and str(value).startswith("#")):
            several = isinstance(value, list) and value and isinstance(value[0], list)
            yield _Row(
                where,
                name,
                row_id,
                tuple(_colour(c, where) for c in (value if several else [value])),
            )
        elif named and not by_id:
            yield _Row(where, name, _whole(value, where))
        else:
            yield _Row(where, str(value).strip(), row_id)


def _columns(headings: list[str], sample: list[Any]) -> dict[str, int]:
    """Where each known heading stands. "class" may head names or ids, so `sample` tells."""
    plain = [re.sub(r"[\W_]", "", heading.lower()) for heading in headings]
    columns = {}
    for role, names in _HEADINGS.items():
        for n in (plain.index(name) for name in names if name in plain):
            numeric = n < len(sample) and number(sample[n]).is_integer()
            told = role == "name" and "id" in plain
            if plain[n] not in ("class", "label") or told or numeric == (role == "id"):
                columns[role] = n
                break
    return columns


def _from_cells(
    cells: list[Any], columns: dict[str, int], where: str, name: str, row_id: int | None = None
) -> _Row:
    if max(columns.values(), default=0) >= len(cells):
        raise ValueError(f"{where} has too few columns")
    values = {role: cells[n] for role, n in columns.items()}
    colour = [values[part] for part in "rgb"] if set("rgb") <= set(values) else values.get("colour")
    return _Row(
        where,
        str(values.get("name", name)).strip(),
        _whole(values["id"], where) if "id" in values else row_id,
        () if colour is None else (_colour(colour, where),),
    )


def _text_rows(text: bytes, path: Path) -> Iterator[_Row]:
    found = [(f"line {n}", line) for n, line in lines(text, path) if line.strip(",;\t| ")]
    found = [(where, line) for where, line in found if not re.fullmatch(r"sep=.", line)]
    if found and all(re.fullmatch(r"[^:]*:(\d+,\d+,\d+)?:.*", line) for _, line in found):
        for where, line in found:  # CVAT's labelmap.txt.
            name, colour = line.split(":")[:2]
            yield _Row(where, name, None, (_colour(colour, where),) if colour else ())
        return
    for start in range(min(len(found), 4)):  # A title may stand above the headings.
        for separator in "\t;|, ":
            table = [_cells(line, separator) for _, line in found[start:]]
            columns = _columns(table[0], table[1] if len(table) > 1 else [])
            lone = len(table[0]) == 1 and path.suffix.lower() == ".csv" and separator == ","
            # Under a lone heading, numbers are ids and not names.
            headed = "name" in columns and (len(columns) > 1 or lone)
            if headed or (start == 0 and len(table[0]) == 1 and _are_ids(columns, table[1:])):
                for (where, _), cells in zip(found[start + 1 :], table[1:], strict=True):
                    yield _from_cells(cells, columns, where, "")
                return
    if path.suffix.lower() == ".names" or not re.search(r"\d", decoded(text, path)):
        yield from (_Row(where, line.strip('"')) for where, line in found)
        return
    rows = [_loose_row(where, line) for where, line in found]
    ids = {row.id for row in rows if row}
    names = {row.name for row in rows if row}
    # Names such as "grade 1" are not names and ids, unless all are and neither is repeated.
    coloured = any(row and row.colours for row in rows)
    plain = not coloured and (None in ids or min(len(ids), len(names)) < len(rows))
    for (where, line), row in zip(found, rows, strict=True):
        if not plain and row is None:
            raise ValueError(f"{where} is not a name with an id or a colour")
        yield _Row(where, line) if plain or row is None else row


def _are_ids(columns: dict[str, int], rows: list[list[str]]) -> bool:
    return "id" in columns and all(len(row) == 1 and number(row[0]).is_integer() for row in rows)


def _cells(line: str, separator: str) -> list[str]:
    return [
        cell.strip()
        for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    ]


def _loose_row(where: str, line: str) -> _Row | None:
    """A name, with an id, a colour or both on either side of it."""
    hexadecimal = re.search(r"#[0-9a-fA-F]{6}\b", line)
    words = re.findall(
        r'"[^"]*"|[^\s,;|:()\[\]"]+', line.replace(hexadecimal[0], "") if hexadecimal else line
    )
    numeric = [bool(re.fullmatch(r'"?-?\d+(\.0*)?"?', word)) for word in words]
    if all(numeric) and len(words) in (3, 4):  # Colours with no names.
        row_id = _whole(words[0].strip('"'), where) if len(words) == 4 else None
        colour = _colour([word.strip('"') for word in words[-3:]], where)
        return _Row(where, f"class_{row_id}" if len(words) == 4 else str(colour), row_id, (colour,))
    if all(numeric):
        return None
    first, last = numeric.index(False), len(words) - numeric[::-1].index(False)
    name = " ".join(words[first:last]).strip('"')
    before, after = (
        [int(float(w.strip('"'))) for w in part] for part in (words[:first], words[last:])
    )
    match len(before), len(after):
        case (0, 0) | (1, 0) | (0, 1):
            colours = (_colour(hexadecimal[0], where),) if hexadecimal else ()
            return _Row(where, name, [*before, *after, None][0], colours)
        case (3, 0) | (0, 3):
            return _Row(where, name, None, (_colour(before + after, where),))
        case (1, 3) | (4, 0):
            return _Row(where, name, before[0], (_colour((before + after)[1:], where),))
    raise ValueError(f"{where} has numbers that could be an id or a colour; add a line of headings")
