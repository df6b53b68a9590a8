"""A Cam2BEV training config names a dataset's folders, palettes and sizes."""

import os
from pathlib import Path, PurePath
from typing import Any

from precomp.errors import DataError
from precomp.sources.classes.files import read_class_table
from precomp.sources.classes.table import ClassTable, with_occluded
from precomp.sources.files.jsonfile import number
from precomp.sources.files.listing import NoDatasetFound, entries, rooted
from precomp.sources.files.textfile import read_text, read_yaml


class Config:
    def __init__(self, path: Path, images: Path | None) -> None:
        self.path = path
        self.values = {str(key).replace("_", "-"): v for key, v in read_yaml(path).items()}
        self.images = images

    def texts(self, key: str) -> list[str]:
        value: Any = self.values.get(key)
        texts = value if isinstance(value, list) else [value]
        if not texts or not all(text and isinstance(text, str) for text in texts):
            raise DataError(f"{self.path} gives no {key}. Add it, as Cam2BEV's own configs do.")
        return texts

    def counts(self, key: str, length: int) -> list[int]:
        values = [number(text) for text in self.texts(key)]
        if len(values) != length or not all(value.is_integer() and value > 0 for value in values):
            what = "a whole number above 0" if length == 1 else "[height, width]"
            raise DataError(f"{self.path} gives {key} as {self.values[key]!r}. Give {what}.")
        return list(map(int, values))

    def folder(self, name: str) -> Path | None:
        """Find a folder that the config names. With --images, look nowhere but below that."""
        parts = PurePath(name.replace("\\", "/")).parts
        if self.images:
            below = [part for part in parts if part not in ("..", "/")]
            places = [self.images.joinpath(*below[n:]) for n in range(len(below))]
        else:
            exact = [] if parts[:1] == ("/",) else [self.path.parent.joinpath(*parts)]
            moved = rooted(name, self.path.parent, self.path.parent / "..")
            places = [*exact, *filter(None, [moved])]
        # Every split has a folder of this name, so its parent's must agree as well.
        ending = tuple(part for part in parts[-2:] if part != "..")
        fitting = (p for p in places if p.absolute().parts[-len(ending) :] == ending)
        return next(filter(Path.is_dir, fitting), None)

    def palette(self, key: str) -> tuple[ClassTable, list[str]]:
        name = self.texts(key)[0]
        file = self.path.parent / name
        table, warnings = read_class_table(
            file if os.path.exists(file) else rooted(name, self.path.parent) or file
        )
        return with_occluded(ClassTable(table.classes, table.colours)), warnings


def find_config(src: Path) -> Path:
    if not src.is_dir():
        return src
    files = [
        p for p in (*entries(src), *entries(src / "model")) if p.suffix.lower() in (".yml", ".yaml")
    ]
    configs = [
        path
        for path in files
        if b"one-hot-palette" in read_text(path, small=True).replace(b"_", b"-")
    ]
    if not configs:
        raise NoDatasetFound(
            f"There is no Cam2BEV config in {src} or its model/. Name it with --src."
        )
    if len(configs) > 1:
        names = ", ".join(map(str, configs))
        raise DataError(f"{src} has several configs: {names}. Name one with --src.")
    return configs[0]
