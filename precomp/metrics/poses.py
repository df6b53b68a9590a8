"""Keypoints are scored by PCK, PCKh and OKS AP."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from precomp.arrays import Doubles, Floats
from precomp.metrics import coco
from precomp.metrics.areas import with_areas
from precomp.metrics.pck import pck
from precomp.metrics.truth import Truth, class_numbering
from precomp.skeletons.sigmas import OksConstants
from precomp_schemas.manifest import Category

_NOT_IN_PCKH = ("pelvis", "thorax")

Poses = tuple[Doubles, Floats]
"""A sample has `(people, joints, 3)` keypoints in its source image, and the people's scores."""


@dataclass(frozen=True)
class PoseScorer:
    joints: Sequence[str]
    """These are the source's joints, and `channels` has each one's place in a prediction."""
    channels: list[int]
    categories: Sequence[Category]
    one_person: bool
    oks: OksConstants
    thresholds: tuple[float, float]
    """The first is PCK's, and the second PCKh's."""
    limit: int
    """A sample keeps this many people. So does an image, if the limit was `given` by the user."""
    given: bool

    @property
    def _classes(self) -> Sequence[Category]:
        """Keypoints give no class. Only a one-person sample has one, from its label."""
        return self.categories if self.one_person else ()

    def as_source_joints(self, poses: Poses) -> Poses:
        people = poses[0][: self.limit, self.channels]
        found = people[..., 2:] != 0
        # OKS needs a place for every joint, so one that was not found gets its person's middle.
        counts = np.maximum(found.sum(axis=1, keepdims=True), 1)
        middle = people[..., :2].sum(axis=1, keepdims=True) / counts
        people[..., :2] = np.where(found, people[..., :2], middle)
        return people, poses[1][: self.limit]

    def score(self, poses: Sequence[Poses], truths: Sequence[Truth]) -> dict[str, float]:
        people = [_as_labelled(one, truth) for (one, _), truth in zip(poses, truths, strict=True)]
        box, head = self.thresholds
        given = people, truths, self.joints
        metrics = pck("pck", *given, lambda one: box * max(one.bbox[2:]))
        metrics |= pck("pckh", *given, lambda one: head * (one.head_size or 0), _NOT_IN_PCKH)
        classes = max(len(self._classes), 1), class_numbering(self._classes)
        results = self.results(poses, truths)
        # One-person samples of a crowded image add up to more than any one sample holds.
        per_image = Counter(result["image_id"] for result in results)
        limit = self.limit if self.given else max([self.limit, *per_image.values()])
        labels = with_areas(truths, self.oks.skeleton)
        curves = coco.evaluate(results, labels, *classes, limit, self.oks.sigmas)
        oks = curves.summary("oks_ap", "oks_ar")
        if oks and self.oks.warning:
            warnings.warn(self.oks.warning, stacklevel=4)
        return metrics | oks

    def results(self, poses: Sequence[Poses], truths: Sequence[Truth]) -> list[coco.CocoResult]:
        number = class_numbering(self._classes)
        ids = [category.source_id for category in self.categories] or [1]
        return [
            {
                "image_id": truth.image,
                "category_id": ids[(truth.person and number(truth.person.category_id)) or 0],
                "keypoints": person.ravel().round(3).tolist(),
                "score": score,
            }
            for (people, scores), truth in zip(poses, truths, strict=True)
            for person, score in zip(_as_labelled(people, truth), scores.tolist(), strict=True)
        ]


def _as_labelled(people: Doubles, truth: Truth) -> Doubles:
    """Return keypoints as pixel indices, at the size that the labels refer to."""
    moved: Doubles = people * (*truth.scale, 1) - (0.5, 0.5, 0)
    return moved
