"""The PCK, PCKh and OKS AP of keypoints."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from precomp.arrays import Doubles
from precomp.metrics import coco
from precomp.metrics.areas import with_areas
from precomp.metrics.decoding import PoseDecoder, Poses
from precomp.metrics.limits import COCO_PEOPLE, detection_limit
from precomp.metrics.outputs import Outputs
from precomp.metrics.pck import pck
from precomp.metrics.truth import Truth, class_numbering
from precomp.skeletons.rig import make_rig
from precomp.skeletons.sigmas import oks_constants
from precomp_schemas.manifest import Manifest, Skeleton

_NOT_IN_PCKH = ("pelvis", "thorax")


class PoseScorer:
    def __init__(
        self,
        manifest: Manifest,
        sigmas: Any,
        thresholds: tuple[float, float],
        most_people: int,
        limit: int | None,
    ) -> None:
        """`thresholds` are PCK's and PCKh's, and `most_people` the most that a sample has."""
        assert manifest.skeleton is not None
        self._decode = PoseDecoder(manifest.recipe, manifest.skeleton, max(most_people, limit or 0))
        self._given_limit = limit
        self._limit = limit or detection_limit(most_people, COCO_PEOPLE)
        self.keys, self._joints = self._decode.keys, manifest.source_joints
        origins = make_rig(Skeleton(self._joints, ()), manifest.recipe).origins
        self._channels = [origins.index((n, n)) for n in range(len(self._joints))]
        stored = manifest.recipe.eval.sigmas
        self._oks = oks_constants(self._joints, stored if sigmas is None else sigmas)
        self._thresholds = thresholds
        self._ids = [category.source_id for category in manifest.classes] or [1]
        # Heatmaps give no class. Only a one-person sample has one, from its label.
        self._classes = manifest.classes if manifest.recipe.person else ()

    def predict(self, outputs: Outputs) -> list[Poses]:
        """Each sample's people, with the source's joints."""
        poses = []
        for keypoints, scores in self._decode(outputs):
            people = keypoints[: self._limit, self._channels]
            found = people[..., 2:] != 0
            # OKS needs a place for every joint, so one that was not found gets its person's middle.
            counts = np.maximum(found.sum(axis=1, keepdims=True), 1)
            middle = people[..., :2].sum(axis=1, keepdims=True) / counts
            people[..., :2] = np.where(found, people[..., :2], middle)
            poses.append((people, scores[: self._limit]))
        return poses

    def score(self, poses: Sequence[Poses], truths: Sequence[Truth]) -> dict[str, float]:
        people = [_as_labelled(one, truth) for (one, _), truth in zip(poses, truths, strict=True)]
        box, head = self._thresholds
        given = people, truths, self._joints
        figures = pck("pck", *given, lambda one: box * max(one.bbox[2:]))
        figures |= pck("pckh", *given, lambda one: head * (one.head_size or 0), _NOT_IN_PCKH)
        classes = max(len(self._classes), 1), class_numbering(self._classes)
        results = self.results(poses, truths)
        # One-person samples of a crowded image add up to more than any one sample holds.
        per_image = Counter(result["image_id"] for result in results)
        limit = self._given_limit or max([self._limit, *per_image.values()])
        labels = with_areas(truths, self._oks.skeleton)
        curves = coco.evaluate(results, labels, *classes, limit, self._oks.sigmas)
        oks = curves.summary("oks_ap", "oks_ar")
        if oks and self._oks.warning:
            warnings.warn(self._oks.warning, stacklevel=3)
        return figures | oks

    def results(self, poses: Sequence[Poses], truths: Sequence[Truth]) -> list[coco.Result]:
        number = class_numbering(self._classes)
        return [
            {
                "image_id": truth.image,
                "category_id": self._ids[(truth.person and number(truth.person.category_id)) or 0],
                "keypoints": person.ravel().round(3).tolist(),
                "score": score,
            }
            for (people, scores), truth in zip(poses, truths, strict=True)
            for person, score in zip(_as_labelled(people, truth), scores.tolist(), strict=True)
        ]


def _as_labelled(people: Doubles, truth: Truth) -> Doubles:
    """At the size that the labels refer to, and as pixel indices."""
    moved: Doubles = people * (*truth.scale, 1) - (0.5, 0.5, 0)
    return moved
