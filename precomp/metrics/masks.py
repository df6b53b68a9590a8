"""Instance masks are scored by COCO's mAP, as RLE at their sources' full size."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from msgspec import structs
from pycocotools import mask as coco_mask

from precomp.arrays import Array, Doubles
from precomp.images.masks import Mask, Rle, box_rle, outline_rles
from precomp.metrics import boxes
from precomp.metrics.truth import Annotation, Truth
from precomp_schemas.manifest import Category

_EMPTY = Mask(np.zeros((0, 0), np.bool_), 0, 0)


def in_source(cells: Array, to_source: Doubles, size: tuple[int, int]) -> Mask:
    """Return a mask in an image of `size`, from `(rows, columns)` of flags or probabilities.

    `to_source` scales and shifts the cells. They are interpolated bilinearly, and cut at 0.5.
    """
    hard = cells.dtype == np.bool_
    x, y, width, height = cv2.boundingRect((cells if hard else cells > 0.5).view(np.uint8))
    if not width:
        return _EMPTY
    starts, places = [], []
    for axis, (first, count) in enumerate(((x, width), (y, height))):
        step, shift, side = to_source[axis, axis], to_source[axis, 2], cells.shape[1 - axis]
        ends = np.clip([first - 1, first + count + 1], 0, side) * step + shift
        low, high = np.rint(ends).clip(0, size[axis]).astype(int).tolist()
        if low >= high:
            return _EMPTY
        centres = ((np.arange(low, high) + 0.5 - shift) / step - 0.5).clip(0, side - 1)
        # Flags that are as fine as the source have nothing to smooth, and would lose corners.
        places.append(np.rint(centres) if hard and step < 1 + 1e-6 else centres)
        starts.append(low)
    left = int(places[0][0])
    columns = cells[:, left : int(places[0][-1]) + 2]
    values = _rows_at(_rows_at(columns, places[1]).T, places[0] - left).T
    return Mask(values > 0.5, *starts)


def _rows_at(cells: Array, places: Doubles) -> Array:
    before = places.astype(np.int64)
    shares = (places - before).astype(np.float32)[:, None]
    rows: Array = cells[before]
    if shares.any():
        rows = rows * (1 - shares) + cells[np.minimum(before + 1, len(cells) - 1)] * shares
    return rows


def score(
    found: Sequence[Doubles],
    masks: Sequence[Array],
    truths: Sequence[Truth],
    classes: Sequence[Category],
    limit: int,
) -> dict[str, float]:
    """Return the masks' mAP and its parts. `masks` has the RLE `counts` of each row of `found`."""
    labels = [
        replace(truth, annotations=tuple(_with_rle(one, truth.size) for one in truth.annotations))
        for truth in truths
    ]
    curves = boxes.curves(found, labels, classes, limit, masks)
    by_class = curves.by_class([each.name for each in classes])
    return {
        f"mask_{key}": value for key, value in (curves.summary("map", "mar") | by_class).items()
    }


def _with_rle(one: Annotation, size: tuple[int, int]) -> Annotation:
    """Encode the outline. An object that has no usable one is ignored, as in training."""
    parts = outline_rles(bytes(one.segmentation), *size)
    rle: Rle | None = coco_mask.merge(parts) if parts else None
    if rle and coco_mask.area(rle):
        return structs.replace(one, rle=rle)
    return structs.replace(one, rle=box_rle(one.bbox, size), iscrowd=1)
