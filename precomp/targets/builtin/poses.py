"""A target that decodes to keypoints only finds people in the input, and gets the rest here."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from precomp.annotations.setup import Setup
from precomp.arrays import Array
from precomp.images.framing import evaluation_size
from precomp.metrics.coco import CocoResult
from precomp.metrics.limits import COCO_PEOPLE, detection_limit
from precomp.metrics.oks_nms import oks_nms
from precomp.metrics.outputs import Outputs
from precomp.metrics.poses import Poses, PoseScorer
from precomp.metrics.truth import Annotation, Truth
from precomp.skeletons.layout import joint_layout
from precomp.skeletons.roles import joint_roles
from precomp.skeletons.sigmas import oks_constants
from precomp.targets.target import MOST_DRAWN, BuiltInTarget, DecodeOptions, Result, output_keys
from precomp_schemas.manifest import Skeleton
from precomp_schemas.recipe import SkeletonSettings

_SURE = 0.2
"""Only joints above this count towards a lone person's score, as in SimpleBaseline and HRNet."""
_LEAST_DRAWN = 0.1

People = Iterable[tuple[Array, Array]]
"""Each sample has `(people, joints, 3)` rows of `x, y, confidence`, and the people's scores."""


class PoseTarget(BuiltInTarget):
    def __init__(self, setup: Setup, options: DecodeOptions) -> None:
        super().__init__(setup, options)
        self.skeleton = setup.skeleton or Skeleton((), ())
        if options.sigmas is not None:  # Wrong ones are refused before the first pass.
            oks_constants(setup.source_joints, options.sigmas)

    def find_people(self, outputs: Outputs) -> People:
        """Return each sample's people by falling score, in input pixels. Missing joints are 0."""
        raise NotImplementedError

    def decode(self, outputs: Outputs) -> list[Result]:
        found = self._in_source(outputs)
        return [{"keypoints": people.astype(np.float32), "scores": s} for people, s in found]

    @property
    def no_result(self) -> Result:
        """An image that was given no person's box has this result."""
        people = np.empty((0, len(self.skeleton.joints), 3), np.float32)
        return {"keypoints": people, "scores": np.empty(0, np.float32)}

    def without_duplicates(self, result: Result, box_scores: Array, areas: Array) -> Result:
        """Rescore one image's people by their boxes, and return those that OKS-NMS keeps."""
        scorer, people, scores = self._scorer, result["keypoints"], result["scores"] * box_scores
        kept = oks_nms(people[:, scorer.channels], scores, areas, scorer.oks.sigmas, scorer.nms)
        rows = np.array(kept, np.int64)
        return {"keypoints": people[rows], "scores": scores[rows], "box_index": rows}

    def measure(self, outputs: Outputs, truths: Sequence[Truth]) -> list[Poses]:
        return list(map(self._scorer.as_source_joints, self._in_source(outputs)))

    def score(self, results: Sequence[Poses], truths: Sequence[Truth]) -> dict[str, float]:
        # An image may have a hundred boxes, which share one copy of its labels.
        labels: dict[int | str, tuple[Annotation, ...]] = {}
        shared = [replace(t, annotations=labels.setdefault(t.image, t.annotations)) for t in truths]
        return self._scorer.score(results, shared)

    def coco_results(self, results: Sequence[Poses], truths: Sequence[Truth]) -> list[CocoResult]:
        return self._scorer.results(results, truths)

    def objects_to_draw(self, outputs: Outputs) -> dict[str, list[Array]]:
        if output_keys(self)[0] not in outputs.arrays:
            return {}
        people = [keypoints[:MOST_DRAWN] for keypoints, _ in self.find_people(outputs)]
        for each in people:
            each[..., 2] = 2 * (each[..., 2] >= _LEAST_DRAWN)
        return {"keypoints": people}

    def _in_source(self, outputs: Outputs) -> Iterator[Poses]:
        most = 1 if self.recipe.person else None
        for row, (keypoints, scores) in enumerate(self.find_people(outputs)):
            people = keypoints[:most].astype(np.float64)
            people[..., :2] = outputs.in_source(row, people[..., :2])
            people[people[..., 2] == 0] = 0
            yield people, scores[:most]

    @cached_property
    def _scorer(self) -> PoseScorer:
        recipe, options, joints = self.recipe, self.options, self.setup.source_joints
        origins = joint_layout(Skeleton(joints, ()), recipe).origins
        return PoseScorer(
            joints,
            [origins.index((n, n)) for n in range(len(joints))],
            self.setup.vocabulary.classes,
            recipe.person is not None,
            oks_constants(joints, recipe.eval.sigmas if options.sigmas is None else options.sigmas),
            (options.pck_threshold, options.pckh_threshold),
            options.max_detections or detection_limit(options.most_objects, COCO_PEOPLE),
            options.max_detections is not None,
            joint_roles(joints, SkeletonSettings()).parts,
            (recipe.person.padding if recipe.person else 1, evaluation_size(recipe)),
            options.oks_nms,
        )


def lone_people(keypoints: Array) -> People:
    """Return `(B, joints, 3)` keypoints as one person a sample, scored by the confident joints."""
    sure = keypoints[..., 2] > _SURE
    scores = (keypoints[..., 2] * sure).sum(1, np.float64) / np.maximum(sure.sum(1), 1)
    return zip(keypoints[:, None], scores[:, None].astype(np.float32), strict=True)
