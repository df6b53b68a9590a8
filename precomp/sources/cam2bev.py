"""Cam2BEV's datasets, by that project's own training config and palette XML."""

from pathlib import Path
from typing import Any

from precomp.errors import DataError
from precomp.sources.class_files import read_class_table
from precomp.sources.classes import ClassTable
from precomp.sources.jsonfile import number
from precomp.sources.label_pairs import fingerprint
from precomp.sources.places import NothingHere, by_stem, entries, files_below, relative, rooted
from precomp.sources.record import Dataset, LabelFile, Record, Request, Source, SourceSplit
from precomp.sources.splits import pick_named
from precomp.sources.terms import Terms
from precomp.sources.textfile import read_text, read_yaml
from precomp_schemas.manifest import Category, Problem

_SPLITS = {"train": "training", "val": "validation"}


class _Config:
    def __init__(self, path: Path, images: Path | None) -> None:
        self.path = path
        self.values = {str(key).replace("_", "-"): v for key, v in read_yaml(path).items()}
        self._bases = [images] if images else [path.parent, path.parent / ".."]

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
            # Every split has a folder of this name, so its parent's must agree as well.
            ending = Path(name.replace("\\", "/")).parts[-2:]
            place = rooted(name, *self._bases)
            if not place or not place.is_dir() or place.parts[-len(ending) :] != ending:
                raise DataError(
                    f"{self.path} gives {name} as {key}, and that is no folder. Mend the config, "
                    "or name the folder that holds train/ and val/ with --images."
                )
            found.append(place)
        return found

    def palette(self, key: str) -> tuple[ClassTable, list[str]]:
        name = self.texts(key)[0]
        table, warnings = read_class_table(
            rooted(name, self.path.parent) or self.path.parent / name
        )
        return ClassTable(table.classes, table.colours), warnings


def open_dataset(request: Request) -> Dataset:
    config = _Config(_find_config(request.src), request.images)
    height, width = (
        config.counts("image-shape", 2) if "image-shape" in config.values else (256, 512)
    )

    def read(terms: Terms) -> Source:
        inputs, warnings = config.palette("one-hot-palette-input")
        labels, more = config.palette("one-hot-palette-label")
        names = config.values.get("class-names")
        if isinstance(names, list) and len(names) == len(labels.classes):
            named = tuple(Category(str(name), n) for n, name in enumerate(names))
            labels = ClassTable(named, labels.colours)

        present = [name for name, own in _SPLITS.items() if config.values.get(f"input-{own}")]
        chosen = pick_named(present or ["train"], request.splits)
        cameras = {name: config.folders(f"input-{_SPLITS[name]}") for name in chosen}
        rigs = {name: tuple(folder.name for folder in folders) for name, folders in cameras.items()}
        if len(set(rigs.values())) > 1:
            lists = "; ".join(f"{name} has {', '.join(rig)}" for name, rig in rigs.items())
            raise DataError(f"{config.path} gives its splits different cameras: {lists}. Mend it.")
        terms.fit_cameras(rigs[chosen[0]], inputs, config.path)
        labels = terms.labelled(labels, config.path)
        splits = [_split(config, name, cameras[name], inputs, labels) for name in chosen]
        return Source(config.path.parent, splits, [], warnings + more)

    return Dataset(config.path, ("cameras",), "cam2bev", read, {"size": f"{width}x{height}"})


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
        raise NothingHere(f"There is no Cam2BEV config in {src} or its model/. Name it with --src.")
    if len(configs) > 1:
        names = ", ".join(map(str, configs))
        raise DataError(f"{src} has several configs: {names}. Name one with --src.")
    return configs[0]


def _split(
    config: _Config, name: str, cameras: list[Path], inputs: ClassTable, table: ClassTable
) -> SourceSplit:
    own = _SPLITS[name]
    folder = config.folders(f"label-{own}")[0]
    labels = by_stem(files_below(folder))
    views = [by_stem(files_below(camera)) for camera in cameras]
    stems, skipped = sorted(labels), {}
    if config.values.get(f"max-samples-{own}"):
        (most,) = config.counts(f"max-samples-{own}", 1)
        if most < len(stems):  # Spread out, since neighbours are frames of one drive.
            skipped[f"past max-samples-{own}"] = len(stems) - most
            stems = [stems[n * len(stems) // most] for n in range(most)]
    if unlabelled := len(views[0].keys() - labels.keys()):
        skipped["no label image"] = unlabelled

    def named(path: Path, within: Path, table: ClassTable) -> LabelFile:
        return LabelFile(
            relative(path, within.absolute().parent.parent), str(path.absolute()), table
        )

    records = []
    for stem in stems:
        label = named(labels[stem], folder, table)
        if lacking := [c.name for c, view in zip(cameras, views, strict=True) if stem not in view]:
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
