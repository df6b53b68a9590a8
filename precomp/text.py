"""Numbers, tables and users' names as text for a terminal."""

import shlex
import unicodedata
from collections.abc import Sequence
from os import PathLike


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a name cannot steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def tidy_name(name: object) -> str:
    """A class's or joint's name in one Unicode form, with plain single spaces."""
    return " ".join(unicodedata.normalize("NFC", str(name)).replace("\0", "").split())


def shell_word(path: str | PathLike[str]) -> str:
    """`path` as one word of a command that users may paste."""
    word = str(path)
    return shlex.quote(f"./{word}" if word.startswith("-") else word)


def size_text(size: float) -> str:
    power = 0
    while size >= 999.5 and power < 4:
        size, power = size / 1000, power + 1
    return f"{size:.{int(power > 0 and size < 99.95)}f} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(_columns, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(_padded, row, widths)).rstrip() for row in rows]


def _padded(text: str, width: int) -> str:
    return text + " " * (width - _columns(text))


def _columns(text: str) -> int:
    """Of a terminal, where Chinese, Japanese and Korean letters take two."""
    return sum(1 + (unicodedata.east_asian_width(c) in ("W", "F")) for c in printable(text))
