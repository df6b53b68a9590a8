"""The PCK, PCKh and OKS AP of keypoints."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from precomp.arrays import Doubles
from precomp.metrics import coco
from precomp.metrics.decoding import PoseDecoder, Poses
from precomp.metrics.outputs import Outputs
from precomp.metrics.pck import pck
from precomp.metrics.sigmas import oks_sigmas
from precomp.metrics.truth import Truth, class_numbering
from precomp.targets.skeleton import make_rig
from precomp_schemas.manifest import Manifest, Skeleton

_MOST_PEOPLE = 20
"""In an image. pycocotools reads no more."""

_NOT_IN_PCKH = ("pelvis", "thorax")


class PoseScorer:
    def __init__(
        self, manifest: Manifest, sigmas: Any, pck_threshold: float, pckh_threshold: float
    ) -> None:
        assert manifest.skeleton is not None
        self._decode = PoseDecoder(manifest.recipe, manifest.skeleton)
        self.keys, self._joints = self._decode.keys, manifest.source_joints
        origins = make_rig(Skeleton(self._joints, ()), manifest.recipe).origins
        self._channels = [origins.index((n, n)) for n in range(len(self._joints))]
        self._sigmas = oks_sigmas(self._joints, sigmas)
        self._thresholds = pck_threshold, pckh_threshold
        self._ids = [category.source_id for category in manifest.classes] or [1]
        # Heatmaps tell no class. Only a one-person sample has one, from its label.
        self._classes = manifest.classes if manifest.recipe.person else ()

    def predict(self, outputs: Outputs) -> list[Poses]:
        """With the source's joints."""
        poses = []
        for keypoints, scores in self._decode(outputs):
            people = keypoints[:_MOST_PEOPLE, self._channels]
            found = people[..., 2:] != 0
            # OKS needs a place for every joint, so one that was not found gets its person's middle.
            counts = np.maximum(found.sum(axis=1, keepdims=True), 1)
            middle = people[..., :2].sum(axis=1, keepdims=True) / counts
            people[..., :2] = np.where(found, people[..., :2], middle)
            poses.append((people, scores[:_MOST_PEOPLE]))
        return poses

    def score(self, poses: Sequence[Poses], truths: Sequence[Truth]) -> dict[str, float]:
        people = [_as_labelled(one, truth) for (one, _), truth in zip(poses, truths, strict=True)]
        box, head = self._thresholds
        given = people, truths, self._joints
        figures = pck("pck", *given, lambda one: box * max(one.bbox[2:]))
        figures |= pck("pckh", *given, lambda one: head * (one.head_size or 0), _NOT_IN_PCKH)
        classes = max(len(self._classes), 1), class_numbering(self._classes)
        curves = coco.evaluate(self.results(poses, truths), truths, *classes, self._sigmas)
        return figures | curves.summary("oks_ap", "oks_ar")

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
