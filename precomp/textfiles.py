"""The encodings and sizes that users' text files come in."""

import codecs

MAX_SMALL_BYTES = 16 * 2**20
"""Of a recipe, a config, a class table, or the labels of one image."""


def as_utf8(data: bytes) -> bytes:
    """The text of `data` as UTF-8 with no byte order mark. Raises UnicodeError on bad UTF-16."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16").encode()
    return data.removeprefix(codecs.BOM_UTF8)
