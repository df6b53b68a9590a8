"""Boxes are scored by COCO's and VOC's mAP. A sample has rows of `x1, y1, x2, y2, score, class`."""

from collections.abc import Iterator, Sequence

import numpy as np

from precomp.arrays import Array, Doubles, Flags
from precomp.images.masks import as_rle
from precomp.metrics import coco
from precomp.metrics.truth import Truth, class_numbering
from precomp.metrics.voc import voc_metrics
from precomp_schemas.manifest import Category


def inside(rows: Doubles, truth: Truth) -> Flags:
    """Return which boxes have an area within their image. The other functions take only those."""
    clipped = _clipped(rows, truth)
    return np.asarray((clipped[:, 2:4] - clipped[:, :2]).round(3).min(axis=1) > 0)


def score(
    boxes: Sequence[Doubles], truths: Sequence[Truth], classes: Sequence[Category], limit: int
) -> dict[str, float]:
    """Return the mAP and its parts, counting up to `limit` boxes of a class in an image."""
    found = curves(boxes, truths, classes, limit)
    return (
        found.summary("map", "mar")
        | voc_metrics(map(_clipped, boxes, truths), truths, class_numbering(classes))
        | found.by_class([each.name for each in classes])
    )


def curves(
    boxes: Sequence[Doubles],
    truths: Sequence[Truth],
    classes: Sequence[Category],
    limit: int,
    masks: Sequence[Array] | None = None,
) -> coco.Curves:
    """Match by the IoU of the boxes or, if they are given, of their `masks`."""
    samples: list[list[int]] = [[] for _ in classes]
    for sample, rows in enumerate(boxes):
        for label in set(rows[:, 5].tolist()):
            samples[int(label)].append(sample)

    def of_class(label: int) -> Iterator[coco.CocoResult]:
        for n in samples[label]:
            kept = boxes[n][:, 5] == label
            yield from results(
                boxes[n][kept], truths[n], classes, masks[n][kept] if masks else None
            )

    kind = "segm" if masks else "bbox"
    return coco.evaluate_classes(
        of_class, truths, len(classes), class_numbering(classes), limit, kind
    )


def results(
    rows: Doubles, truth: Truth, classes: Sequence[Category], masks: Array | None = None
) -> list[coco.CocoResult]:
    """Return one image's entries of a COCO results file. `masks` has each RLE's `counts`."""
    rows = _clipped(rows, truth)
    sized = np.column_stack([rows[:, :2], rows[:, 2:4] - rows[:, :2]]).round(3).tolist()
    found: list[coco.CocoResult] = [
        {
            "image_id": truth.image,
            "category_id": classes[int(label)].source_id,
            "bbox": box,
            "score": score,
        }
        for box, (score, label) in zip(sized, rows[:, 4:].tolist(), strict=True)
    ]
    for entry, counts in zip(found, () if masks is None else masks, strict=False):
        entry["segmentation"] = as_rle(counts, truth.size)
    return found


def _clipped(rows: Doubles, truth: Truth) -> Doubles:
    """Return the rows in the labels' coordinates, clipped to the image."""
    low, high = (np.clip(rows[:, n : n + 2] * truth.scale, 0, truth.size) for n in (0, 2))
    return np.column_stack([low, high, rows[:, 4:]])
