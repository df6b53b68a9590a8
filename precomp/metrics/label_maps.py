"""Label maps are scored by mIoU, at their sources' full size."""

from collections.abc import Sequence

import numpy as np

from precomp.arrays import Bytes, Flags, Ints


def count_pixels(predicted: Bytes, truth: Bytes, inside: Flags, classes: int) -> Ints:
    """Return `(3, classes)` counts of `inside` pixels that are right, labelled and predicted."""
    pairs = (truth.astype(np.uint16) << 8 | predicted)[inside]
    table = np.bincount(pairs, minlength=2**16).reshape(256, 256)[:classes]
    return np.stack([table.diagonal(), table.sum(axis=1), table.sum(axis=0)[:classes]])


def score(counts: Sequence[Ints], names: Sequence[str]) -> dict[str, float]:
    right, labelled, predicted = np.sum(counts, axis=0)
    if not labelled.any():
        return {}
    union = labelled + predicted - right
    ious = {n: float(right[n] / union[n]) for n in np.flatnonzero(union).tolist()}
    return {
        "miou": sum(ious.values()) / len(ious),
        "pixel_accuracy": float(right.sum() / labelled.sum()),
        **{f"iou/{names[n]}": iou for n, iou in ious.items()},
    }
