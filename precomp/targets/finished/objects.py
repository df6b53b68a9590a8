"""Any detector's boxes, with their masks or keypoints, are moved to the source and scored."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from precomp.annotations.setup import Setup
from precomp.arrays import Array, Doubles, Floats
from precomp.images.masks import rle_counts
from precomp.metrics import masks
from precomp.metrics.outputs import Outputs
from precomp.metrics.truth import Truth
from precomp.targets.builtin import poses
from precomp.targets.finished import checks
from precomp.targets.finished.box_target import BoxTarget
from precomp.targets.finished.detections import Detections, best_rows
from precomp.targets.finished.keypoints import KeypointsOfBoxes
from precomp.targets.target import MOST_DRAWN, DecodeOptions

_LEAST_DRAWN = 0.3


class Objects(BoxTarget):
    outputs = ("boxes",)

    def __init__(self, setup: Setup, options: DecodeOptions, optional: Sequence[str]) -> None:
        super().__init__(setup, options)
        self.optional_outputs = tuple(optional)
        if "keypoints" in optional:
            KeypointsOfBoxes(setup, options)  # This refuses wrong sigmas before the first pass.

    def find(self, outputs: Outputs, truths: Sequence[Truth] | None) -> Iterator[Detections]:
        for row, (rows, stack, people) in enumerate(self._given(outputs)):
            index = int(outputs.index[row])
            kept = best_rows(rows, self.limit if truths else None)
            kept = kept if truths else kept[rows[kept, 4] > self.options.conf]
            corners = outputs.in_source(row, rows[kept, :4].reshape(-1, 2, 2)).reshape(-1, 4)
            found = Detections(np.hstack([corners, rows[kept, 4:]]))
            if people is not None:
                found = replace(found, keypoints=_moved(people[kept], outputs, row))
            if stack is not None:
                source = outputs.source_size(index)
                size = truths[index].size if truths else source
                matrix = outputs.to_source[row] * np.divide(size, source)[:, None]
                counts = np.empty(len(kept), object)
                for n, place in enumerate(kept.tolist()):
                    stride = outputs.stride("masks", stack.shape[1:])
                    cells = checks.checked_mask(stack[place])
                    mask = masks.in_source(cells, matrix * (stride, stride, 1), size)
                    counts[n] = rle_counts(mask.rle(size))
                found = replace(found, masks=counts, mask_size=size)
            yield found

    def objects_to_draw(self, outputs: Outputs) -> dict[str, list[Array]]:
        if "boxes" not in outputs.arrays:
            return {}
        drawn: dict[str, list[Array]] = {}
        for rows, stack, people in self._given(outputs):
            kept = best_rows(rows)
            kept = kept[rows[kept, 4] > self.options.conf]
            scored = (rows[kept, 4] != 1).any()
            kept = kept[: max(MOST_DRAWN, int((rows[kept, 4] > 0.5).sum()))]
            drawn.setdefault("boxes", []).append(rows[kept][:, [0, 1, 2, 3, 5, 4][: 5 + scored]])
            if people is not None:
                drawn.setdefault("keypoints", []).append(_as_drawn(people[kept]))
            if stack is not None:
                if len(kept):
                    outputs.stride("masks", stack.shape[1:])
                flags = [checks.checked_mask(stack[n]) > 0.5 for n in kept.tolist()]
                drawn.setdefault("masks", []).append(np.array(flags or np.zeros((0, 1, 1)), bool))
        return drawn

    def _given(self, outputs: Outputs) -> Iterator[tuple[Doubles, Any, Doubles | None]]:
        """Yield each sample's checked boxes, masks and keypoints."""
        arrays, stack, people = outputs.arrays, None, None
        for place in np.flatnonzero(outputs.valid).tolist():
            rows = checks.checked_boxes(arrays["boxes"][place], len(self.setup.vocabulary.classes))
            if "masks" in self.optional_outputs and "masks" in arrays:
                stack = checks.mask_stack(arrays["masks"][place])
                checks.check_aligned("masks", stack, rows)
            if "keypoints" in self.optional_outputs and "keypoints" in arrays:
                assert self.setup.skeleton
                joints = len(self.setup.skeleton.joints)
                people = checks.checked_keypoints(arrays["keypoints"][place], joints)
                checks.check_aligned("sets of keypoints", people, rows)
            yield rows, stack, people


class People(poses.PoseTarget):
    """Where a dataset has no boxes, a person's score is the mean confidence of the joints."""

    outputs = ("keypoints",)

    def find_people(self, outputs: Outputs) -> poses.People:
        for place in np.flatnonzero(outputs.valid).tolist():
            given = outputs.arrays["keypoints"][place]
            people = checks.checked_keypoints(given, len(self.skeleton.joints))
            people = people[people[..., 2].any(axis=1)]
            scores = people[..., 2].mean(axis=1).astype(np.float32)
            order = np.argsort(-scores, kind="stable")
            yield people[order], scores[order]


def _as_drawn(people: Doubles) -> Doubles:
    """Flag the joints to draw. A batch's own flags of 1 and 2 stay as they are."""
    confidences = people[..., 2]
    return np.dstack([people[..., :2], np.where(confidences < _LEAST_DRAWN, 0, confidences)])


def _moved(people: Doubles, outputs: Outputs, row: int) -> Floats:
    moved = np.dstack([outputs.in_source(row, people[..., :2]), people[..., 2]])
    return np.where(people[..., 2:] != 0, moved, 0).astype(np.float32)
