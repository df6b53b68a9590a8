"""These limits apply to annotation files. docs/sources.md states all limits."""

MAX_BYTES = 8 * 2**30
"""An annotation file or a list of images may be this large."""

MAX_H5_BYTES = 256 * 2**20
"""The arrays that are read from an `.h5` file may be this large, uncompressed."""

MAX_TAGS = 1_000_000
"""An XML file may have this many opening and closing tags."""

MAX_JOINTS = 1000
MAX_ROWS = 65535
"""A sample may have this many people or boxes."""
