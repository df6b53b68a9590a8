"""Cam2BEV's datasets, by that project's own training config and palette XML."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from precomp.errors import DataError
from precomp.sources.classes.files import read_class_table
from precomp.sources.classes.table import OCCLUDED, ClassTable, Encoding, with_occluded
from precomp.sources.context import ReadContext
from precomp.sources.files.jsonfile import number
from precomp.sources.files.listing import (
    NoDatasetFound,
    by_stem,
    entries,
    files_below,
    relative,
    rooted,
    subfolders,
)
from precomp.sources.files.textfile import read_text, read_yaml
from precomp.sources.masks.channels import LabelImage
from precomp.sources.masks.pairing import fingerprint
from precomp.sources.masks.tables import read_each
from precomp.sources.record import Dataset, LabelFile, Record, Request, Source, SourceSplit
from precomp.sources.splits.names import pick_named, usual_split
from precomp.text.formatting import tidy_name
from precomp_schemas.manifest import Category, Problem

_SPLITS = {"train": "training", "val": "validation", "test": "testing"}


class _Config:
    def __init__(self, path: Path, images: Path | None) -> None:
        self.path = path
        self.values = {str(key).replace("_", "-"): v for key, v in read_yaml(path).items()}
        self._images = images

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

    def folders(self, key: str) -> list[Path]:
        found = []
        for name in self.texts(key):
            if not (place := self.folder(name)):
                where = f" in {self._images}" if self._images else ""
                raise DataError(
                    f"{self.path} gives {name} as {key}, and that is no folder{where}. Fix the "
                    "config, or name the folder that holds train/ and val/ with --images."
                )
            found.append(place)
        return found

    def folder(self, name: str) -> Path | None:
        """Find a folder that the config names. With --images, look nowhere but below that."""
        parts = PurePath(name.replace("\\", "/")).parts
        if self._images:
            below = [part for part in parts if part not in ("..", "/")]
            places = [self._images.joinpath(*below[n:]) for n in range(len(below))]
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


def open_dataset(request: Request) -> Dataset:
    config = _Config(_find_config(request.src), request.images)
    height, width = (
        config.counts("image-shape", 2) if "image-shape" in config.values else (256, 512)
    )

    def read(context: ReadContext) -> Source:
        inputs, warnings = config.palette("one-hot-palette-input")
        labels, more = config.palette("one-hot-palette-label")
        names = config.values.get("class-names")
        if isinstance(names, list) and len(names) == len(labels.classes):
            named = tuple(Category(tidy_name(name), n) for n, name in enumerate(names))
            labels = replace(labels, classes=named)
        elif names:
            context.unused.append(
                f"class-names in {config.path.name} is unused, since it is no list of "
                f"{len(labels.classes)} names. The classes have the label palette's names."
            )

        # Cam2BEV's own input-testing is for predictions, and has no labels.
        present = [
            name
            for name, own in _SPLITS.items()
            if config.values.get(f"label-{own}")
            or (name != "test" and config.values.get(f"input-{own}"))
        ]
        chosen = pick_named(present or ["train"], request.splits)
        cameras = {name: config.folders(f"input-{_SPLITS[name]}") for name in chosen}
        rigs = {name: tuple(folder.name for folder in folders) for name, folders in cameras.items()}
        if len(set(rigs.values())) > 1:
            lists = "; ".join(f"{name} has {', '.join(rig)}" for name, rig in rigs.items())
            raise DataError(f"{config.path} gives its splits different cameras: {lists}. Fix it.")
        context.fit_cameras(rigs[chosen[0]], inputs, config.path)
        labels = context.labelled(labels, config.path)
        splits = [_split(config, name, cameras[name], inputs, labels) for name in chosen]
        context.unused += _unused_folders(config, present)
        return Source(config.path.parent, splits, [], warnings + more + _occluded(splits, labels))

    return Dataset(config.path, ("cameras",), "cam2bev", read, {"size": f"{width}x{height}"})


def _unused_folders(config: _Config, splits: list[str]) -> Iterator[str]:
    """Name the folders of images beside the config's, and beside its splits' folders."""
    keys = [f"{kind}-{_SPLITS[name]}" for name in splits for kind in ("input", "label")]
    found = (
        config.folder(name) for key in keys if config.values.get(key) for name in config.texts(key)
    )
    used = {Path(os.path.abspath(folder)) for folder in found if folder}
    parents = {folder.parent for folder in used}
    others = {
        other
        for parent in parents
        for other in subfolders(parent.parent)
        if usual_split(parent.name) and any((other / each.name).is_dir() for each in used)
    }
    beside = {folder for parent in parents for folder in subfolders(parent)}
    for folder in sorted((others - parents) | (beside - used)):
        if files_below(folder):
            name = folder.name if folder in others else f"{folder.parent.name}/{folder.name}"
            yield f"{name}/ is unused, since {config.path.name} gives it to no labelled split."


def _occluded(splits: list[SourceSplit], table: ClassTable) -> list[str]:
    """Warn if a sample of the labels shows occluded ground, and the palette has no such class."""

    def shows(image: LabelImage) -> bool:
        return bool((image.colours(Encoding())[..., :3] == OCCLUDED).all(axis=2).any())

    files = [Path(record.path) for split in splits for record in split.records if record.label]
    if (OCCLUDED, None) in table.colours and any(
        list(read_each(files[:: len(files) // 8 + 1], shows))
    ):
        return [
            f"The labels show Cam2BEV's grey for occluded ground, {OCCLUDED}, which is in no class "
            "and is ignore. To learn it, give one-hot-palette-label a palette that has it."
        ]
    return []


def _find_config(src: Path) -> Path:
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


def _split(
    config: _Config, name: str, cameras: list[Path], inputs: ClassTable, table: ClassTable
) -> SourceSplit:
    own = _SPLITS[name]
    folder, *more = config.folders(f"label-{own}")
    if more:
        raise DataError(f"{config.path} gives several folders as label-{own}. Give one.")
    labels = by_stem(files_below(folder))
    views = [by_stem(files_below(camera)) for camera in cameras]
    stems, skipped = sorted(labels), {}
    if config.values.get(f"max-samples-{own}"):
        (most,) = config.counts(f"max-samples-{own}", 1)
        if most < len(stems):  # Spread out, since neighbours are frames of one drive.
            skipped[f"past max-samples-{own}"] = len(stems) - most
            stems = [stems[n * len(stems) // most] for n in range(most)]
    if unlabelled := len(set().union(*views) - labels.keys()):
        skipped["no label image"] = unlabelled

    def named(path: Path, within: Path, table: ClassTable) -> LabelFile:
        return LabelFile(
            relative(path, within.absolute().parent.parent), str(path.absolute()), table
        )

    def has(view: dict[str, Path], stem: str) -> bool:
        """Case may differ, but A.png is no view of a.png if it has a label of its own."""
        return stem in view and (
            view[stem].stem == labels[stem].stem or view[stem].stem not in own_stems
        )

    own_stems = {path.stem for path in labels.values()}
    records = []
    for stem in stems:
        label = named(labels[stem], folder, table)
        if lacking := [
            c.name for c, view in zip(cameras, views, strict=True) if not has(view, stem)
        ]:
            detail = f"{label.file} has no image of the same stem in {lacking[0]}."
            records.append(
                Record(label.file, None, fault=Problem(label.file, "missing image", detail))
            )
        else:
            files = tuple(
                named(view[stem], c, inputs) for c, view in zip(cameras, views, strict=True)
            )
            records.append(Record(label.file, None, label=label, cameras=files, path=label.path))
    return SourceSplit(
        name, own, config.path, fingerprint(records, (inputs, table)), records, folder, skipped
    )
