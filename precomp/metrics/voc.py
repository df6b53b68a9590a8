"""This module computes PASCAL VOC's average precision, which differs from COCO's at an IoU of 0.5.

A detection goes to the box that it overlaps most, and is wrong if that box is taken. COCO would let
it try the next. VOC 2007 then samples precision at 11 recalls, and later years take the whole area.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from precomp.arrays import Array, Doubles, Flags
from precomp.metrics.truth import Truth

_IOU = 0.5
_ELEVEN = np.arange(0, 1.1, 0.1)


def voc_metrics(
    found: Iterable[Doubles],
    truths: Sequence[Truth],
    number: Callable[[int | str | None], int | None],
) -> dict[str, float]:
    """Return `voc_map` and `voc07_map`, over the classes that have a box which is not difficult.

    `found` has each image's `(N, 6)` rows of `x1, y1, x2, y2, score, class`, in the coordinates of
    its labels. `number` gives a category's class.
    """
    rows, wanted = [np.empty((0, 3))], []
    for boxes, truth in zip(found, truths, strict=True):
        known = [(a, n) for a in truth.annotations if (n := number(a.category_id)) is not None]
        labels = np.reshape([(*a.bbox, n, a.difficult or a.iscrowd) for a, n in known], (-1, 6))
        labels[:, 2:4] += labels[:, :2]
        wanted += labels[labels[:, 5] == 0, 4].tolist()
        boxes = boxes[np.argsort(-boxes[:, 4], kind="stable")]
        right, counted = _match(boxes, labels)
        rows.append(np.column_stack([boxes[:, 4:6], right])[counted])
    every = np.concatenate(rows)
    _, classes, hits = every[np.argsort(-every[:, 0], kind="stable")].T
    counts = zip(*np.unique(wanted, return_counts=True), strict=True)
    if not (precisions := [_precisions(hits[classes == n], count) for n, count in counts]):
        return {}
    whole, sampled = np.mean(precisions, axis=0).tolist()
    return {"voc_map": whole, "voc07_map": sampled}


def _match(boxes: Doubles, labels: Doubles) -> tuple[Flags, Flags]:
    """Return which of an image's detections, by falling score, are right, and which count."""
    right = np.zeros(len(boxes), np.bool_)
    if not len(labels):
        return right, ~right
    # An aerial image has thousands of boxes, whose whole table of IoUs would fill memory.
    parts = (_nearest(part, labels) for part in np.array_split(boxes, len(boxes) // 256 + 1))
    best, near = map(np.concatenate, zip(*parts, strict=True))
    right[np.flatnonzero(near)[np.unique(best[near], return_index=True)[1]]] = True
    return right, ~(near & (labels[best, 5] != 0))


def _nearest(boxes: Doubles, labels: Doubles) -> tuple[Array, Array]:
    """Return the label that each detection overlaps most, and whether that is enough."""
    ours, theirs = boxes[:, None], labels[None]
    low, high = np.maximum(ours[..., :2], theirs[..., :2]), np.minimum(ours, theirs)[..., 2:4]
    shared = (high - low).clip(0).prod(axis=2)
    union = sum((each[..., 2:4] - each[..., :2]).prod(axis=2) for each in (ours, theirs)) - shared
    ious = shared / np.maximum(union, 1e-12) * (ours[..., 5] == theirs[..., 4])
    return ious.argmax(axis=1), np.asarray(ious.max(axis=1) > _IOU)


def _precisions(hits: Doubles, boxes: int) -> tuple[float, float]:
    """Return a class's AP over all recalls and over eleven, from its hits by falling score."""
    found = np.cumsum(hits)
    best_ahead = np.maximum.accumulate((found / np.arange(1, len(hits) + 1))[::-1])[::-1]
    sampled = np.append(best_ahead, 0)[np.searchsorted(found / boxes, _ELEVEN)]
    return float(best_ahead @ hits / boxes), float(sampled.mean())
