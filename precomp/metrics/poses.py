"""Keypoints are scored by PCK, PCKh and OKS AP."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np
from msgspec import structs

from precomp.arrays import Doubles, Floats
from precomp.metrics import coco
from precomp.metrics.areas import with_areas
from precomp.metrics.limits import detection_limit
from precomp.metrics.oks_nms import oks_nms, window_area
from precomp.metrics.pck import pck
from precomp.metrics.truth import Annotation, Truth, class_numbering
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
    parts: Mapping[str, Sequence[int]]
    """These groups of `joints` are also scored alone."""
    window: tuple[float, tuple[int, int]]
    """A detector's box was padded by this factor, and grown to the aspect of this size."""
    nms: float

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
        results, metrics = self.results(poses, truths), {}
        if any(truth.person_box for truth in truths):
            # A box is no labelled person, so there is no PCK. Only labels raise COCO's limit.
            counts = (sum(bool(one.num_keypoints) for one in each.annotations) for each in truths)
            most = detection_limit(max(counts), self.limit)
        else:
            metrics = self._pck(poses, truths)
            # One-person samples of a crowded image add up to more than any one sample holds.
            most = max([self.limit, *Counter(result["image_id"] for result in results).values()])
        classes = max(len(self._classes), 1), class_numbering(self._classes)
        settings = *classes, self.limit if self.given else most
        labels = with_areas(list({each.image: each for each in truths}.values()), self.oks.skeleton)
        oks = coco.evaluate(results, labels, *settings, self.oks.sigmas).summary("oks_ap", "oks_ar")
        for name, joints in self.parts.items():
            own, theirs = _of_part(joints, results, labels)
            curves = coco.evaluate(own, theirs, *settings, self.oks.sigmas[list(joints)])
            found = curves.summary("oks_ap", "oks_ar")
            oks |= {f"{key}/{name}": found[key] for key in ("oks_ap", "oks_ar") if key in found}
        if oks and self.oks.warning:
            warnings.warn(self.oks.warning, stacklevel=4)
        return metrics | oks

    def _pck(self, poses: Sequence[Poses], truths: Sequence[Truth]) -> dict[str, float]:
        people = [_as_labelled(one, truth) for (one, _), truth in zip(poses, truths, strict=True)]
        box, head = self.thresholds
        given = people, truths, self.joints
        metrics = pck("pck", *given, lambda one: box * max(one.bbox[2:]))
        return metrics | pck("pckh", *given, lambda one: head * (one.head_size or 0), _NOT_IN_PCKH)

    def results(self, poses: Sequence[Poses], truths: Sequence[Truth]) -> list[coco.CocoResult]:
        number = class_numbering(self._classes)
        ids = [category.source_id for category in self.categories] or [1]
        results, by_image = [], defaultdict(list)
        for (people, scores), truth in zip(poses, truths, strict=True):
            box, shown = truth.person_box, truth.person_box or truth.person
            category = ids[(shown and number(shown.category_id)) or 0]
            for person, score in zip(_as_labelled(people, truth), scores.tolist(), strict=True):
                keypoints = person.ravel().round(3).tolist()
                result = {"image_id": truth.image, "category_id": category, "keypoints": keypoints}
                if box is None:
                    results.append(result | {"score": score})
                elif box.score is not None:
                    area = window_area(box.bbox, *self.window)
                    result["score"] = score = score * box.score
                    by_image[truth.image, category].append((person, score, area, result))
        for rows in by_image.values():
            people, scores, areas = (np.array([row[n] for row in rows]) for n in range(3))
            kept = oks_nms(people, scores, areas, self.oks.sigmas, self.nms)
            results += [rows[n][3] for n in kept]
        return results


def _of_part(
    joints: Sequence[int], results: Sequence[coco.CocoResult], truths: Sequence[Truth]
) -> tuple[list[coco.CocoResult], list[Truth]]:
    """Return the results and labels of only these joints. A person with none of them is ignored."""
    pick = itemgetter(*(3 * joint + n for joint in joints for n in range(3)))

    def label(one: Annotation) -> Annotation:
        values = pick(one.keypoints)
        return structs.replace(
            one, keypoints=values, num_keypoints=sum(v > 0 for v in values[2::3])
        )

    found = [result | {"keypoints": pick(result["keypoints"])} for result in results]
    return (
        [result for result in found if any(result["keypoints"][2::3])],
        [replace(each, annotations=tuple(map(label, each.annotations))) for each in truths],
    )


def _as_labelled(people: Doubles, truth: Truth) -> Doubles:
    """Return keypoints as pixel indices, at the size that the labels refer to."""
    moved: Doubles = people * (*truth.scale, 1) - (0.5, 0.5, 0)
    return moved
