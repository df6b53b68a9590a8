"""Keypoints are `(people, joints, 3)` rows of `x, y, v`, with the regions that a loss ignores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from precomp import geometry
from precomp.annotations import pose_checks
from precomp.annotations.objects import KindWithObjects, beyond_image
from precomp.annotations.sample import Sample, Scene, label_scale
from precomp.annotations.setup import Setup
from precomp.annotations.statistics import DataWarning, Totals
from precomp.arrays import Array, Doubles, Flags
from precomp.fields import Field, PointsField
from precomp.skeletons.layout import JointLayout, joint_layout
from precomp.skeletons.roles import joint_roles
from precomp.skeletons.sigmas import oks_constants
from precomp.text.formatting import counted, some_names
from precomp_schemas.manifest import Layout, Skeleton
from precomp_schemas.recipe import Recipe

if TYPE_CHECKING:
    from precomp.sources.decoder import AnnotationDecoder
    from precomp.sources.record import Record


class Keypoints(KindWithObjects):
    name = "keypoints"
    noun = "people"
    category = "joint", "joints"
    small_share = 0.2

    @classmethod
    def checked_recipe(cls, recipe: Recipe) -> Recipe:
        """Add boxes where images are stored once, since they decide whom a tile keeps."""
        if not recipe.crop or "boxes" in recipe.annotations:
            return recipe
        return msgspec.structs.replace(recipe, annotations=(*recipe.annotations, "boxes"))

    @property
    def skeleton(self) -> Skeleton:
        assert self.setup.skeleton
        return self.setup.skeleton

    @property
    def names(self) -> Sequence[str]:
        return self.skeleton.joints

    @cached_property
    def _layout(self) -> JointLayout:
        return joint_layout(Skeleton(self.setup.source_joints, ()), self.recipe)

    def plan(self, splits: Mapping[str, Sequence["Record"]]) -> Setup:
        setup, source = self.setup, self.setup.vocabulary.skeleton
        assert source
        # Wrong sigmas are refused now, and not after the first epoch.
        oks_constants(source.joints, self.recipe.eval.sigmas, "eval.sigmas")
        people = [r.people for each in splits.values() for r in each if r.people is not None]
        layout = joint_layout(source, self.recipe, people)
        joint_roles(layout.skeleton.joints, self.recipe.skeleton)  # This refuses unknown names.
        return replace(
            setup,
            skeleton=layout.skeleton,
            flip=layout.partners is not None,
            joint_partners=layout.partners,
            warnings=setup.warnings + layout.warnings,
        )

    def fields(self, rows: int) -> tuple[Field, ...]:
        of = "boxes" if self.recipe.crop else msgspec.UNSET
        return (PointsField("keypoints", rows, len(self.names), self.setup.joint_partners, of),)

    def load(self, sample: Sample, decoder: "AnnotationDecoder") -> None:
        record = sample.record
        assert record.people is not None
        people = record.people * (*label_scale(record, sample.size), 1)
        sample.objects["keypoints"] = self._layout.arrange(people)
        mask = decoder.mask(record.ignored, sample.labelled_size) if self.recipe.loss_mask else None
        if mask is not None:
            sample.images["ignored"] = mask = geometry.resize_nearest(mask, sample.size)
            mask.flags.writeable = False  # Every view and target shares it.

    def focus_points(self, sample: Sample) -> list[tuple[float, float]]:
        people = sample.objects["keypoints"]
        seen = people[..., 2:] > 0
        sums, counts = (people[..., :2] * seen).sum(axis=1), seen.sum(axis=(1, 2))
        return [
            (x / n, y / n) for (x, y), n in zip(sums.tolist(), counts.tolist(), strict=True) if n
        ]

    def move(
        self, sample: Sample, to_canvas: Doubles, to_source: Doubles, canvas: tuple[int, int]
    ) -> dict[str, Any]:
        moved = geometry.move_keypoints(sample.objects["keypoints"], to_canvas)
        return {"keypoints": moved, "ignored": sample.images.get("ignored")}

    def measure(self, sample: Sample, scene: Scene) -> dict[str, Array]:
        subjects = sample.record.subjects  # An image's one-person samples count it once.
        first = not sample.subject or sample.subject.place == subjects[0].place
        return {
            "per_image": np.full(int(first), len(subjects) or len(scene.keypoints)),
            "people": scene.keypoints,
            "outside": beyond_image(sample.objects["keypoints"][..., :2] / sample.size),
        }

    def sums(self, rows: dict[str, Array]) -> dict[str, Any]:
        people = rows["people"].astype(np.float64)
        seen = people[..., 2:] > 0
        sides = people[..., :2].max(axis=1, where=seen, initial=-np.inf)
        sides -= people[..., :2].min(axis=1, where=seen, initial=np.inf)
        sides = sides[seen.sum(axis=(1, 2)) >= 2]
        sums = self.object_sums(rows["per_image"], sides, rows["outside"])
        return sums | pose_checks.pose_sums(people, self.skeleton)

    def shown(self, scene: Scene) -> Flags:
        points, labelled = scene.keypoints[..., :2], scene.keypoints[..., 2] > 0
        inside = ((points >= 0) & (points < scene.canvas)).all(axis=2)
        return np.asarray((inside & labelled).any(axis=1) | ~labelled.any(axis=1))

    def present(self, row: Mapping[str, Array]) -> set[int]:
        return set(np.nonzero(row["keypoints"][..., 2])[1].tolist())

    def describe(self) -> list[str]:
        return [*["one sample a person"] * bool(self.recipe.person), *self.describe_stride()]

    def describe_names(self, layout: Layout) -> tuple[str, str]:
        what = f"{counted(len(self.names), 'joint')}, {counted(len(self.skeleton.limbs), 'limb')}"
        paired = {n for pair in self.skeleton.flip_pairs for n in pair}
        staying = [name for n, name in enumerate(self.names) if n not in paired]
        swapped = f"all joints but {some_names(staying)}" if staying else "all"
        return what, f"a flip swaps {swapped if paired else 'no joints'}"

    def statistics(self, totals: Totals) -> dict[str, Any]:
        counts = totals.counts("joints", len(self.names)).tolist()
        return {"joint_counts": counts} | super().statistics(totals)

    def dataset_warnings(self, flips: bool) -> Iterator[DataWarning]:
        return pose_checks.unswapped_joints(self.skeleton) if flips else iter(())

    def warnings(self, totals: Totals) -> Iterator[DataWarning]:
        fix = "Add labels, or take those joints out of the annotations."
        yield from self.missing(totals, lambda _: fix)
        outside = totals.count("outside"), totals.counts("joints").sum()
        check = "x and y are not swapped"
        yield from self.object_warnings(totals, *outside, "joints lie outside", check)
        yield from pose_checks.swapped_sides(self.skeleton, totals)
        yield from pose_checks.wrong_limbs(self.skeleton, totals)
