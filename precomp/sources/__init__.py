"""One reader a format. Each gives a `Source` of plain `Record`s, and opens no image."""

from collections.abc import Callable, Sequence
from pathlib import Path

from precomp.sources import coco
from precomp.sources.record import Source
from precomp_schemas.recipe import Recipe

Reader = Callable[[Path | None, Sequence[str], Recipe], Source]
"""From a dataset's folder or annotation file, the splits wanted (all, if none) and the recipe."""

READERS: dict[str, Reader] = {"coco": coco.read}
