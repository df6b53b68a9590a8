"""The targets that a recipe asks for, and whether all of them can be flipped."""

import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from precomp.arrays import Doubles
from precomp.errors import DataError
from precomp.skeletons.pairs import class_partners, example
from precomp.skeletons.rig import Rig, make_rig
from precomp.skeletons.sides import UnclearSides, mirror_partners
from precomp.skeletons.sigmas import oks_constants
from precomp.targets.heatmaps import Heatmaps
from precomp.targets.labels import Inputs, Labels
from precomp.targets.loss_mask import LossMask
from precomp.targets.own import OwnTarget
from precomp.targets.pafs import Pafs
from precomp.targets.plain import Boxes, Image, Keypoints
from precomp.targets.scene import Target
from precomp_schemas.manifest import (
    Category,
    DerivedField,
    GridField,
    LabelsField,
    LabelsFlip,
    PixelsField,
    Skeleton,
    Storage,
    WeightsField,
)
from precomp_schemas.recipe import IGNORE, Recipe

_FROM_ABOVE = "homography"
"""Cam2BEV's name for an input that has been projected onto the ground already."""
_MAY_HAVE_SIDE = re.compile(r"(?i:left|right)|(?<![a-zA-Z])[lr](?![a-z])|(?<![A-Z])[LR](?![a-z])")

_Origin = tuple[str, int | None]


@dataclass(frozen=True)
class Vocabulary:
    """What a source's labels are of."""

    skeleton: Skeleton | None = None
    classes: tuple[Category, ...] = ()
    cameras: tuple[str, ...] = ()
    input_classes: tuple[Category, ...] = ()
    origins: tuple[_Origin, ...] = ()
    """Each name that a source gives a class, and the class that it became, if any."""


@dataclass(frozen=True)
class TargetSet:
    recipe: Recipe
    vocabulary: Vocabulary
    own: tuple[OwnTarget, ...]
    rig: Rig | None
    class_partners: tuple[int, ...] | None
    inputs_flip: LabelsFlip | None
    flip: bool
    warnings: tuple[str, ...]

    @property
    def flip_axis(self) -> Literal["x", "y"]:
        """Seen from above, the car points along x, so its left and right lie along y."""
        return "y" if self.vocabulary.cameras else "x"

    def targets(self, storage: Storage, rows: int) -> tuple[Target, ...]:
        """`rows` is the most people or boxes that any sample of the split has."""
        recipe, words, partners = self.recipe, self.vocabulary, self.class_partners
        targets: list[Target] = [
            Inputs(len(words.cameras), len(words.input_classes), self.inputs_flip)
            if words.cameras
            else Image(storage)
        ]
        if rig := self.rig:
            joints, limbs = len(rig.skeleton.joints), rig.skeleton.limbs
            targets.append(Keypoints(rows, joints, rig.partners))
            if recipe.heatmaps:
                targets.append(Heatmaps(recipe.heatmaps, recipe.stride, joints, rig.partners))
            if recipe.pafs and limbs:
                targets.append(Pafs(recipe.pafs, recipe.stride, limbs, rig.partners))
        if recipe.loss_mask:
            targets.append(LossMask(recipe.stride))
        if recipe.labels:
            flip = LabelsFlip(self.flip_axis, (0,), partners) if partners else None
            targets.append(Labels(len(words.classes), flip))
        if recipe.yolo:
            targets.append(Boxes(rows, len(words.classes), partners, recipe.yolo.min_area))
        return (*targets, *self.own)

    def derived_fields(self) -> tuple[DerivedField, ...]:
        """Those that depend on the crop, and so are made by the loader."""
        recipe = self.recipe
        if recipe.person:
            return (WeightsField("keypoint_weights", "keypoints", recipe.person.occluded_weight),)
        if not recipe.yolo:
            return ()
        assert not isinstance(recipe.yolo.anchors, str)
        return (GridField("grid", "boxes", recipe.stride, recipe.yolo.anchors),)


def choose(
    recipe: Recipe, words: Vocabulary, own: Sequence[OwnTarget], people: Sequence[Doubles] = ()
) -> TargetSet:
    """`people` has each image's `(people, source joints, 3)`, which can rule out flipping."""
    if (
        recipe.labels
        and not 0 < (count := max(len(words.classes), len(words.input_classes))) <= IGNORE
    ):
        raise DataError(
            f"There are {count} classes, and a label map holds from 1 to {IGNORE}. "
            "Choose which to leave out with --set classes.drop=... or --set labels.ignore=[...]."
        )
    if words.skeleton:  # Wrong sigmas are refused now, and not after the first epoch.
        oks_constants(words.skeleton.joints, recipe.eval.sigmas, "eval.sigmas")
    rig = make_rig(words.skeleton, recipe, people) if words.skeleton else None
    warnings = list(rig.warnings if rig else ())
    flip = recipe.flip and not (rig and rig.partners is None)
    partners = inputs_flip = None
    try:
        if flip and not rig:
            partners = class_partners([each.name for each in words.classes], recipe.flip_pairs)
            if recipe.flip_pairs == "auto":
                _check_sides_kept(words, partners)
            inputs_flip = _inputs_flip(words, recipe) if words.cameras else None
        for field in (target.field for target in own):
            if flip and not isinstance(field, PixelsField) and field.flip is None:
                raise UnclearSides(f"the field {field.name} has no flip rule. Give it one.")
            if flip and words.cameras and not isinstance(field, LabelsField):
                raise UnclearSides(
                    f"the field {field.name} cannot be mirrored as a view from above."
                )
    except UnclearSides as why:
        flip = False
        warnings.append(f"Flipping is off: {why}")
    return TargetSet(recipe, words, tuple(own), rig, partners, inputs_flip, flip, tuple(warnings))


def _check_sides_kept(words: Vocabulary, partners: tuple[int, ...]) -> None:
    """A left hand is still a right one in a mirror after both were renamed."""
    for (name, n), (other, mirrored) in _mirror_pairs(words.origins):
        if n is not None and partners[n] != mirrored:
            raise UnclearSides(
                f"{name!r} is {other!r} in a mirror, and the new names do not say so. To turn it "
                f"on, name the classes that swap, as in {example('flip_pairs', 'a', 'b')}."
            )


def _mirror_pairs(origins: Sequence[_Origin]) -> Iterator[tuple[_Origin, _Origin]]:
    """Pair by pair, so that a name with no clear partner, such as "keep right", hides no others."""
    sided = [each for each in origins if _MAY_HAVE_SIDE.search(each[0])]
    for pair in itertools.permutations(sided, 2):
        with suppress(UnclearSides):
            if mirror_partners([name for name, _ in pair], loose=False) == (1, 0):
                yield pair


def _inputs_flip(words: Vocabulary, recipe: Recipe) -> LabelsFlip:
    names = [each.name for each in words.input_classes]
    pairs = recipe.flip_pairs
    if pairs != "auto":
        pairs = tuple(pair for pair in pairs if set(pair) <= set(names))
    above = {_FROM_ABOVE in camera.lower() for camera in words.cameras}
    try:
        if len(above) > 1:
            raise UnclearSides("some inputs are seen from above, and some are not")
        planes = mirror_partners(words.cameras, loose=False)
    except UnclearSides as why:
        raise UnclearSides(f"{why}. Cameras swap by the names of their folders.") from None
    return LabelsFlip("y" if above.pop() else "x", planes, class_partners(names, pairs))
