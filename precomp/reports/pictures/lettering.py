"""Users' names in a picture, in any script that a font of this machine has."""

import subprocess
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from PIL import ImageFont

from precomp.text.formatting import printable

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

_WIDE_FONTS = ("DejaVuSans.ttf", "NotoSansCJK-Regular.ttc", "Arial Unicode.ttf")
_IN_NO_FONT = "\U0010ffff"


@lru_cache(maxsize=4096)
def lettered(text: str, size: int) -> tuple[str, Font]:
    """`text` on one line, and a font for it. Letters that no font has are spelled as escapes."""
    text = unicodedata.normalize("NFC", printable(" ".join(text.split())))
    default = ImageFont.load_default(size)
    if text.isascii():
        return text, default
    best, lacking = default, _lacking(default, text)
    for font in _fonts(text, size) if lacking else ():
        if len(missed := _lacking(font, text)) < len(lacking):
            best, lacking = font, missed
        if not lacking:
            break
    return "".join(ascii(c)[1:-1] if c in lacking else c for c in text), best


def _fonts(text: str, size: int) -> Iterator[Font]:
    for name in _WIDE_FONTS:
        if font := _font(name, size):
            yield font
    codes = " ".join(f"{ord(c):x}" for c in sorted(set(text)))
    command = ["fc-match", "--format=%{file}", f"sans:charset={codes}"]
    with suppress(OSError, subprocess.SubprocessError, UnicodeError):
        file = subprocess.run(command, capture_output=True, text=True, timeout=10).stdout
        if file and (font := _font(file, size)):
            yield font


@lru_cache(maxsize=64)
def _font(name: str, size: int) -> Font | None:
    try:
        return ImageFont.truetype(name, size)
    except OSError:
        return None


def _lacking(font: Font, text: str) -> set[str]:
    """A font draws one and the same box for every letter that it lacks."""
    box = bytes(font.getmask(_IN_NO_FONT))
    return {c for c in set(text) if not c.isascii() and bytes(font.getmask(c)) == box}
