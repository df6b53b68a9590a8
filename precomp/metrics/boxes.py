"""Boxes from a YOLO grid, and their mAP."""

from collections.abc import Sequence

import numpy as np

from precomp.arrays import Array, Doubles, as_array
from precomp.errors import UsageError
from precomp.metrics import coco
from precomp.metrics.outputs import Outputs
from precomp.metrics.truth import Truth, class_numbering
from precomp.targets import yolo
from precomp_schemas.manifest import Manifest

_MOST_BOXES = 100
"""In an image, as in COCO's challenge."""


class BoxScorer:
    keys = ("grid",)

    def __init__(self, manifest: Manifest, conf: float, nms: float) -> None:
        assert manifest.recipe.yolo is not None
        self._anchors = np.array(manifest.recipe.yolo.anchors)
        self._stride, self._classes = manifest.recipe.stride, manifest.classes
        self._conf, self._nms = conf, nms

    def predict(self, outputs: Outputs) -> list[Doubles]:
        """For each sample, rows of `x1, y1, x2, y2, score, class` in the source image."""
        predictions = []
        for row, boxes in enumerate(self._decode(outputs)):
            boxes = boxes[:_MOST_BOXES]
            corners = boxes[:, None, :2] + boxes[:, None, 2:4] * [[-0.5], [0.5]]
            moved = outputs.in_source(row, corners * outputs.size)
            predictions.append(np.column_stack([moved.reshape(-1, 4), boxes[:, 4:]]))
        return predictions

    def _decode(self, outputs: Outputs) -> Sequence[Array]:
        if outputs.arrays["grid"].ndim == 5:
            return self._target_boxes(outputs)
        raw, stride = outputs.maps("grid", len(self._anchors) * (5 + len(self._classes)))
        if stride != self._stride:
            raise UsageError(
                f"grid has cells of {stride} pixels, and the anchors count cells of {self._stride}."
            )
        return yolo.decode(raw, self._anchors, self._conf, self._nms)

    def _target_boxes(self, outputs: Outputs) -> list[Doubles]:
        """What `yolo.decode` would give, from a batch's own `(B, A, 6, rows, columns)`."""
        given, count = as_array(outputs.arrays["grid"]), len(self._anchors)
        grids = np.moveaxis(given, (1, 2), (3, 4)) if outputs.channels_last else given
        cells = np.array(outputs.size) // self._stride
        if not (
            grids.shape[1:] == (count, 6, cells[1], cells[0])
            and np.isin(grids[:, :, 4], (0, 1)).all()
            and np.isin(grids[:, :, 5], range(len(self._classes))).all()
        ):
            raise UsageError(
                f"grid is {given.shape}, but is not a batch's target. A network's output has four "
                f"axes, and {count} * (5 + {len(self._classes)}) channels."
            )
        boxes = []
        for grid in outputs.unpadded(grids):
            anchor, row, column = np.nonzero(grid[:, 4])
            slots = grid[anchor, :, row, column]
            centres = slots[:, :2] + np.column_stack([column, row])
            sides = np.exp(slots[:, 2:4]) * self._anchors[anchor]
            boxes.append(np.column_stack([centres / cells, sides / cells, slots[:, 4:]]))
        return boxes

    def score(self, boxes: Sequence[Doubles], truths: Sequence[Truth]) -> dict[str, float]:
        names, number = [one.name for one in self._classes], class_numbering(self._classes)
        curves = coco.evaluate(self.results(boxes, truths), truths, len(names), number)
        return curves.summary("map", "mar") | curves.by_class(names)

    def results(self, boxes: Sequence[Doubles], truths: Sequence[Truth]) -> list[coco.Result]:
        """Clipped to their images. A box that lies wholly in the padding goes."""
        results = []
        for rows, truth in zip(boxes, truths, strict=True):
            low, high = (np.clip(rows[:, n : n + 2] * truth.scale, 0, truth.size) for n in (0, 2))
            clipped = np.column_stack([low, high - low]).round(3).tolist()
            results += [
                {
                    "image_id": truth.image,
                    "category_id": self._classes[int(label)].source_id,
                    "bbox": box,
                    "score": score,
                }
                for box, (score, label) in zip(clipped, rows[:, 4:].tolist(), strict=True)
                if min(box[2:]) > 0
            ]
        return results
