"""Read class tables from CSV, text, JSON, YAML or Cam2BEV's XML."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from precomp.errors import DataError
from precomp.sources.classes.rows import Row, find_columns, parse_colour, parse_id, row_from_cells
from precomp.sources.classes.table import ClassTable, Colour
from precomp.sources.classes.text import check_row_index, class_lines, text_rows
from precomp.sources.files import jsonfile
from precomp.sources.files.jsonfile import number
from precomp.sources.files.textfile import decoded, parse_xml, read_text, read_yaml
from precomp.text.formatting import tidy_name
from precomp_schemas.manifest import Category
from precomp_schemas.recipe import IGNORE

USUAL_NAMES = (
    *("class_dict.csv", "classes.csv", "_classes.csv", "label_class_dict.csv", "classes.json"),
    *("class_names.txt", "classes.txt", "labelmap.txt", "label_colors.txt", "labels.txt"),
    "dataset_meta.json",
)

_VOID = re.compile(r"void|ignor|unlabel|unknown|undefined|border|no.?data", re.IGNORECASE)
"""A class of id 255 with such a name is ignore."""
_FENCED = re.compile(r"^[ \t]*(?:```|~~~)[\w ]*\n(.*?)(?:```|~~~|\Z)", re.DOTALL | re.MULTILINE)
# A list of names may begin with a class such as `[`, `{` or `<unk>`.
_JSON = re.compile(r"""\s*(\[\s*(["'].|[{\[]\s*["\d])|\{\s*(["'].|\d+\s*:))""")
_XML = re.compile(r"<\?xml|<slabel|</\w+>\s*</", re.IGNORECASE)


def read_class_table(path: Path) -> tuple[ClassTable, list[str]]:
    """Return the table and warnings. Classes are numbered by id, or else in the file's order."""
    return _read(path, only_names=False)


def read_names(path: Path) -> tuple[dict[int, str], list[str]]:
    """Return the names by id, and warnings. In plain text, each whole line is a name."""
    table, warnings = _read(path, only_names=path.suffix.lower() != ".csv")
    return {int(each.source_id): each.name for each in table.classes}, warnings


def _read(path: Path, only_names: bool) -> tuple[ClassTable, list[str]]:
    text, suffix = decoded(read_text(path, small=True), path), path.suffix.lower()
    if fenced := _FENCED.search(text):  # Blank lines keep the line numbers of messages right.
        text = "\n" * text.count("\n", 0, fenced.start(1)) + fenced[1]
    is_xml = text.lstrip().startswith("<") and (suffix == ".xml" or _XML.search(text))
    try:
        if is_xml:
            rows = _xml_rows(text.encode(), path)
        elif suffix == ".json" or _JSON.match(text):
            rows = list(_json_rows(jsonfile.decode(text.encode(), object, path)))
        elif suffix in (".yaml", ".yml"):
            rows = list(_json_rows(read_yaml(path)))
        elif only_names:
            rows = [Row(*line, n) for n, line in enumerate(class_lines(text, suffix))]
        else:
            rows = list(text_rows(class_lines(text, suffix), suffix))
        table, warnings = _table(rows, path) if rows or not only_names else (ClassTable(()), [])
    except (ValueError, TypeError, csv.Error) as error:
        raise DataError(
            f"{path} cannot be read as a class table: {error}. Give one class a line, as `name` "
            "or as `name,r,g,b`."
        ) from error
    warnings += [
        f"{path.name} has {row.name!r} on {row.where}, which is read as a class. If it is a "
        "comment, put a space after the #."
        for row in rows
        if row.where.startswith("line") and re.match(r"#[^\W\d_]", row.name)
    ][:1]
    return (ClassTable(table.classes, table.colours) if is_xml else table), warnings


def _table(rows: list[Row], path: Path) -> tuple[ClassTable, list[str]]:
    # labelme's lists begin with a line that takes no id.
    rows = [row for row in rows if row.name != "__ignore__" or row.id is not None]
    if not rows:
        raise ValueError("it lists no class")
    for row in rows:
        if (row.id is None) != (rows[0].id is None) or bool(row.colours) != bool(rows[0].colours):
            raise ValueError(f"{row.where} has other columns than {rows[0].where}")
    ids = {n if row.id is None else row.id: row for n, row in enumerate(rows)}
    if len(ids) < len(rows):
        raise ValueError("two classes have the same id")
    void = IGNORE if max(ids) == IGNORE and _VOID.search(ids[IGNORE].name) else None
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


def _xml_rows(text: bytes, path: Path) -> list[Row]:
    """Classes come in the order that their `toValue` first appears, under their first name."""
    rows: dict[int, Row] = {}
    for n, element in enumerate(parse_xml(text, path).iter("slabel"), 1):
        where, given = f"SLabel {n}", {key.lower(): value for key, value in element.items()}
        value = parse_id(given.get("tovalue"), where)
        row = rows.get(value) or Row(where, given.get("name", "").strip() or f"class_{len(rows)}")
        colour = parse_colour(given.get("fromcolour", ""), where)
        rows[value] = Row(row.where, row.name, None, (*row.colours, colour))
    return list(rows.values())


def _datumaro_rows(meta: dict[str, Any]) -> Iterator[Row]:
    """Read a dataset_meta.json, whose colours belong to the entries of `label_map` by index."""
    listed = dict(meta.get("label_map") or enumerate(meta.get("labels", ())))
    names = {parse_id(key, "label_map"): name for key, name in listed.items()}
    colours = list(meta["segmentation_colors"])
    if len(colours) == len(names):  # Labels without a colour leave no gap.
        by_id = dict(zip(sorted(names), colours, strict=True))
    else:
        by_id = dict(enumerate(colours))
    for row_id, name in names.items():
        where = f"entry {row_id} of label_map"
        yield Row(
            where,
            "" if name is None else str(name),
            row_id,
            (parse_colour(by_id.get(row_id), where),),
        )


def _dataframe_records(values: dict[str, Any]) -> list[dict[str, Any]] | None:
    """Return the rows of a table that pandas saved by columns, or with `orient="split"`."""
    if {"columns", "data"} <= values.keys():
        index = values.get("index", ())
        rows = [dict(zip(map(str, values["columns"]), row, strict=True)) for row in values["data"]]
    elif values and all(isinstance(column, dict) for column in values.values()):
        index = list(next(iter(values.values())))
        if not all(number(key).is_integer() for key in index):
            return None
        rows = [{name: column.get(key) for name, column in values.items()} for key in index]
    else:
        return None
    columns = find_columns(list(rows[0]), list(rows[0].values())) if rows else {}
    if "name" not in columns or list(rows[0])[columns["name"]] == "names":  # YOLO's map by id.
        return None
    if len(columns) == 1:
        check_row_index(index)
    return rows


def _json_rows(values: Any) -> Iterator[Row]:
    if isinstance(values, dict) and values.get("segmentation_colors"):
        yield from _datumaro_rows(values)
        return
    if isinstance(values, dict) and (records := _dataframe_records(values)):
        values = records
    if isinstance(values, dict):
        lists = [
            values[k]
            for k in ("classes", "labels", "categories", "names", "id2label", "label_map")
            if k in values
        ]
        values = lists[0] if lists and isinstance(lists[0], list | dict) else values
    if not isinstance(values, list | dict):
        raise ValueError("it is neither a list nor a map")
    named = isinstance(values, dict)
    for key, value in values.items() if isinstance(values, dict) else enumerate(values):
        where = f"entry {key!r}"
        by_id = named and number(key).is_integer()
        name, row_id = (f"class_{key}", parse_id(key, where) if by_id else None)
        name = str(key) if named and not by_id else name
        if isinstance(value, dict):
            cells = [name if k == "name" and v is None else v for k, v in value.items()]
            yield row_from_cells(cells, find_columns(list(value), cells), where, name, row_id)
        elif isinstance(value, list) or (named and not by_id and str(value).startswith("#")):
            several = isinstance(value, list) and value and isinstance(value[0], list)
            yield Row(
                where,
                name,
                row_id,
                tuple(parse_colour(c, where) for c in (value if several else [value])),
            )
        elif named and not by_id:
            yield Row(where, name, parse_id(value, where))
        else:
            yield Row(where, "" if value is None else str(value).strip(), row_id)
