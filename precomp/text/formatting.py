"""This module formats numbers, tables and users' names for a terminal."""

import shlex
import unicodedata
from collections.abc import Sequence
from os import PathLike

from precomp.text.redaction import redact

_INVISIBLE = dict.fromkeys(map(ord, "\0\xad\u200b\u2060\ufeff"))


def printable(text: str) -> str:
    """Return `text` as one line that is safe to show.

    Control characters and line breaks are spelled out, and URLs lose their secrets.
    """
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in redact(text))


def tidy_name(name: object) -> str:
    """Return a class's or joint's name in one Unicode form, with plain single spaces."""
    return " ".join(unicodedata.normalize("NFC", str(name)).translate(_INVISIBLE).split())


def shell_word(path: str | PathLike[str]) -> str:
    """Return `path` as one word of a command that users may paste."""
    word = str(path)
    return shlex.quote(f"./{word}" if word.startswith("-") else word)


def size_text(size: float) -> str:
    """Return a number of bytes in decimal units, such as "1.5 GB"."""
    power = 0
    while size >= 999.5 and power < 4:
        size, power = size / 1000, power + 1
    return f"{size:.{int(power > 0 and size < 99.95)}f} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some_names(names: Sequence[str], most: int = 6) -> str:
    """Return the first `most` names with commas, and a count of the rest."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return the rows as indented lines with aligned columns."""
    widths = [max(map(_columns, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(_padded, row, widths)).rstrip() for row in rows]


def _padded(text: str, width: int) -> str:
    return text + " " * (width - _columns(text))


def _columns(text: str) -> int:
    """Return the width in a terminal, where Chinese, Japanese and Korean letters take two."""
    return sum(1 + (unicodedata.east_asian_width(c) in ("W", "F")) for c in printable(text))
