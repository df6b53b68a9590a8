"""Parse users' JSON files, and the loosely typed values in them."""

import json
import math
from pathlib import Path
from typing import TypeVar

import msgspec

from precomp.errors import DataError
from precomp.sources.files.textfile import decoded, too_deep

T = TypeVar("T")


def decode(text: bytes, kind: type[T], path: Path) -> T:
    """Parse JSON, with NaN and Infinity as null. Another shape raises msgspec.ValidationError."""
    try:
        try:
            return msgspec.json.decode(text, type=kind)
        except msgspec.ValidationError:
            raise
        except ValueError as error:
            if "truncated" in str(error):
                raise _invalid(path, "it is cut short" if text.strip() else "it is empty") from None
        return msgspec.json.decode(_as_standard_json(text, path), type=kind)
    except RecursionError:
        raise too_deep(path) from None


def _as_standard_json(text: bytes, path: Path) -> bytes:
    """Rewrite the NaN and Infinity that Python's json module writes, and msgspec refuses."""
    try:
        return msgspec.json.encode(json.loads(decoded(text, path)))
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
        raise _invalid(path, cause) from error
    except ValueError as error:
        raise _invalid(path, str(error)) from error


def _invalid(path: Path, cause: str) -> DataError:
    return DataError(f"{path} is not valid JSON: {cause}. Fix it, or download or export it again.")


def number(value: object) -> float:
    """Return a number that may be given as text or as a flag. Anything else is NaN."""
    if isinstance(value, str) and value.strip().lower() in ("true", "false"):
        return float(value.strip().lower() == "true")
    try:
        return float(value) if isinstance(value, int | float | str) else math.nan
    except (ValueError, OverflowError):
        return math.nan


def given_id(value: int | float | str) -> int | str:
    """Return an id as it was given, except that 7.0 becomes 7."""
    if isinstance(value, float):
        return int(value) if value.is_integer() else str(value)
    return value


def id_key(value: int | float | str) -> str:
    """Return one key for 7, 7.0 and "7"."""
    return str(given_id(value))
