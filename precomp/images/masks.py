"""An instance mask is a window of its image, or COCO's RLE, so its cost follows the object."""

import re
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from pycocotools import mask as coco_mask

from precomp.arrays import Array, Bytes, Doubles

Rle = Any
"""This is a dict with the image's `size`, as height and width, and compressed `counts`."""

MAX_OUTLINE = 4_000_000
"""An object's polygons may be this many pixels long. pycocotools takes about 80 bytes a pixel."""
RLE_TEXT = re.compile(r"(?:[P-o]{0,6}[0-O])+")
MALFORMED = ValueError, TypeError, LookupError, OverflowError, RecursionError


class Mask(NamedTuple):
    """The 2D `pixels` are not 0 on the object, and begin at `left` and `top` in the image."""

    pixels: Array
    left: int
    top: int

    def resized(self, image: tuple[int, int], size: tuple[int, int]) -> "Mask":
        """Return the mask in an image of `size`, by the nearest pixel. It never becomes empty."""
        if image == size:
            return self
        starts, picks = [], []
        corner = self.left, self.top
        for old, new, start, side in zip(image, size, corner, self.pixels.shape[::-1], strict=True):
            places = np.arange(start * new // old, -(-(start + side) * new // old))
            under = (2 * places + 1) * old // (2 * new) - start
            starts.append(int(places[0]) + int(np.count_nonzero(under < 0)))
            picks.append(under[(under >= 0) & (under < side)])
        pixels = self.pixels[picks[1][:, None], picks[0]]
        if pixels.any():
            return Mask(pixels, *starts)
        inside = np.argwhere(self.pixels)
        left, top = (inside[len(inside) // 2][::-1] + corner + 0.5) * size / image
        return Mask(np.ones((1, 1), np.uint8), int(left), int(top))

    def rle(self, size: tuple[int, int]) -> Rle:
        """Return the mask as RLE in an image of `size`, without making that image's pixels."""
        width, height = size
        columns, rows = np.nonzero(np.diff(self.pixels.T != 0, prepend=False, append=False))
        edges = (columns + self.left) * height + rows + self.top
        # A run that goes on into the next column has no edge between the two.
        edges, repeats = np.unique(edges[edges < width * height], return_counts=True)
        counts = np.diff(edges[repeats == 1], prepend=0, append=width * height)
        runs: Rle = {"size": [height, width], "counts": counts.tolist()}
        return coco_mask.frPyObjects(runs, height, width)


def as_rle(counts: str, size: tuple[int, int]) -> Rle:
    return {"size": [size[1], size[0]], "counts": counts}


def rle_counts(rle: Rle) -> str:
    counts: str = rle["counts"].decode()
    return counts


def box_rle(box: Sequence[float], size: tuple[int, int]) -> Rle:
    """Return the pixels of `x, y, width, height` within an image of `size`."""
    low, high = np.clip([box[:2], np.add(box[:2], box[2:])], 0, size)
    return coco_mask.frPyObjects(np.array([[*low, *high - low]], float), size[1], size[0])[0]


def decoded(rle: Any) -> Bytes:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return coco_mask.decode(rle)


def outline_rles(outline: bytes, width: int, height: int) -> list[Any]:
    """Return an outline as checked RLE, since pycocotools can crash on a malformed one."""
    try:
        value = msgspec.json.decode(outline)
        if isinstance(value, dict):
            return checked_rle(value, width, height)
        polygons = point_lists(value) if isinstance(value, list) and value else []
        return polygon_runs(polygons, width, height, 10 * max(width, height))
    except MALFORMED:
        return []


def point_lists(value: list[Any]) -> list[Doubles]:
    parts = value if isinstance(value[0], list) else [value]
    polygons = [np.array(part, np.float64).ravel() for part in parts]
    return [polygon for polygon in polygons if len(polygon) >= 6]


def polygon_runs(polygons: list[Doubles], width: int, height: int, reach: int) -> list[Any]:
    """Return each flat polygon's RLE, or none if a point lies past `reach` or they are too long."""
    if not polygons or not all(len(p) % 2 == 0 and (abs(p) < reach).all() for p in polygons):
        return []
    edges = (p.reshape(-1, 2) - np.roll(p, 2).reshape(-1, 2) for p in polygons)
    if sum(map(len, polygons)) * reach > MAX_OUTLINE and (
        sum(abs(each).max(axis=1).sum() for each in edges) > MAX_OUTLINE
    ):
        return []
    points: list[Any] = [polygon.tolist() for polygon in polygons]
    return list(coco_mask.frPyObjects(points, height, width))


def checked_rle(value: dict[str, Any], width: int, height: int) -> list[Any]:
    if np.array(value["size"], np.float64).tolist() != [height, width]:
        return []
    counts = value["counts"]
    rle: Any = {"size": [height, width], "counts": counts}
    if isinstance(counts, str):
        # Only runs that cover the image exactly come back the same.
        whole = RLE_TEXT.fullmatch(counts) and coco_mask.encode(decoded(rle))["counts"]
        return [rle] if whole == counts.encode() else []
    runs = np.array(counts, np.float64)
    if runs.ndim != 1 or runs.sum() != width * height or (runs < 0).any() or (runs % 1).any():
        return []
    rle["counts"] = runs.astype(int).tolist()
    return [coco_mask.frPyObjects(rle, height, width)]
