"""This module reads the user's files into a build's records, and settles its recipe."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec

from precomp.annotations.setup import Setup
from precomp.building.inputs.image_settings import Images, fit_to_images
from precomp.building.inputs.parts import Part, also_needed, read_present, sort_parts
from precomp.building.inputs.person_boxes import use_person_boxes
from precomp.building.inputs.selection import Selection, select
from precomp.building.options import ReadOptions
from precomp.building.rendering.renderer import Renderer
from precomp.errors import DataError, UsageError
from precomp.recipes import asks_to_fit, built_in_names, load_recipe
from precomp.sources import open_dataset
from precomp.sources.context import ReadContext
from precomp.sources.files.audit import unused_files
from precomp.sources.files.images import image_size
from precomp.sources.files.locate import check_apart
from precomp.sources.objects.keypoint_records import pad_joints
from precomp.sources.record import Dataset, Source
from precomp.sources.splits.holdout import Holdout
from precomp.sources.splits.names import TRAIN, VAL, split_name, train_first
from precomp.targets.target_set import (
    TargetSet,
    annotation_names,
    fitted_keys,
    plan_targets,
    tables_to_fit,
    with_annotations,
)
from precomp_schemas.manifest import Storage
from precomp_schemas.recipe import Recipe


@dataclass(frozen=True)
class BuildInputs:
    options: ReadOptions
    source: Source
    targets: TargetSet
    splits: dict[str, Selection]
    why_recipe: str
    """The plan prints this after the recipe's name."""
    remarks: Sequence[str]
    """The plan prints these lines below the recipe."""
    warnings: Sequence[str]
    """These concern the user's files. Warnings about the labels are in `targets`."""
    unused: tuple[str, ...]
    """These name what the sources hold and the build does not use."""

    def renderer(self, split: str, storage: Storage, seed: int) -> Renderer:
        selection = self.splits[split]
        rows = selection.most_regions if self.targets.recipe.crop else selection.most_rows
        return Renderer(split, self.targets, storage, rows, seed)


def read(options: ReadOptions, earlier: Recipe | None = None) -> BuildInputs:
    """Read the sources, or raise UsageError or DataError. Nothing is written.

    An update passes the dataset's `earlier` recipe, whose fitted values then stay.
    """
    reader = _Reader(options)
    sources = reader.read_all()
    context, recipe = reader.context, reader.context.recipe
    vocabulary = context.vocabulary()
    for source in sources:
        pad_joints(source, len(context.joints.skeleton.joints))
    parts, warnings = sort_parts(sources, context, options.request.images)
    warnings += context.joints.warnings()
    if options.val_fraction and TRAIN not in parts and not options.request.splits:
        raise UsageError(
            f"--val-fraction holds out images from {TRAIN}, and there are only {', '.join(parts)}. "
            "Name the file to train on with --src, or put train in its name or its folder's."
        )
    about_boxes: list[str] = []
    if options.person_boxes:
        about_boxes, more = use_person_boxes(options.person_boxes, parts, recipe, vocabulary)
        warnings += more
    splits = {
        name: select(parts[name], options.request.images, recipe, options.limit, options.strict)
        for name in sorted(parts, key=train_first)
        if name not in reader.extra or (name == TRAIN and tables_to_fit(recipe))
    }
    warnings = [*(w for source in sources for w in source.warnings), *warnings]
    warnings += context.classes.warnings() + _check_images(splits, parts)

    whole = not (options.limit or options.request.splits)
    all_images = None if whole else partial(_all_images, options, recipe, parts)
    recipe, kept = _with_earlier_fits(recipe, earlier) if earlier else (recipe, [])
    fitted = fit_to_images(recipe, _images(splits, parts), all_images)
    recipe = fitted.recipe
    remarks = [*(r for source in sources for r in source.remarks), *fitted.remarks, *kept]
    remarks += about_boxes
    warnings += fitted.warnings
    context.unused += fitted.unused
    for split in splits.values():
        fitted.mark(split.records)

    notes = dict.fromkeys(note for source in sources for note in source.label_warnings)
    setup = Setup(recipe, vocabulary, warnings=tuple(notes))
    records = {name: split.records for name, split in splits.items()}
    targets, about_fits = plan_targets(setup, options.targets, records, image_size)
    remarks += about_fits
    splits = {name: split for name, split in splits.items() if name not in reader.extra}
    joined = Source(sources[0].root, [s.split for s in splits.values()], [], (), vocabulary)
    found = [part.images for split in splits.values() for part in split.parts or [split]]
    left = unused_files(sources, found, options.request, options.src, partial(_whole, options))
    unused = tuple(dict.fromkeys([*context.unused, *context.joints.unused, *left]))
    return BuildInputs(
        options, joined, targets, splits, reader.why_recipe, remarks, warnings, unused
    )


def _with_earlier_fits(recipe: Recipe, earlier: Recipe) -> tuple[Recipe, list[str]]:
    """Replace "auto" by what was fitted before, since trained networks depend on those values."""
    kept = []
    for name in ("pixels.window", "eval.size", *fitted_keys()):
        table, key = name.split(".")
        now, was = getattr(recipe, table), getattr(earlier, table)
        if getattr(now, key, None) == "auto" and getattr(was, key, "auto") != "auto":
            keys = (key, "short_side") if name == "eval.size" else (key,)
            now = msgspec.structs.replace(now, **{each: getattr(was, each) for each in keys})
            recipe = msgspec.structs.replace(recipe, **{table: now})
            kept.append(f"{name} stays as in the dataset; --overwrite would fit it again")
    return recipe, kept


class _Reader:
    """The sources are read one at a time, so that only one's parsed files are in memory."""

    context: ReadContext
    why_recipe: str

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._settled = False
        fraction = options.val_fraction
        self._holdout = Holdout(fraction, options.val_group) if fraction else None
        # Errors in a named recipe are reported before a long read.
        early = (
            load_recipe(options.recipe, options.changes, (), options.needs_views)
            if options.recipe
            else None
        )
        fits = bool(tables_to_fit(early)) if early else asks_to_fit(options.changes)
        self.extra = also_needed(options.request.splits, options.val_fraction is not None, fits)
        """These splits are read, but not built."""

    def read_all(self) -> list[Source]:
        asked = self._options.request.splits
        places: Sequence[Path | None] = self._options.src or (None,)
        found = [
            read_present(partial(self._read, src), [*asked, *self.extra], self._may_lack)
            for src in places
        ]
        sources = [source for source, _ in found]
        divided = any(self.context.divides([s.name for s in source.splits]) for source in sources)
        for name in asked:
            made = divided and split_name(name) == VAL
            if not made and all(name in lacking for _, lacking in found):
                raise found[0][1][name]
        return sources

    def _may_lack(self, name: str) -> bool:
        made = self._options.val_fraction is not None and split_name(name) == VAL
        return made or name in self.extra or len(self._options.src) > 1

    def _read(self, src: Path | None, splits: Sequence[str]) -> Source:
        """Read one source. The first one decides the recipe."""
        options = self._options
        request = replace(options.request, splits=splits, joined=len(options.src) > 1)
        dataset = open_dataset(options.source, src, request)
        if self._settled:
            _check_served(options.source, dataset, self.context.recipe, default=False)
        else:
            name = options.recipe or dataset.default_recipe
            recipe = load_recipe(name, options.changes, dataset.settings, options.needs_views)
            recipe = with_annotations(recipe, options.targets, dataset.offers[0])
            self.why_recipe = _check_served(
                options.source, dataset, recipe, default=not options.recipe
            )
            self.context = ReadContext(
                recipe, annotation_names(recipe), self._holdout, request.joined
            )
        source = dataset.read(self.context)
        self._settled = True
        return source


def _images(splits: dict[str, Selection], parts: dict[str, list[Part]]) -> Images:
    return {
        (name, part.number): chosen.records
        for name, split in splits.items()
        for part, chosen in zip(parts[name], split.parts or [split], strict=True)
    }


def _all_images(options: ReadOptions, recipe: Recipe, parts: dict[str, list[Part]]) -> Images:
    """Return the images of a build without --split and --limit, as far as they can be read."""
    folder, splits = options.request.images, {}
    if options.request.splits:
        with suppress(DataError, UsageError):
            reader = _Reader(replace(options, request=replace(options.request, splits=())))
            parts = sort_parts(reader.read_all(), reader.context, folder)[0]
    for name, each in parts.items():
        with suppress(DataError):
            splits[name] = select(each, folder, recipe, None, False)
    return _images(splits, parts)


def _whole(options: ReadOptions, src: Sequence[Path]) -> list[Source]:
    """Read all splits of the datasets at `src`, or nothing if they cannot be read together."""
    try:
        request = replace(options.request, splits=())
        return _Reader(replace(options, src=src, request=request)).read_all()
    except (DataError, UsageError):
        return []


def _check_images(splits: dict[str, Selection], parts: dict[str, list[Part]]) -> list[str]:
    """Return warnings about the images that were found, and the annotations that lack one."""
    warnings, found = [], []
    for name, split in splits.items():
        for part, chosen in zip(parts[name], split.parts or [split], strict=True):
            found.append((name, part.number, chosen.images))
            warnings += chosen.images.warnings
            if unknown := chosen.split.unknown_images:
                warnings.append(
                    f"{chosen.split.file}: {len(unknown):,} of its annotations are left out, "
                    f"because their images are unknown: {unknown[0].detail}"
                )
    return warnings + check_apart(found)


def _check_served(source: str, dataset: Dataset, recipe: Recipe, default: bool) -> str:
    """Raise if the dataset lacks the recipe's labels, and else return the plan's note on it."""
    offered, needs = set(dataset.offers), annotation_names(recipe)
    served = [n for n in built_in_names() if offered.issuperset(annotation_names(load_recipe(n)))]
    reads = " and ".join(needs)
    if not offered.union(dataset.on_request).issuperset(needs):
        has = f"{dataset.path} has only {' and '.join(dataset.offers)}"
        if source == "yolo":
            has += ". YOLO's keypoints need kpt_shape in its YAML"
        raise UsageError(
            f"The recipe {recipe.name} is made from {reads}, and {has}. Choose a --recipe "
            f"from: {', '.join(served)}."
        )
    others = [name for name in served if name != recipe.name]
    why = f", the default for these {reads}" if default else ""
    return why + (f". The data would also serve {', '.join(others)}" if others else "")
