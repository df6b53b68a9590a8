"""Users' JSON files, and the loose values in them."""

import math
import re
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np

from precomp.arrays import Bytes
from precomp.errors import DataError
from precomp.jit import kernel
from precomp.sources.limits import MAX_NESTING
from precomp.sources.textfile import too_deep

T = TypeVar("T")

# Python's own json module writes these.
_NOT_FINITE = re.compile(rb"(?<=[\[,:\s])(?:-?Infinity|NaN)(?=\s*[,\]}])")


def decode(text: bytes, kind: type[T], path: Path) -> T:
    """Raises msgspec.ValidationError if the JSON has another shape. NaN is read as null."""
    if (at := _first_too_deep(np.frombuffer(text, np.uint8), MAX_NESTING)) >= 0:
        raise too_deep(path, f" at {_place(text, at)}")
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.ValidationError:
        raise
    except ValueError as error:
        try:
            text.decode()
        except UnicodeDecodeError as bad:
            if bad.end < len(text):
                raise DataError(
                    f"{path} is not UTF-8 text at {_place(text, bad.start)}. Save it as UTF-8."
                ) from error
        mended, count = _NOT_FINITE.subn(b"null", text)
        if count:
            return decode(mended, kind, path)
        raise DataError(
            f"{path} is not valid JSON: {_cause(text, error)}. "
            "Mend it, or download or export it again."
        ) from error


@kernel
def _first_too_deep(text: Bytes, most: int) -> int:
    """The place of the first bracket that opens more than `most` levels, or -1."""
    depth, quoted, escaped = 0, False, False
    for at in range(len(text)):
        byte = text[at]
        if quoted:
            quoted = escaped or byte != ord('"')
            escaped = not escaped and byte == ord("\\")
        elif byte == ord('"'):
            quoted = True
        elif byte == ord("[") or byte == ord("{"):
            depth += 1
            if depth > most:
                return at
        elif byte == ord("]") or byte == ord("}"):
            depth -= 1
    return -1


def _cause(text: bytes, error: ValueError) -> str:
    found = re.search(r"(?:malformed: )(.*) \(byte (\d+)\)", str(error))
    if not found:
        return "it is cut short" if text.strip() else "it is empty"
    return f"{found[1]} at {_place(text, int(found[2]))}"


def _place(text: bytes, at: int) -> str:
    line, column = text.count(b"\n", 0, at) + 1, at - text.rfind(b"\n", 0, at)
    return f"line {line}, column {column}"


def number(value: object) -> float:
    """A number that may be given as text or as a flag. Anything else is NaN."""
    if isinstance(value, str) and value.strip().lower() in ("true", "false"):
        return float(value.strip().lower() == "true")
    try:
        return float(value) if isinstance(value, int | float | str) else math.nan
    except (ValueError, OverflowError):
        return math.nan


def given_id(value: int | float | str) -> int | str:
    """An id as it was given, but for a whole number that was written as a float."""
    if isinstance(value, float):
        return int(value) if value.is_integer() else str(value)
    return value


def id_key(value: int | float | str) -> str:
    """One key for 7, 7.0 and "7"."""
    return str(given_id(value))
