"""From the user's files to the records that a build takes, and the recipe that it follows."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from precomp.building.renderer import Renderer
from precomp.building.selection import Selection, select
from precomp.errors import UsageError
from precomp.recipes import Changes, built_in_names, load_recipe
from precomp.sources import open_dataset
from precomp.sources.locate import check_apart
from precomp.sources.record import Dataset, Request, Source
from precomp.targets.choice import Choice, choose
from precomp.targets.own import OwnTarget
from precomp_schemas.manifest import Storage
from precomp_schemas.recipe import Recipe


@dataclass(frozen=True)
class Wanted:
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


@dataclass(frozen=True)
class Reading:
    wanted: Wanted
    source: Source
    choice: Choice
    splits: dict[str, Selection]
    why_recipe: str
    """What the plan says after the recipe's name."""
    remarks: tuple[str, ...] = ()
    """Further lines of the plan."""

    @property
    def warnings(self) -> list[str]:
        """About the user's files."""
        warnings = list(self.source.warnings)
        for split in self.splits.values():
            warnings += split.images.warnings
            if unknown := split.split.unknown_images:
                warnings.append(
                    f"{split.split.file}: {len(unknown):,} of its annotations are left out, "
                    f"because their images are unknown: {unknown[0].detail}"
                )
        return warnings

    def renderer(self, split: str, storage: Storage, seed: int) -> Renderer:
        tables = self.source.table, self.source.input_table
        return Renderer(split, self.choice, *tables, storage, self.splits[split].most_rows, seed)


def read(wanted: Wanted) -> Reading:
    """Raises UsageError or DataError, and writes nothing."""
    if wanted.recipe:
        load_recipe(wanted.recipe, wanted.changes)  # Its faults are told before a long read.
    dataset = open_dataset(wanted.source, wanted.src[0] if wanted.src else None, wanted.request)
    recipe = load_recipe(wanted.recipe or dataset.default_recipe, wanted.changes, dataset.settings)
    why = _check_served(dataset, recipe, default=not wanted.recipe)
    source = dataset.read(recipe)
    del dataset  # With the parsed annotation files.
    choice = choose(recipe, source.vocabulary, wanted.targets)
    splits = {
        split.name: select(
            split, source.root, wanted.request.images, recipe, wanted.limit, wanted.strict
        )
        for split in source.splits
    }
    check_apart({name: each.images for name, each in splits.items()})
    return Reading(wanted, source, choice, splits, why)


def _check_served(dataset: Dataset, recipe: Recipe, default: bool) -> str:
    """What the plan says about the choice of recipe."""
    served = [name for name in built_in_names() if load_recipe(name).reads in dataset.offers]
    if recipe.reads not in dataset.offers:
        raise UsageError(
            f"The recipe {recipe.name} is made from {recipe.reads}, and {dataset.path} has only "
            f"{' and '.join(dataset.offers)}. Choose a --recipe from: {', '.join(served)}."
        )
    others = [name for name in served if name != recipe.name]
    why = f", the default for these {recipe.reads}" if default else ""
    return why + (f". The data would also serve {', '.join(others)}" if others else "")
