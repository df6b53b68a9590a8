"""Users' text, XML and YAML files."""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from precomp.errors import DataError
from precomp.text import size_text
from precomp.textfiles import as_utf8

MAX_BYTES = 8 * 2**30

_DECLARATION = re.compile(rb"\s*<\?xml[^>]*?(?:encoding\s*=\s*[\"']([\w-]+)[^>]*)?\?>")


def read_text(path: Path) -> bytes:
    """The file's text, as UTF-8."""
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise DataError(
                f"{path} has {size_text(size)}, past the limit of 8 GiB for an annotation file. "
                "Split it, or remove what precomp does not read."
            )
        return as_utf8(path.read_bytes())
    except OSError as error:
        raise DataError(
            f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
        ) from error
    except UnicodeError as error:
        raise DataError(f"{path} is not valid UTF-16: {error}. Save it as UTF-8.") from error


def decoded(text: bytes, path: Path | str) -> str:
    try:
        return re.sub(r"\r\n?", "\n", text.decode())
    except UnicodeError as error:
        raise DataError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from error


def lines(text: bytes, path: Path) -> list[tuple[int, str]]:
    """Each line that is neither blank nor a comment, with its number."""
    stripped = (line.strip() for line in decoded(text, path).split("\n"))
    return [(n, line) for n, line in enumerate(stripped, 1) if line and not line.startswith("#")]


def parse_xml(text: bytes, path: Path | str) -> ElementTree.Element:
    """With tags in lower case and without namespaces. Entities are never expanded."""
    declared = _DECLARATION.match(text)
    body = text[declared.end() if declared else 0 :].strip()
    try:
        try:  # A file that was saved again often declares an encoding that it no longer has.
            document = body.decode()
        except UnicodeError:
            document = body.decode(declared[1].decode() if declared and declared[1] else "utf-8")
        if "<!ENTITY" in document:
            raise ValueError("it declares entities, which are not expanded")
        root = ElementTree.fromstring(document)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise DataError(
            f"{path} is not valid XML: {error}. Mend it, or export it again."
        ) from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def read_yaml(path: Path) -> dict[str, Any]:
    """Every value is text, so that a class named `no` or `007` stays as it is written."""
    try:
        values = yaml.load(decoded(read_text(path), path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise DataError(f"{path} is not valid YAML: {cause}. Mend it.") from error
    if not isinstance(values, dict):
        raise DataError(f"{path} holds no `key: value` lines. Name the dataset's config.")
    return values
