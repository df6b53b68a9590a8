"""From a network's outputs to people, boxes and label maps in their source images.

The Evaluator scores these, and the Preprocessor hands them to its caller.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from precomp import geometry
from precomp.arrays import Array, Bytes, Doubles, Floats, as_array
from precomp.errors import UsageError
from precomp.metrics.outputs import Outputs
from precomp.targets import heatmaps, labels, pafs, yolo
from precomp.targets.paf_people import MAX_PEOPLE
from precomp_schemas.manifest import Skeleton
from precomp_schemas.recipe import IGNORE, Recipe

_SURE = 0.2
"""Only joints above this count towards a lone person's score, as in SimpleBaseline and HRNet."""

Poses = tuple[Doubles, Floats]
"""`(people, joints, 3)` in the source image, and the people's scores."""


@dataclass(frozen=True)
class PoseDecoder:
    recipe: Recipe
    skeleton: Skeleton
    most_people: int = 0
    """The most that a sample of the dataset has. The limit on peaks and people follows it."""

    @property
    def keys(self) -> tuple[str, ...]:
        return ("heatmaps", "pafs") if self.recipe.pafs and self.skeleton.limbs else ("heatmaps",)

    def __call__(self, outputs: Outputs) -> list[Poses]:
        """For each sample, its people by falling score. A joint that was not found is zero."""
        most, poses = 1 if self.recipe.person else None, []
        for row, (keypoints, scores) in enumerate(self._in_input(outputs)):
            people = keypoints[:most].astype(np.float64)
            people[..., :2] = outputs.in_source(row, people[..., :2])
            people[people[..., 2] == 0] = 0
            poses.append((people, scores[:most]))
        return poses

    def _in_input(self, outputs: Outputs) -> list[pafs.People]:
        joints, limbs = len(self.skeleton.joints), self.skeleton.limbs
        maps, stride = outputs.maps("heatmaps", joints, joints + 1)
        background = maps.shape[1] > joints
        if "pafs" in self.keys:
            fields, _ = outputs.maps("pafs", 2 * len(limbs))
            most = max(2 * self.most_people, MAX_PEOPLE)
            return pafs.decode(
                maps, fields, limbs, stride=stride, background=background, max_people=most
            )
        keypoints = heatmaps.decode(maps, stride=stride, background=background)
        sure = keypoints[..., 2] > _SURE
        scores = (keypoints[..., 2] * sure).sum(1, np.float64) / np.maximum(sure.sum(1), 1)
        return list(map(pafs.People, keypoints[:, None], scores[:, None].astype(np.float32)))


class BoxDecoder:
    keys = ("grid",)

    def __init__(self, recipe: Recipe, classes: int, conf: float, nms: float) -> None:
        assert recipe.yolo is not None
        self._anchors = np.array(recipe.yolo.anchors)
        self._stride, self._classes = recipe.stride, classes
        self._conf, self._nms = conf, nms

    def __call__(self, outputs: Outputs) -> list[Doubles]:
        """For each sample, rows of `x1, y1, x2, y2, score, class`. They may reach into padding."""
        predictions = []
        for row, boxes in enumerate(self._in_shares(outputs)):
            corners = boxes[:, None, :2] + boxes[:, None, 2:4] * [[-0.5], [0.5]]
            moved = outputs.in_source(row, corners * outputs.size)
            predictions.append(np.column_stack([moved.reshape(-1, 4), boxes[:, 4:]]))
        return predictions

    def _in_shares(self, outputs: Outputs) -> Sequence[Array]:
        count, depth = len(self._anchors), 5 + self._classes
        if outputs.arrays["grid"].ndim == 5:
            given = as_array(outputs.arrays["grid"])
            grids = np.moveaxis(given, (1, 2), (3, 4)) if outputs.channels_last else given
            is_target = yolo.is_target(grids, self._classes)
            if grids.shape[1:3] != (count, 6 if is_target else depth):
                slot = f"{count}, {depth}"
                shape = (
                    f"rows, columns, {slot}" if outputs.channels_last else f"{slot}, rows, columns"
                )
                raise UsageError(
                    f"grid with five axes must be (batch, {shape}), for {count} anchors and 5 + "
                    f"{self._classes} classes, or a batch's own target. It is {given.shape}."
                )
            raw, stride = outputs.unpadded(grids), outputs.stride("grid", grids.shape[3:])
        else:
            is_target, (raw, stride) = False, outputs.maps("grid", count * depth)
        if stride != self._stride:
            raise UsageError(
                f"grid has cells of {stride} pixels, and the anchors count cells of {self._stride}."
            )
        if is_target:
            return self._target_boxes(raw)
        return yolo.decode(raw, self._anchors, self._conf, self._nms)

    def _target_boxes(self, grids: Array) -> list[Doubles]:
        """What `yolo.decode` would give, from a batch's own `(B, A, 6, rows, columns)`."""
        cells = np.array(grids.shape[:2:-1])
        boxes = []
        for grid in grids:
            anchor, row, column = np.nonzero(grid[:, 4])
            slots = grid[anchor, :, row, column]
            centres = slots[:, :2] + np.column_stack([column, row])
            sides = np.exp(slots[:, 2:4]) * self._anchors[anchor]
            boxes.append(np.column_stack([centres / cells, sides / cells, slots[:, 4:]]))
        return boxes


class LabelMap(NamedTuple):
    """One sample's predicted class ids, and the affine from its source to them."""

    ids: Bytes
    from_source: Doubles

    def in_source(self, size: geometry.Size) -> Bytes:
        """A class for each source pixel, and 255 for those that the input did not show."""
        return labels.encode(self.ids, self.from_source, size)


@dataclass(frozen=True)
class LabelDecoder:
    classes: int
    keys = ("labels",)

    def __call__(self, outputs: Outputs) -> Iterator[LabelMap]:
        maps = self._ids(outputs)
        stride = outputs.stride("labels", maps.shape[1:])
        for ids, to_source in zip(maps, outputs.to_source * (stride, stride, 1), strict=True):
            yield LabelMap(ids, geometry.inverse(to_source)[:2])

    def _ids(self, outputs: Outputs) -> Bytes:
        given, classes = outputs.arrays["labels"], self.classes
        if given.ndim != 3:
            scores, stride = outputs.maps("labels", classes)
            return labels.decode(scores, stride=stride)
        ids = as_array(outputs.unpadded(given))
        if ids.dtype.kind not in "biu" or ((ids < 0) | (ids >= classes) & (ids != IGNORE)).any():
            raise UsageError(
                f"labels with three axes must be integer class ids from 0 to {classes - 1}. Scores "
                "have a fourth axis, with a channel for each class."
            )
        return ids.astype(np.uint8)
