"""Turn COCO's polygons, RLE and boxes into a mask or a label map."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import cv2
import msgspec
import numpy as np
from pycocotools import mask as coco_mask

from precomp.arrays import Bytes
from precomp.geometry import Box
from precomp.images.masks import MALFORMED, checked_rle, decoded, outline_rles, point_lists
from precomp.images.photos import MAX_PIXELS
from precomp.sources.record import Region
from precomp_schemas.fixes import BAD_OUTLINES
from precomp_schemas.recipe import IGNORE


def region_mask(regions: Sequence[Region], size: tuple[int, int]) -> Bytes | None:
    """Return a `(height, width)` mask of the regions. A box serves where an outline cannot."""
    if not regions:
        return None
    width, height = size
    outlines = [outline_rles(region.outline, width, height) for region in regions]
    mask = np.zeros((height, width), np.uint8)
    if runs := [rle for outline in outlines for rle in outline]:
        cv2.transpose(decoded(coco_mask.merge(runs)).T, mask)  # Its masks are column-major.
    for region, outline in zip(regions, outlines, strict=True):
        if region.box and not outline:
            mask[_window(region.box)] = 1
    return mask


def paint(regions: Sequence[Region], size: tuple[int, int], counts: Counter[str]) -> Bytes:
    """Return a label map. The first region is the background, and smaller ones lie on top.

    Where an outline cannot be used, its box is ignored.
    """
    width, height = size
    shapes: list[tuple[float, Region, Any]] = []
    for region in regions[1:]:
        if runs := outline_rles(region.outline, width, height):
            rle = coco_mask.merge(runs)
            shapes.append((float(coco_mask.area(rle)), region, rle))
        else:
            counts[BAD_OUTLINES] += has_outline(region.outline)
            shapes.append((math.inf, region, None))
    labels = np.full((height, width), regions[0].label, np.uint8)
    for _, region, rle in sorted(shapes, key=lambda shape: -shape[0]):
        if rle:
            x, y, w, h = coco_mask.toBbox(rle).tolist()
            window = _window((x, y, w, h))
            labels[window][decoded(rle)[window] != 0] = region.label
        elif region.box:
            labels[_window(region.box)] = IGNORE
    return labels


def has_outline(outline: bytes) -> bool:
    """Return whether it is RLE, or has as many numbers as a triangle. Nothing is decoded."""
    return outline.startswith(b"{") or outline.count(b",") >= 5


def outline_box(outline: bytes) -> Box | None:
    """Return the box around polygons or RLE."""
    try:
        value = msgspec.json.decode(outline)
        if isinstance(value, dict):
            height, width = map(int, value["size"])
            runs = checked_rle(value, width, height) if 0 < width * height <= MAX_PIXELS else []
            x, y, w, h = coco_mask.toBbox(runs[0]).tolist()
            return x, y, w, h
        points = np.concatenate(point_lists(value)).reshape(-1, 2)
    except MALFORMED:
        return None
    (x, y), (w, h) = points.min(axis=0).tolist(), np.ptp(points, axis=0).tolist()
    return (x, y, w, h) if np.isfinite(points).all() else None


def _window(box: Box) -> tuple[slice, slice]:
    """Return the rows and columns of the pixels whose centres lie in the box."""
    x, y, w, h = box
    left, top, right, bottom = (max(math.ceil(edge - 0.5), 0) for edge in (x, y, x + w, y + h))
    return slice(top, bottom), slice(left, right)
