"""Boxes are scored by COCO's mAP. A sample has rows of `x1, y1, x2, y2, score, class`."""

from collections.abc import Sequence

import numpy as np

from precomp.arrays import Doubles
from precomp.metrics import coco
from precomp.metrics.truth import Truth, class_numbering
from precomp_schemas.manifest import Category


def score(
    boxes: Sequence[Doubles], truths: Sequence[Truth], classes: Sequence[Category], limit: int
) -> dict[str, float]:
    """Return the mAP and its parts, counting up to `limit` boxes an image."""
    found = results(boxes, truths, classes)
    curves = coco.evaluate(found, truths, len(classes), class_numbering(classes), limit)
    return curves.summary("map", "mar") | curves.by_class([each.name for each in classes])


def results(
    boxes: Sequence[Doubles], truths: Sequence[Truth], classes: Sequence[Category]
) -> list[coco.CocoResult]:
    """Return the boxes clipped to their images, without those that lie wholly in the padding."""
    found = []
    for rows, truth in zip(boxes, truths, strict=True):
        low, high = (np.clip(rows[:, n : n + 2] * truth.scale, 0, truth.size) for n in (0, 2))
        clipped = np.column_stack([low, high - low]).round(3).tolist()
        found += [
            {
                "image_id": truth.image,
                "category_id": classes[int(label)].source_id,
                "bbox": box,
                "score": score,
            }
            for box, (score, label) in zip(clipped, rows[:, 4:].tolist(), strict=True)
            if min(box[2:]) > 0
        ]
    return found
