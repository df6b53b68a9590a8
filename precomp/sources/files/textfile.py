"""Read users' text, XML and YAML files."""

import json
import os
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from precomp.errors import DataError
from precomp.sources.limits import MAX_BYTES, MAX_TAGS
from precomp.text.decoding import MAX_SMALL_BYTES, as_utf8
from precomp.text.formatting import size_text


def read_text(path: Path | str, small: bool = False) -> bytes:
    """Read a file as UTF-8. A `small` one is a config, a class table or one image's labels."""
    try:
        size = os.path.getsize(path)
        if small and size > MAX_SMALL_BYTES:
            raise DataError(
                f"{path} has {size_text(size)}, past the limit of 16 MiB for a config, a class "
                "table or one image's labels. Check that it is the right file."
            )
        if size > MAX_BYTES:
            raise DataError(
                f"{path} has {size_text(size)}, past the limit of 8 GiB for an annotation file. "
                "Split it, and give each part its own --src."
            )
        with open(path, "rb", buffering=0) as file:
            return as_utf8(file.read())
    except OSError as error:
        raise DataError(
            f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
        ) from error
    except MemoryError:
        raise DataError(
            f"{path} has {size_text(size)}, and there is not that much memory. Split it, and give "
            "each part its own --src."
        ) from None
    except UnicodeError as error:
        raise DataError(f"{path} is not valid text: {error}. Save it as UTF-8.") from error
    except ValueError as error:
        raise DataError(
            f"{str(path)!r} is no path: {error}. Fix the file that names it."
        ) from error


def decoded(text: bytes, path: Path | str) -> str:
    try:
        return text.decode().replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeError as error:
        raise DataError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from error


def lines(text: bytes, path: Path | str, comments: bool = True) -> list[tuple[int, str]]:
    """Return each non-blank line with its number. With `comments`, lines that start with # go."""
    stripped = enumerate((line.strip() for line in decoded(text, path).split("\n")), 1)
    return [(n, line) for n, line in stripped if line and not (comments and line[0] == "#")]


def too_deep(path: Path | str) -> DataError:
    return DataError(f"{path} is nested too deeply to be read. Export it again.")


def parse_xml(text: bytes, path: Path | str) -> ElementTree.Element:
    """Parse XML, with tags in lower case and without namespaces. Entities are never expanded."""
    if b"<!ENTITY" in text:
        raise DataError(f"{path} declares entities, which are not expanded. Write them out.")
    if text.count(b"<") > MAX_TAGS:
        raise DataError(f"{path} is past the limit of {MAX_TAGS:,} tags. Export it again.")
    document: bytes | str = text
    with suppress(UnicodeError):  # A file saved again as Unicode still declares its old encoding.
        document = text.decode()
    try:
        root = ElementTree.fromstring(document.strip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        way_out = "Fix it, or export it again" if isinstance(document, str) else "Save it as UTF-8"
        raise DataError(f"{path} is not valid XML: {error}. {way_out}.") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def read_yaml(path: Path) -> dict[str, Any]:
    """Read every value as text, so that a class named `no` or `007` stays as it is written."""
    text = decoded(read_text(path, small=True), path)
    try:
        values = yaml.load(text, yaml.BaseLoader)
        # A few aliases can stand for gigabytes.
        pieces = json.JSONEncoder(ensure_ascii=False).iterencode(values)
        if any(size > 2**20 + 10 * len(text) for size in accumulate(map(len, pieces))):
            raise DataError(f"{path} has aliases that take it past the limit. Write them out.")
    except RecursionError:
        raise too_deep(path) from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        escape = "escape" in cause and "double-quoted" in cause
        way_out = "Write paths with /, or in single quotes" if escape else "Fix it"
        raise DataError(f"{path} is not valid YAML: {cause}. {way_out}.") from error
    if not isinstance(values, dict):
        raise DataError(f"{path} holds no `key: value` lines. Name the dataset's config.")
    return values
