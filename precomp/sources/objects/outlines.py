"""Convert between COCO's polygons or RLE and one object's mask, without a whole image's pixels."""

from typing import Any

import msgspec
import numpy as np
from pycocotools import mask as coco_mask

from precomp.arrays import Doubles, Ints
from precomp.images.masks import (
    MALFORMED,
    RLE_TEXT,
    Mask,
    decoded,
    point_lists,
    polygon_runs,
)


def object_mask(outline: bytes, size: tuple[int, int], in_shares: bool) -> Mask | None:
    """Return the pixels that pycocotools gives, or None if the outline is malformed or empty."""
    try:
        value = msgspec.json.decode(outline)
        if isinstance(value, dict):
            mask = _from_rle(value, size)
        else:
            scale = size if in_shares else 1
            mask = _from_polygons([p.reshape(-1, 2) * scale for p in point_lists(value)], size)
    except MALFORMED:
        return None
    return mask if mask.pixels.any() else None


def _from_polygons(polygons: list[Doubles], size: tuple[int, int]) -> Mask:
    points = np.concatenate(polygons)
    if not (abs(points) < 10 * max(size)).all():
        raise ValueError("a point is far outside the image")
    start = (points.min(axis=0) - 1).clip(0, size).astype(np.int64)
    width, height = ((points.max(axis=0) + 2).clip(0, size).astype(np.int64) - start).tolist()
    if not (width and height):
        raise ValueError("the polygons lie outside the image")
    # pycocotools rounds to fifths of a pixel. Doing that first keeps ties from moving in the shift.
    moved = [np.where(start > 0, np.floor(5 * p + 0.5) / 5 - start, p).ravel() for p in polygons]
    runs = polygon_runs(moved, width, height, 11 * max(size))
    if not runs:
        raise ValueError("the polygons are too long")
    return Mask(decoded(coco_mask.merge(runs)), *start.tolist())


def _from_rle(value: dict[str, Any], size: tuple[int, int]) -> Mask:
    width, height = size
    counts = value["counts"]
    runs = _parse_counts(counts) if isinstance(counts, str) else np.array(counts, np.float64)
    whole = runs.ndim == 1 and runs.sum() == width * height and not (runs % 1).any()
    if not whole or (runs < 0).any() or np.array(value["size"], float).tolist() != [height, width]:
        raise ValueError("the runs do not cover the image")
    ends = np.cumsum(runs, dtype=np.int64)
    left, right = ends[0] // height, -(-ends[1::2][-1] // height)
    lengths = np.diff(ends.clip(left * height, right * height), prepend=left * height)
    columns = np.repeat(np.arange(len(ends)) % 2 == 1, lengths).reshape(-1, height)
    rows = np.flatnonzero(columns.any(axis=0))
    return Mask(columns[:, rows[0] : rows[-1] + 1].T.copy(), int(left), int(rows[0]))


def _parse_counts(text: str) -> Ints:
    """Parse compressed RLE. Each letter has five bits of a signed number, and a bit for "more"."""
    if not RLE_TEXT.fullmatch(text):
        raise ValueError("this is not compressed RLE")
    letters = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(letters < 32) + 1
    lengths = np.diff(ends, prepend=0)
    places = np.arange(len(letters)) - np.repeat(ends - lengths, lengths)
    runs: Ints = np.add.reduceat((letters & 31) << 5 * places, ends - lengths)
    runs -= (letters[ends - 1] >> 4) << 5 * lengths
    for first in (1, 2):  # From the fourth on, each is relative to the one two before it.
        runs[first::2] = np.cumsum(runs[first::2])
    return runs
