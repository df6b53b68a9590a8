"""Keypoints from heatmaps and PAFs, and their PCK, PCKh and OKS AP."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from precomp.arrays import Doubles, Floats
from precomp.metrics import coco
from precomp.metrics.outputs import Outputs
from precomp.metrics.pck import pck
from precomp.metrics.sigmas import oks_sigmas
from precomp.metrics.truth import Truth, class_numbering
from precomp.targets import heatmaps, pafs
from precomp.targets.skeleton import make_rig
from precomp_schemas.manifest import Manifest, Skeleton

_MOST_PEOPLE = 20
"""In an image. pycocotools reads no more."""

_SURE = 0.2
"""Only joints above this count towards a lone person's score, as in SimpleBaseline and HRNet."""

_NOT_IN_PCKH = ("pelvis", "thorax")

Poses = tuple[Doubles, Floats]
"""`(people, source joints, 3)` in the source image, and the people's scores."""


class PoseScorer:
    def __init__(
        self, manifest: Manifest, sigmas: Any, pck_threshold: float, pckh_threshold: float
    ) -> None:
        assert manifest.skeleton is not None
        with_pafs = manifest.recipe.pafs and manifest.skeleton.limbs
        self.keys = ("heatmaps", "pafs") if with_pafs else ("heatmaps",)
        self._skeleton, self._joints = manifest.skeleton, manifest.source_joints
        origins = make_rig(Skeleton(self._joints, ()), manifest.recipe).origins
        self._channels = [origins.index((n, n)) for n in range(len(self._joints))]
        self._sigmas = oks_sigmas(self._joints, sigmas)
        self._thresholds = pck_threshold, pckh_threshold
        self._most = 1 if manifest.recipe.person else _MOST_PEOPLE
        self._ids = [category.source_id for category in manifest.classes] or [1]
        # Heatmaps tell no class. Only a one-person sample has one, from its label.
        self._classes = manifest.classes if manifest.recipe.person else ()

    def predict(self, outputs: Outputs) -> list[Poses]:
        poses = []
        for row, (keypoints, scores) in enumerate(self._decode(outputs)):
            people = keypoints[:, self._channels].astype(np.float64)
            found = people[..., 2:] != 0
            # OKS needs a place for every joint, so one that was not found gets its person's middle.
            counts = np.maximum(found.sum(axis=1, keepdims=True), 1)
            middle = (people[..., :2] * found).sum(axis=1, keepdims=True) / counts
            people[..., :2] = outputs.in_source(row, np.where(found, people[..., :2], middle))
            poses.append((people, scores))
        return poses

    def _decode(self, outputs: Outputs) -> list[pafs.People]:
        joints, limbs = len(self._skeleton.joints), self._skeleton.limbs
        maps, stride = outputs.maps("heatmaps", joints, joints + 1)
        background = maps.shape[1] > joints
        if "pafs" in self.keys:
            fields, _ = outputs.maps("pafs", 2 * len(limbs))
            everyone = pafs.decode(maps, fields, limbs, stride=stride, background=background)
            return [
                pafs.People(one[: self._most], scores[: self._most]) for one, scores in everyone
            ]
        keypoints = heatmaps.decode(maps, stride=stride, background=background)
        sure = keypoints[..., 2] > _SURE
        scores = (keypoints[..., 2] * sure).sum(1, np.float64) / np.maximum(sure.sum(1), 1)
        return list(map(pafs.People, keypoints[:, None], scores[:, None].astype(np.float32)))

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
