"""The encodings that users' text files come in."""

import codecs


def as_utf8(data: bytes) -> bytes:
    """The text of `data` as UTF-8 with no byte order mark. Raises UnicodeError on bad UTF-16."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16").encode()
    return data.removeprefix(codecs.BOM_UTF8)
