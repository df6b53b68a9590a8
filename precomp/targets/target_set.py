"""A target set holds a recipe's annotation kinds and targets. The rest of precomp asks it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import msgspec

from precomp.annotations import KINDS
from precomp.annotations.kind import AnnotationKind
from precomp.annotations.setup import Setup
from precomp.annotations.statistics import Reporter
from precomp.errors import UsageError
from precomp.targets.builtin import TABLES, target_type, target_types
from precomp.targets.finished.classes import Classes
from precomp.targets.finished.objects import Objects, People
from precomp.targets.own import OwnTarget
from precomp.targets.target import BuiltInTarget, DecodeOptions, ImageSize
from precomp_schemas.manifest import Category, Layout, Manifest, Skeleton
from precomp_schemas.recipe import Recipe
from precomp_schemas.vocabulary import Vocabulary

if TYPE_CHECKING:
    from precomp.sources.record import Record


@dataclass(frozen=True)
class TargetSet:
    setup: Setup
    own: tuple[OwnTarget, ...] = ()
    options: DecodeOptions = field(default_factory=DecodeOptions)

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        source = Skeleton(manifest.source_joints, ())
        words = Vocabulary(source, manifest.classes, manifest.cameras, manifest.input_classes)
        words = replace(words, palette=manifest.palette, camera_inputs=manifest.camera_inputs)
        return cls(Setup(manifest.recipe, words, manifest.skeleton))

    @classmethod
    def of_info(cls, info: Mapping[str, Any]) -> Self:
        words = Vocabulary(classes=msgspec.convert(info["classes"], tuple[Category, ...]))
        skeleton = Skeleton(tuple(info["joints"]), tuple(info["limbs"]))
        return cls(Setup(msgspec.convert(info["recipe"], Recipe), words, skeleton))

    @property
    def recipe(self) -> Recipe:
        return self.setup.recipe

    @cached_property
    def built_in(self) -> list[BuiltInTarget]:
        return [each(self.setup, self.options) for each in target_types(self.recipe)]

    @cached_property
    def kinds(self) -> list[AnnotationKind]:
        needs = {*self.recipe.annotations, *(name for t in self.built_in for name in t.needs)}
        names = [name for name in KINDS if name in needs]
        return [KINDS[name](self.setup, leads=not n) for n, name in enumerate(names)]

    @cached_property
    def finished(self) -> list[BuiltInTarget]:
        """These targets store nothing, and take the results that a model has decoded itself."""
        kinds, given = [kind.name for kind in self.kinds], (self.setup, self.options)
        if self.recipe.person:
            return []
        if "boxes" in kinds:
            return [Objects(*given, [key for key in ("masks", "keypoints") if key in kinds])]
        alone = {"keypoints": People, "image classes": Classes}
        return [alone[name](*given) for name in kinds if name in alone]

    @property
    def reporters(self) -> list[Reporter]:
        return [*self.kinds, *self.built_in]

    @property
    def has_photo(self) -> bool:
        return all(kind.has_photo for kind in self.kinds)

    def able_to(self, protocol: type, own: Iterable[Any]) -> list[Any]:
        """Return the built-in targets that follow `Decodes` or `Scores`, and then a user's own."""
        built_in = [each for each in (*self.built_in, *self.finished) if isinstance(each, protocol)]
        targets = [*built_in, *own]
        if not all(isinstance(each, protocol) for each in targets):
            raise UsageError(
                "Each of targets=[...] must have the method decode and, for an Evaluator, score."
            )
        return targets

    def describe(self, layout: Layout) -> list[str]:
        """Return indented lines that say what is stored, of which joints or classes."""
        phrases = [each for part in self.reporters for each in part.describe()]
        named = [kind.describe_names(layout) for kind in self.kinds]
        lines = [f"{what}; {flip if layout.flip else 'no flips'}" for what, flip in named if what]
        return [f"  {line}" for line in (", ".join(dict.fromkeys(phrases)), *lines)]

    def info(self) -> dict[str, Any]:
        """Return the entries of `info` that a Loader and a Preprocessor share."""
        skeleton = self.setup.skeleton or Skeleton((), ())
        return {
            "stride": self.recipe.stride,
            "joints": list(skeleton.joints),
            "limbs": list(skeleton.limbs),
            "classes": list(msgspec.to_builtins(self.setup.vocabulary.classes)),
            "palette": dict(self.setup.vocabulary.palette),
            "anchors": [],
            "recipe": msgspec.to_builtins(self.recipe),
            **{key: value for kind in self.kinds for key, value in kind.info().items()},
            **{key: value for target in self.built_in for key, value in target.info().items()},
        }

    def split_info(self, layout: Layout) -> dict[str, Any]:
        """Return the entries of `loader.info` that are about annotations and targets."""
        skeleton = self.setup.skeleton
        return {
            "cameras": [],
            "input_classes": [],
            **self.info(),
            "flip_pairs": list(skeleton.flip_pairs if skeleton else ()),
            "class_flip_pairs": [p for kind in self.kinds for p in kind.class_flip_pairs(layout)],
        }


def annotation_names(recipe: Recipe) -> tuple[str, ...]:
    return tuple(kind.name for kind in TargetSet(Setup(recipe)).kinds)


def check_annotations(recipe: Recipe) -> Recipe:
    """Return the recipe with the settings that its annotation kinds need, or raise UsageError."""
    kinds = TargetSet(Setup(recipe)).kinds
    if len(kinds) > 1 and not all(kind.per_object for kind in kinds):
        raise UsageError(
            f"it needs {' and '.join(kind.name for kind in kinds)}, and these different "
            "annotations cannot share a dataset. Keep the targets of one, or start from another "
            "of `precomp recipes`."
        )
    for kind in kinds:
        if not (kind.stored_as_views or recipe.crop):
            raise UsageError(f"{kind.name} cannot be stored as views, so it needs a [crop] table.")
        recipe = kind.checked_recipe(recipe)
    for target in TargetSet(Setup(recipe)).built_in:
        target.check()
    return recipe


def with_annotations(recipe: Recipe, own: Iterable[OwnTarget], default: str) -> Recipe:
    """Add the annotations that own targets need, or `default` if nothing asks for any."""
    present = annotation_names(recipe)
    more = [name for target in own for name in target.needs if name not in present]
    names = dict.fromkeys([*recipe.annotations, *(more if more or present else [default])])
    try:
        return check_annotations(msgspec.structs.replace(recipe, annotations=tuple(names)))
    except UsageError as error:
        raise UsageError(f"Recipe {recipe.name}: {error}") from None


def fitted_keys() -> list[str]:
    """Return the recipe keys whose value "auto" is fitted to the training split."""
    return [f"{table}.{key}" for table in TABLES for key in target_type(table).fitted]


def tables_to_fit(recipe: Recipe) -> list[str]:
    keys = (key.split(".") for key in fitted_keys())
    return [table for table, key in keys if getattr(getattr(recipe, table), key, None) == "auto"]


def plan_targets(
    setup: Setup,
    own: Sequence[OwnTarget],
    splits: Mapping[str, Sequence["Record"]],
    image_size: ImageSize,
) -> tuple[TargetSet, list[str]]:
    """Settle the flip rules and the fitted keys. Return the targets, and lines for the plan."""
    setup, remarks = replace(setup, flip=setup.recipe.flip), []
    for n, name in enumerate(annotation_names(setup.recipe)):
        setup = KINDS[name](setup, leads=not n).plan(splits)
    for table in dict.fromkeys(tables_to_fit(setup.recipe)):
        target = target_type(table)(setup, DecodeOptions())
        recipe, remark = target.fit(splits.get("train", ()), image_size)
        setup = replace(setup, recipe=recipe)
        remarks.append(remark)
    planned = TargetSet(setup)
    try:
        if setup.flip:
            axis = planned.kinds[0].flip_axis
            own = [replace(each, field=each.field.with_flip(axis)) for each in own]
    except ValueError as why:
        setup = setup.without_flip(why)
    warnings = tuple(text for target in planned.built_in for text in target.recipe_warnings())
    return TargetSet(replace(setup, warnings=setup.warnings + warnings), tuple(own)), remarks
