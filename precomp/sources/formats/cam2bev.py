"""This reader takes a Cam2BEV dataset from that project's own training config."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec

from precomp.errors import DataError
from precomp.sources.cameras.config import Config, find_config
from precomp.sources.cameras.folders import Folder, Folders
from precomp.sources.classes.table import OCCLUDED, ClassTable, Encoding
from precomp.sources.context import ReadContext
from precomp.sources.files.listing import (
    by_stem,
    files_below,
    relative,
    subfolders,
)
from precomp.sources.masks.channels import BLACK, LabelImage
from precomp.sources.masks.pairing import fingerprint
from precomp.sources.masks.tables import read_each
from precomp.sources.record import (
    Dataset,
    LabelFile,
    MadeLabel,
    Record,
    Request,
    Source,
    SourceSplit,
)
from precomp.sources.splits.names import pick_named, usual_split
from precomp.text.formatting import tidy_name
from precomp_schemas.manifest import CameraInputs, Category, Problem

_SPLITS = {"train": "training", "val": "validation", "test": "testing"}


def open_dataset(request: Request) -> Dataset:
    config = Config(find_config(request.src), request.images)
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
        folders = Folders(config, request.cameras)
        cameras = {name: folders.inputs(_SPLITS[name]) for name in chosen}
        above = {name: folders.label(_SPLITS[name], cameras[name]) for name in chosen}
        rigs = {name: tuple(folder.name for folder in found) for name, found in cameras.items()}
        if len(set(rigs.values())) > 1:
            lists = "; ".join(f"{name} has {', '.join(rig)}" for name, rig in rigs.items())
            raise DataError(f"{config.path} gives its splits different cameras: {lists}. Fix it.")
        if any(folder.step for found in cameras.values() for folder in found):
            inputs = _with_unseen(inputs)
        labels = context.labelled(labels, config.path)
        splits = [_split(config, n, cameras[n], above[n], inputs, labels) for n in chosen]
        settings = _camera_inputs(splits[0], inputs, folders)
        context.fit_cameras(rigs[chosen[0]], inputs, config.path, settings)
        used = [folder for name in chosen for folder in (*cameras[name], above[name])]
        context.unused += _unused_folders(config, present, used)
        return Source(
            config.path.parent,
            splits,
            list(dict.fromkeys(folders.warnings)),
            warnings + more + _occluded(splits, labels),
            remarks=list(dict.fromkeys(folders.remarks)),
        )

    return Dataset(config.path, ("cameras",), "cam2bev", read, {"size": f"{width}x{height}"})


def _camera_inputs(split: SourceSplit, table: ClassTable, folders: Folders) -> CameraInputs | None:
    """Return what a Preprocessor needs, with the size of the first label that can be read."""
    colours = tuple((colour, table.label(number)) for colour, number in table.colours)
    for record in split.records[:16]:
        for height, width in read_each([Path(record.path)], lambda i: i.values.shape[:2]):
            return CameraInputs(colours, (width, height), folders.projecting_rig(split.own_name))
    return None


def _with_unseen(table: ClassTable) -> ClassTable:
    """Make black ignore if the palette lacks it, since a projection leaves unseen ground black."""
    if BLACK in dict(table.colours):
        return table
    return replace(table, colours=(*table.colours, (BLACK, None)))


def _unused_folders(config: Config, splits: list[str], read: list[Folder]) -> Iterator[str]:
    """Name the folders of images beside the config's, and beside its splits' folders."""
    keys = [f"{kind}-{_SPLITS[name]}" for name in splits for kind in ("input", "label")]
    found = (
        config.folder(name) for key in keys if config.values.get(key) for name in config.texts(key)
    )
    made_from = [source for folder in read if folder.step for source in folder.sources]
    sources = {folder.name for folder in made_from}
    used = {Path(os.path.abspath(folder)) for folder in (*found, *made_from) if folder}
    parents = {folder.parent for folder in used}
    others = {
        other
        for parent in parents
        for other in subfolders(parent.parent)
        if usual_split(parent.name) and any((other / each.name).is_dir() for each in used)
    }
    beside = {f for parent in parents for f in subfolders(parent) if f.name not in sources}
    for folder in sorted((others - parents) | (beside - used)):
        if files_below(folder):
            name = folder.name if folder in others else f"{folder.parent.name}/{folder.name}"
            yield f"{name}/ is unused, since {config.path.name} gives it to no labelled split."


def _occluded(splits: list[SourceSplit], table: ClassTable) -> list[str]:
    """Warn if a sample of the labels shows occluded ground, and the palette has no such class."""

    def shows(image: LabelImage) -> bool:
        return bool((image.colours(Encoding())[..., :3] == OCCLUDED).all(axis=2).any())

    labels = [record.label for split in splits for record in split.records if record.label]
    some = labels[:: len(labels) // 8 + 1]
    if (OCCLUDED, None) in table.colours and (
        any(isinstance(label, MadeLabel) for label in some)
        or any(list(read_each([Path(label.path) for label in some], shows)))
    ):
        return [
            f"The labels show Cam2BEV's grey for occluded ground, {OCCLUDED}, which is in no class "
            "and is ignore. To learn it, give one-hot-palette-label a palette that has it."
        ]
    return []


def _split(
    config: Config,
    name: str,
    cameras: list[Folder],
    above: Folder,
    inputs: ClassTable,
    table: ClassTable,
) -> SourceSplit:
    own, (folder,) = _SPLITS[name], above.sources
    labels = by_stem(files_below(folder))
    views = {place: by_stem(files_below(place)) for camera in cameras for place in camera.sources}
    stems, skipped = sorted(labels), {}
    if config.values.get(f"max-samples-{own}"):
        (most,) = config.counts(f"max-samples-{own}", 1)
        if most < len(stems):  # Spread out, since neighbours are frames of one drive.
            skipped[f"past max-samples-{own}"] = len(stems) - most
            stems = [stems[n * len(stems) // most] for n in range(most)]
    if unlabelled := len(set().union(*views.values()) - labels.keys()):
        skipped["no label image"] = unlabelled

    def named(paths: list[Path], within: Folder, table: ClassTable) -> LabelFile:
        file = relative(paths[0], within.sources[0].absolute().parent.parent)
        first, *others = (str(path.absolute()) for path in paths)
        if within.step and within.rig:
            return MadeLabel(file, first, table, tuple(others), step=within.step, rig=within.rig)
        return LabelFile(file, first, table)

    def has(view: dict[str, Path], stem: str) -> bool:
        """Case may differ, but A.png is no view of a.png if it has a label of its own."""
        return stem in view and (
            view[stem].stem == labels[stem].stem or view[stem].stem not in own_stems
        )

    own_stems = {path.stem for path in labels.values()}
    records = []
    for stem in stems:
        label = named([labels[stem]], above, table)
        if lacking := [place.name for place, view in views.items() if not has(view, stem)]:
            detail = f"{label.file} has no image of the same stem in {lacking[0]}."
            records.append(
                Record(label.file, None, fault=Problem(label.file, "missing image", detail))
            )
        else:
            files = tuple(
                named([views[place][stem] for place in c.sources], c, inputs) for c in cameras
            )
            records.append(Record(label.file, None, label=label, cameras=files, path=label.path))
    digest = fingerprint(records, (inputs, table))
    if rigs := [(each.step, each.rig) for each in (above, *cameras) if each.step]:
        digest = hashlib.sha256(msgspec.json.encode([digest, rigs])).hexdigest()
    return SourceSplit(name, own, config.path, digest, records, folder, skipped)
