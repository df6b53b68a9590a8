"""Label maps at their sources' full size, and their mIoU."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from precomp.arrays import Ints
from precomp.metrics.decoding import LabelDecoder, LabelMap
from precomp.metrics.outputs import Outputs
from precomp.metrics.truth import Reader
from precomp.store.members import SOURCE_LABELS
from precomp_schemas.manifest import Manifest


class LabelScorer:
    keys = LabelDecoder.keys

    def __init__(self, manifest: Manifest, read: Reader) -> None:
        self._names, self._read = [category.name for category in manifest.classes], read

    def predict(self, outputs: Outputs) -> list[Ints]:
        """For each sample, `(3, classes)` pixels: those that are right, labelled and predicted."""
        rows = zip(LabelDecoder(len(self._names))(outputs), outputs.index.tolist(), strict=True)
        return [self._count(found, index) for found, index in rows]

    def _count(self, found: LabelMap, index: int) -> Ints:
        with Image.open(io.BytesIO(self._read(index, SOURCE_LABELS))) as image:
            truth, size = np.asarray(image), image.size
        predicted = found.in_source(size)
        # A prediction of 255 is wrong, while a pixel outside the output does not count.
        inside = found._replace(ids=np.zeros_like(found.ids)).in_source(size) == 0
        pairs = (truth.astype(np.uint16) << 8 | predicted)[inside]
        classes = len(self._names)
        table = np.bincount(pairs, minlength=2**16).reshape(256, 256)[:classes]
        return np.stack([table.diagonal(), table.sum(axis=1), table.sum(axis=0)[:classes]])

    def score(self, counts: Sequence[Ints]) -> dict[str, float]:
        right, labelled, predicted = np.sum(counts, axis=0)
        if not labelled.any():
            return {}
        union = labelled + predicted - right
        ious = {n: float(right[n] / union[n]) for n in np.flatnonzero(union).tolist()}
        return {
            "miou": sum(ious.values()) / len(ious),
            "pixel_accuracy": float(right.sum() / labelled.sum()),
            **{f"iou/{self._names[n]}": iou for n, iou in ious.items()},
        }
