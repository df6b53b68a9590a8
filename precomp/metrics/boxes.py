"""The mAP of boxes."""

from collections.abc import Sequence

import numpy as np

from precomp.arrays import Doubles
from precomp.metrics import coco
from precomp.metrics.decoding import BoxDecoder
from precomp.metrics.outputs import Outputs
from precomp.metrics.truth import Truth, class_numbering
from precomp_schemas.manifest import Manifest


class BoxScorer:
    keys = BoxDecoder.keys

    def __init__(self, manifest: Manifest, conf: float, nms: float, limit: int) -> None:
        """`limit` is the most boxes that are kept for an image."""
        self._classes, self._limit = manifest.classes, limit
        self._decode = BoxDecoder(manifest.recipe, len(self._classes), conf, nms)

    def predict(self, outputs: Outputs) -> list[Doubles]:
        return [boxes[: self._limit].copy() for boxes in self._decode(outputs)]

    def score(self, boxes: Sequence[Doubles], truths: Sequence[Truth]) -> dict[str, float]:
        names, number = [one.name for one in self._classes], class_numbering(self._classes)
        curves = coco.evaluate(self.results(boxes, truths), truths, len(names), number, self._limit)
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
