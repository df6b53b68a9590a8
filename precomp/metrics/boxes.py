"""Boxes are scored by COCO's and VOC's mAP. A sample has rows of `x1, y1, x2, y2, score, class`."""

from collections.abc import Sequence

import numpy as np

from precomp.arrays import Doubles
from precomp.metrics import coco
from precomp.metrics.truth import Truth, class_numbering
from precomp.metrics.voc import voc_metrics
from precomp_schemas.manifest import Category


def score(
    boxes: Sequence[Doubles], truths: Sequence[Truth], classes: Sequence[Category], limit: int
) -> dict[str, float]:
    """Return the mAP and its parts, counting up to `limit` boxes an image."""
    found = results(boxes, truths, classes)
    curves = coco.evaluate(found, truths, len(classes), class_numbering(classes), limit)
    clipped = list(map(_clipped, boxes, truths))
    return (
        curves.summary("map", "mar")
        | voc_metrics(clipped, truths, class_numbering(classes))
        | curves.by_class([each.name for each in classes])
    )


def results(
    boxes: Sequence[Doubles], truths: Sequence[Truth], classes: Sequence[Category]
) -> list[coco.CocoResult]:
    """Return the boxes clipped to their images, without those that lie wholly in the padding."""
    found = []
    for rows, truth in zip(boxes, truths, strict=True):
        rows = _clipped(rows, truth)
        sized = np.column_stack([rows[:, :2], rows[:, 2:4] - rows[:, :2]]).round(3).tolist()
        found += [
            {
                "image_id": truth.image,
                "category_id": classes[int(label)].source_id,
                "bbox": box,
                "score": score,
            }
            for box, (score, label) in zip(sized, rows[:, 4:].tolist(), strict=True)
        ]
    return found


def _clipped(rows: Doubles, truth: Truth) -> Doubles:
    """Return the rows in the labels' coordinates, clipped, without those that have no area left."""
    low, high = (np.clip(rows[:, n : n + 2] * truth.scale, 0, truth.size) for n in (0, 2))
    kept: Doubles = np.column_stack([low, high, rows[:, 4:]])[(high - low).round(3).min(axis=1) > 0]
    return kept
