"""COCO's polygons, RLE and boxes, as a mask."""

import math
import re
import warnings
from collections.abc import Sequence
from typing import Any

import cv2
import msgspec
import numpy as np
from pycocotools import mask as coco_mask

from precomp.arrays import Bytes
from precomp.sources.record import Region

_RLE_TEXT = re.compile(r"(?:[P-o]{0,6}[0-O])+")


def region_mask(regions: Sequence[Region], size: tuple[int, int]) -> Bytes | None:
    """`(height, width)`, with 1 on the regions. A box serves where an outline cannot."""
    if not regions:
        return None
    width, height = size
    outlines = [_encoded(region.outline, width, height) for region in regions]
    mask = np.zeros((height, width), np.uint8)
    if runs := [rle for outline in outlines for rle in outline]:
        cv2.transpose(_decoded(coco_mask.merge(runs)).T, mask)  # Its masks are column-major.
    for region, outline in zip(regions, outlines, strict=True):
        if region.box and not outline:
            x, y, w, h = region.box
            left, top, right, bottom = (max(math.ceil(e - 0.5), 0) for e in (x, y, x + w, y + h))
            mask[top:bottom, left:right] = 1
    return mask


def _decoded(rle: Any) -> Bytes:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return coco_mask.decode(rle)


def _encoded(outline: bytes, width: int, height: int) -> list[Any]:
    """pycocotools trusts what it is given, and can crash or read stray memory. So check first."""
    try:
        value = msgspec.json.decode(outline)
        if isinstance(value, dict):
            return _checked_rle(value, width, height)
        return _polygons(value, width, height) if isinstance(value, list) and value else []
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        return []


def _polygons(value: list[Any], width: int, height: int) -> list[Any]:
    parts = value if isinstance(value[0], list) else [value]
    polygons = [np.array(part, np.float64).ravel() for part in parts]
    polygons = [polygon for polygon in polygons if len(polygon) >= 6]
    reach = 10 * max(width, height)
    if not polygons or not all(len(p) % 2 == 0 and (abs(p) < reach).all() for p in polygons):
        return []
    points: list[Any] = [polygon.tolist() for polygon in polygons]
    return list(coco_mask.frPyObjects(points, height, width))


def _checked_rle(value: dict[str, Any], width: int, height: int) -> list[Any]:
    if np.array(value["size"], np.float64).tolist() != [height, width]:
        return []
    counts = value["counts"]
    rle: Any = {"size": [height, width], "counts": counts}
    if isinstance(counts, str):
        # Only runs that cover the image exactly come back the same.
        whole = _RLE_TEXT.fullmatch(counts) and coco_mask.encode(_decoded(rle))["counts"]
        return [rle] if whole == counts.encode() else []
    runs = np.array(counts, np.float64)
    if runs.ndim != 1 or runs.sum() != width * height or (runs < 0).any() or (runs % 1).any():
        return []
    rle["counts"] = runs.astype(int).tolist()
    return [coco_mask.frPyObjects(rle, height, width)]
