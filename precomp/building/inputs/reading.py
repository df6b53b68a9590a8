"""From the user's files to the records that a build takes, and the recipe that it follows."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from pathlib import Path

from precomp.building.inputs.anchors import with_fitted_anchors
from precomp.building.inputs.image_settings import Images, fit_to_images
from precomp.building.inputs.parts import Part, also_needed, read_present, sort_parts
from precomp.building.inputs.selection import Selection, select
from precomp.building.rendering.renderer import Renderer
from precomp.errors import DataError, UsageError
from precomp.recipes import Changes, asks_for_anchors, built_in_names, load_recipe
from precomp.sources import open_dataset
from precomp.sources.context import ReadContext
from precomp.sources.files.audit import unused_files
from precomp.sources.files.locate import check_apart
from precomp.sources.record import Dataset, Record, Request, Source
from precomp.sources.splits.holdout import Holdout
from precomp.sources.splits.names import TRAIN, VAL, split_name, train_first
from precomp.targets.choice import TargetSet, choose
from precomp.targets.own import OwnTarget
from precomp_schemas.manifest import Storage
from precomp_schemas.recipe import Recipe


@dataclass(frozen=True)
class ReadOptions:
    """The arguments of `build` that say what is read."""

    source: str
    src: Sequence[Path]
    """Without any, the usual places are tried."""
    request: Request
    recipe: str | os.PathLike[str] | None
    changes: Changes
    targets: tuple[OwnTarget, ...]
    limit: int | None
    val_fraction: float | None
    strict: bool
    val_group: str | None = None


@dataclass(frozen=True)
class BuildInputs:
    wanted: ReadOptions
    source: Source
    choice: TargetSet
    splits: dict[str, Selection]
    why_recipe: str
    """What the plan says after the recipe's name."""
    remarks: Sequence[str]
    """Further lines of the plan."""
    warnings: Sequence[str]
    """About the user's files. Those about the labels themselves are the choice's."""
    unused: tuple[str, ...]
    """What the sources hold and the build does not use."""

    def renderer(self, split: str, storage: Storage, seed: int) -> Renderer:
        return Renderer(split, self.choice, storage, self.splits[split].most_rows, seed)


def read(wanted: ReadOptions) -> BuildInputs:
    """Raises UsageError or DataError, and writes nothing."""
    wanted = replace(wanted, val_fraction=_checked_fraction(wanted.val_fraction))
    reader = _Reader(wanted)
    sources = reader.read_all()
    context, recipe = reader.context, reader.context.recipe
    vocabulary = context.vocabulary()
    parts, warnings = sort_parts(sources, context, wanted.request.images)
    if wanted.val_fraction and TRAIN not in parts and not wanted.request.splits:
        raise UsageError(
            f"--val-fraction holds out images from {TRAIN}, and there are only {', '.join(parts)}. "
            "Name the file to train on with --src, or put train in its name or its folder's."
        )
    splits = {
        name: select(parts[name], wanted.request.images, recipe, wanted.limit, wanted.strict)
        for name in sorted(parts, key=train_first)
        if name not in reader.extra or (name == TRAIN and _fits_anchors(recipe))
    }
    warnings = [*(w for source in sources for w in source.warnings), *warnings]
    warnings += context.classes.warnings() + _check_images(splits, parts)

    whole = not (wanted.limit or wanted.request.splits)
    all_images = None if whole else partial(_all_images, wanted, recipe, parts)
    fitted = fit_to_images(recipe, _images(splits, parts), all_images)
    recipe, remarks = fitted.recipe, fitted.remarks
    warnings += fitted.warnings
    context.unused += fitted.unused
    for split in splits.values():
        fitted.mark(split.records)

    training = splits[TRAIN].records if TRAIN in splits else []
    _check_boxes(recipe, training)
    if _fits_anchors(recipe):
        recipe, remark = with_fitted_anchors(recipe, training)
        remarks.append(remark)
    splits = {name: split for name, split in splits.items() if name not in reader.extra}

    people = [r.people for s in splits.values() for r in s.records if r.people is not None]
    choice = choose(recipe, vocabulary, wanted.targets, people)
    notes = dict.fromkeys(note for source in sources for note in source.label_warnings)
    choice = replace(choice, warnings=(*notes, *choice.warnings))
    joined = Source(sources[0].root, [s.split for s in splits.values()], [], (), vocabulary)
    found = [part.images for split in splits.values() for part in split.parts or [split]]
    left = unused_files(sources, found, wanted.request, wanted.src)
    unused = tuple(dict.fromkeys([*context.unused, *left]))
    return BuildInputs(wanted, joined, choice, splits, reader.why_recipe, remarks, warnings, unused)


class _Reader:
    """Reads the sources one at a time, so that only one's parsed files are held."""

    context: ReadContext
    why_recipe: str

    def __init__(self, wanted: ReadOptions) -> None:
        self._wanted = wanted
        self._settled = False
        if wanted.val_group is not None and not wanted.val_fraction:
            raise UsageError("--val-group says what --val-fraction keeps together. Add that too.")
        fraction = wanted.val_fraction
        self._holdout = Holdout(fraction, wanted.val_group) if fraction else None
        # A named recipe's faults are told before a long read.
        early = load_recipe(wanted.recipe, wanted.changes) if wanted.recipe else None
        fits = _fits_anchors(early) if early else asks_for_anchors(wanted.changes)
        self.extra = also_needed(wanted.request.splits, wanted.val_fraction is not None, fits)
        """Splits that are read and not built."""

    def read_all(self) -> list[Source]:
        asked = self._wanted.request.splits
        places: Sequence[Path | None] = self._wanted.src or (None,)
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
        made = self._wanted.val_fraction is not None and split_name(name) == VAL
        return made or name in self.extra or len(self._wanted.src) > 1

    def _read(self, src: Path | None, splits: Sequence[str]) -> Source:
        """The first source settles the recipe."""
        wanted = self._wanted
        request = replace(wanted.request, splits=splits, joined=len(wanted.src) > 1)
        dataset = open_dataset(wanted.source, src, request)
        if self._settled:
            _check_served(wanted.source, dataset, self.context.recipe, default=False)
        else:
            name = wanted.recipe or dataset.default_recipe
            recipe = load_recipe(name, wanted.changes, dataset.settings)
            self.why_recipe = _check_served(
                wanted.source, dataset, recipe, default=not wanted.recipe
            )
            self.context = ReadContext(recipe, self._holdout, request.joined)
        source = dataset.read(self.context)
        self._settled = True
        return source


def _images(splits: dict[str, Selection], parts: dict[str, list[Part]]) -> Images:
    return {
        (name, part.number): chosen.records
        for name, split in splits.items()
        for part, chosen in zip(parts[name], split.parts or [split], strict=True)
    }


def _all_images(wanted: ReadOptions, recipe: Recipe, parts: dict[str, list[Part]]) -> Images:
    """Return the images of a build without --split and --limit, as far as they can be read."""
    folder, splits = wanted.request.images, {}
    if wanted.request.splits:
        with suppress(DataError, UsageError):
            reader = _Reader(replace(wanted, request=replace(wanted.request, splits=())))
            parts = sort_parts(reader.read_all(), reader.context, folder)[0]
    for name, each in parts.items():
        with suppress(DataError):
            splits[name] = select(each, folder, recipe, None, False)
    return _images(splits, parts)


def _checked_fraction(fraction: object) -> float | None:
    if fraction is None:
        return None
    if not isinstance(fraction, Real) or not 0 < float(fraction) < 1:
        raise UsageError(
            f"--val-fraction takes a share above 0 and below 1, as in 0.2, not {fraction!r}."
        )
    return float(fraction)


def _fits_anchors(recipe: Recipe) -> bool:
    return recipe.yolo is not None and recipe.yolo.anchors == "auto"


def _check_boxes(recipe: Recipe, training: Sequence[Record]) -> None:
    """Exports list classes that nothing has, such as Roboflow's parent of all others."""
    chosen = recipe.classes.keep or recipe.classes.drop
    if chosen and training and all(r.boxes is not None and not len(r.boxes) for r in training):
        raise DataError(
            "No training image has a box of the classes that classes.keep and classes.drop leave. "
            "Choose others."
        )


def _check_images(splits: dict[str, Selection], parts: dict[str, list[Part]]) -> list[str]:
    """Gives warnings."""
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
    """What the plan says about the choice of recipe."""
    served = [name for name in built_in_names() if load_recipe(name).reads in dataset.offers]
    if recipe.reads not in dataset.offers:
        has = f"{dataset.path} has only {' and '.join(dataset.offers)}"
        if source == "yolo":
            has = "only boxes are read from YOLO labels. For keypoints or polygons, export as COCO"
        raise UsageError(
            f"The recipe {recipe.name} is made from {recipe.reads}, and {has}. Choose a --recipe "
            f"from: {', '.join(served)}."
        )
    others = [name for name in served if name != recipe.name]
    why = f", the default for these {recipe.reads}" if default else ""
    return why + (f". The data would also serve {', '.join(others)}" if others else "")
