"""Detections are the objects that a model found in one image, in that image's own pixels."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from precomp.arrays import Array, Doubles, Floats
from precomp.errors import UsageError
from precomp.images.masks import Rle, as_rle, decoded
from precomp.targets.target import Result

_MOST_MASK_BYTES = 2**32


@dataclass(frozen=True)
class Detections:
    boxes: Doubles
    """These are `(N, 6)` rows of `x1, y1, x2, y2, score, class`."""
    masks: Array | None = None
    """This object array has the `counts` of each mask's RLE, in an image of `mask_size`."""
    mask_size: tuple[int, int] = (0, 0)
    keypoints: Floats | None = None

    def __getitem__(self, rows: Array) -> Self:
        masks, people = (None if a is None else a[rows] for a in (self.masks, self.keypoints))
        return type(self)(self.boxes[rows], masks, self.mask_size, people)

    @property
    def rles(self) -> list[Rle]:
        return [] if self.masks is None else [as_rle(one, self.mask_size) for one in self.masks]

    def result(self, size: tuple[int, int], rle: bool = False) -> Result:
        """Return what `Preprocessor.decode` gives. Boxes that lie wholly in the padding go."""
        corners = self.boxes[:, :4].clip(0, size * 2).astype(np.float32)
        inside = np.flatnonzero((corners[:, 2:] > corners[:, :2]).all(axis=1))
        kept = self[inside]
        result: Result = {
            "boxes": corners[inside],
            "scores": kept.boxes[:, 4].astype(np.float32),
            "classes": kept.boxes[:, 5].astype(np.int64),
        }
        if kept.keypoints is not None:
            result["keypoints"] = kept.keypoints
        if kept.masks is not None:
            result["masks"] = np.array(kept.rles, object) if rle else _expanded(kept.rles, size)
        return result


def best_rows(boxes: Doubles, limit: int | None = None) -> Array:
    """Return the used rows by falling score, with up to `limit` of a class, as COCO counts them."""
    order: Array = np.flatnonzero(boxes[:, 5] >= 0)
    order = order[np.argsort(-boxes[order, 4], kind="stable")]
    if limit is None or len(order) <= limit:
        return order
    by_class = np.argsort(boxes[order, 5], kind="stable")
    classes = boxes[order[by_class], 5]
    ranks = np.arange(len(order)) - classes.searchsorted(classes)
    return np.asarray(order[np.sort(by_class[ranks < limit])])


def _expanded(rles: list[Rle], size: tuple[int, int]) -> Array:
    if (total := len(rles) * size[0] * size[1]) > _MOST_MASK_BYTES:
        raise UsageError(
            f"{len(rles):,} masks of {size[0]}x{size[1]} would take {total / 1e9:.1f} GB. Pass "
            "rle=True for COCO's RLE, or a higher conf."
        )
    masks = np.empty((len(rles), size[1], size[0]), np.bool_)
    for mask, rle in zip(masks, rles, strict=True):
        mask[:] = decoded(rle)
    return masks
