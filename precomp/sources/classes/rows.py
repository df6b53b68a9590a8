"""Parse the cells of one row of a class table."""

import re
from dataclasses import dataclass
from typing import Any

from precomp.sources.classes.table import Colour
from precomp.sources.files.jsonfile import number

# fmt: off
_HEADINGS = {
    "name": (
        "name", "names", "classname", "classnames", "labelname", "title", "class", "label",
        "category",
    ),
    "id": ("id", "classid", "value", "pixelvalue", "labelid", "class", "label", "index", "idx"),
    "colour": ("colour", "color", "rgb", "hex", "colorrgb", "rgbvalues"),
    "r": ("r", "red"),
    "g": ("g", "green"),
    "b": ("b", "blue"),
}
# fmt: on


@dataclass(frozen=True)
class Row:
    where: str
    """Messages name the row by this line or entry."""
    name: str
    id: int | None = None
    colours: tuple[Colour, ...] = ()


def parse_id(value: object, where: str) -> int:
    if not number(value).is_integer():
        raise ValueError(f"{where} has {value!r} where a whole number belongs")
    return int(number(value))


def parse_colour(value: Any, where: str) -> Colour:
    """Parse a list of numbers, the same as text, or `#rrggbb`. A fourth number is alpha."""
    if isinstance(value, str):
        found = re.fullmatch(r"#?(\w\w)(\w\w)(\w\w)", value.strip())
        value = (
            [int(part, 16) for part in found.groups()] if found else re.findall(r"-?[\d.]+", value)
        )
    parts = [parse_id(part, where) for part in value] if isinstance(value, list) else []
    if len(parts) not in (3, 4) or not all(0 <= part <= 255 for part in parts):
        raise ValueError(f"{where} has a colour that is not three numbers from 0 to 255")
    return parts[0], parts[1], parts[2]


def find_columns(headings: list[str], sample: list[Any]) -> dict[str, int]:
    """Return the column of each known heading.

    A column called "class" may hold names or ids, which the cells of a `sample` row decide.
    """
    plain = [re.sub(r"[\W_]", "", heading.lower()) for heading in headings]
    columns = {}
    for role, names in _HEADINGS.items():
        for n in (plain.index(name) for name in names if name in plain):
            numeric = n < len(sample) and number(sample[n]).is_integer()
            beside_id = role == "name" and "id" in plain
            if plain[n] not in ("class", "label") or beside_id or numeric == (role == "id"):
                columns[role] = n
                break
    return columns


def row_from_cells(
    cells: list[Any], columns: dict[str, int], where: str, name: str, row_id: int | None = None
) -> Row:
    """Build a row. `name` and `row_id` serve where no column gives them."""
    if max(columns.values(), default=0) >= len(cells):
        raise ValueError(f"{where} has too few columns")
    values = {role: cells[n] for role, n in columns.items()}
    colour = [values[part] for part in "rgb"] if set("rgb") <= set(values) else values.get("colour")
    return Row(
        where,
        str(values.get("name", name)).strip(),
        parse_id(values["id"], where) if "id" in values else row_id,
        () if colour is None else (parse_colour(colour, where),),
    )
