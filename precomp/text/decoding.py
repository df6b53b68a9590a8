"""This module handles the encodings and sizes of users' text files."""

import json

MAX_SMALL_BYTES = 16 * 2**20
"""This limits the size of a recipe, a config, a class table, or the labels of one image."""


def as_utf8(data: bytes) -> bytes:
    """Return the text as UTF-8 with no byte order mark, or raises UnicodeError."""
    encoding = json.detect_encoding(data)
    return data if encoding == "utf-8" else data.decode(encoding).encode()  # Spares two copies.
