"""The keypoints of detected objects are scored with their boxes' classes and scores."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from precomp.metrics import boxes
from precomp.metrics.coco import CocoResult
from precomp.metrics.poses import Poses, PoseScorer
from precomp.metrics.truth import Truth
from precomp.targets.builtin.poses import PoseTarget
from precomp.targets.finished.detections import Detections, best_rows
from precomp_schemas.manifest import Category


@dataclass(frozen=True, kw_only=True)
class _Scorer(PoseScorer):
    found: Sequence[Detections]

    @property
    def _classes(self) -> Sequence[Category]:
        return self.categories

    def results(self, poses: Sequence[Poses], truths: Sequence[Truth]) -> list[CocoResult]:
        entries = (
            entry
            for found, truth in zip(self.found, truths, strict=True)
            for entry in boxes.results(found.boxes, truth, self.categories)
        )
        people = super().results(poses, truths)
        return [person | entry for person, entry in zip(people, entries, strict=True)]


class KeypointsOfBoxes(PoseTarget):
    def metrics(self, results: Sequence[Detections], truths: Sequence[Truth]) -> dict[str, float]:
        """Return the keypoints' metrics, without the objects in which no joint was found."""
        posed = (
            found[np.flatnonzero(np.asarray(found.keypoints)[..., 2].any(1))] for found in results
        )
        kept = [found[best_rows(found.boxes, self._scorer.limit)] for found in posed]
        return self._scorer_of(kept).score(list(map(self._poses, kept)), truths)

    def entries(self, found: Detections, truth: Truth) -> list[CocoResult]:
        """Return one image's entries of a COCO results file."""
        return self._scorer_of([found]).results([self._poses(found)], [truth])

    def _scorer_of(self, found: Sequence[Detections]) -> _Scorer:
        values = {each.name: getattr(self._scorer, each.name) for each in fields(PoseScorer)}
        return replace(_Scorer(**values, found=found), given=True)

    def _poses(self, found: Detections) -> Poses:
        assert found.keypoints is not None
        poses = found.keypoints.astype(np.float64), found.boxes[:, 4].astype(np.float32)
        people, scores = replace(self._scorer, limit=len(found.boxes)).as_source_joints(poses)
        # A results file needs a place for these. There, pycocotools can match them by their boxes.
        bare = ~people[..., 2].any(axis=1)
        people[bare, :, :2] = found.boxes[bare, :4].reshape(-1, 1, 2, 2).mean(axis=2)
        return people, scores
