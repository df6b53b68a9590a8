"""This module has the errors that users see, and the checks of arguments that raise them."""

import difflib
import numbers
import sys
from collections.abc import Iterable

from precomp.text.formatting import printable


class PrecompError(Exception):
    """Every error's message says what is wrong, where, and what to do."""

    def __init__(self, message: str) -> None:
        # Messages quote users' names and URLs, and end up in terminals and logs.
        super().__init__(printable(message))


class DataError(PrecompError):
    """The data is bad, or a check failed. The command exits with status 1."""


class UsageError(PrecompError, ValueError):
    """An argument or a recipe is wrong. The command exits with status 2."""


def check_platform() -> None:
    """Refuse Windows, which lacks the file locks and system calls that precomp relies on."""
    if sys.platform == "win32":
        raise PrecompError("Windows is not supported. Install and run precomp in WSL.")


def suggest(wrong: object, right: Iterable[str]) -> str:
    """Return a sentence that names the nearest of `right`, or all of them if none is near."""
    names = list(right)
    folded = {name.casefold(): name for name in names}
    near = difflib.get_close_matches(str(wrong).casefold(), folded, n=1, cutoff=0.55)
    if near:
        return f"Did you mean {folded[near[0]]}?"
    return f"Choose from: {', '.join(names)}."


def check_choice(what: str, value: object, choices: Iterable[str]) -> None:
    names = list(choices)
    if value not in names:
        raise UsageError(f"There is no {what} {value!r}. {suggest(value, names)}")


def whole_number(
    name: str, value: object, least: int | None = None, most: int | None = None
) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise UsageError(f"{name} must be a whole number, not {value!r}.")
    if least is not None and int(value) < least:
        raise UsageError(f"{name} must be at least {least}, not {value}.")
    if most is not None and int(value) > most:
        raise UsageError(f"{name} must be at most {most}, not {value}.")
    return int(value)
