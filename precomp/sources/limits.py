"""The most that is read from annotation files. docs/sources.md states all limits."""

MAX_BYTES = 8 * 2**30
"""The size of an annotation file, or a list of images."""

MAX_H5_BYTES = 256 * 2**20
"""The size of the arrays that are read from an `.h5`, unpacked."""

MAX_TAGS = 1_000_000
"""The opening and closing tags of one XML file."""

MAX_JOINTS = 1000
MAX_ROWS = 65535
"""People or boxes in one sample."""

MAX_OUTLINE = 4_000_000
"""Pixels along one object's polygons. pycocotools takes some 80 bytes for each."""
