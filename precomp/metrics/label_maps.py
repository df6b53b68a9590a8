"""Label maps at their sources' full size, and their mIoU."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from precomp import geometry
from precomp.arrays import Bytes, Doubles, Ints, as_array
from precomp.errors import UsageError
from precomp.metrics.outputs import Outputs
from precomp.metrics.truth import Reader
from precomp.store.members import SOURCE_LABELS
from precomp.targets import labels
from precomp_schemas.manifest import Manifest
from precomp_schemas.recipe import IGNORE


class LabelScorer:
    keys = ("labels",)

    def __init__(self, manifest: Manifest, read: Reader) -> None:
        self._names, self._read = [category.name for category in manifest.classes], read

    def predict(self, outputs: Outputs) -> list[Ints]:
        """For each sample, `(3, classes)` pixels: those that are right, labelled and predicted."""
        maps = self._decode(outputs)
        stride = outputs.stride("labels", maps.shape[1:])
        rows = zip(maps, outputs.to_source * (stride, stride, 1), outputs.index, strict=True)
        return [self._count(ids, to_source, int(index)) for ids, to_source, index in rows]

    def _decode(self, outputs: Outputs) -> Bytes:
        given, classes = outputs.arrays["labels"], len(self._names)
        if given.ndim != 3:
            return labels.decode(outputs.maps("labels", classes)[0])
        ids = as_array(outputs.unpadded(given))
        if ids.dtype.kind not in "biu" or ((ids < 0) | (ids >= classes) & (ids != IGNORE)).any():
            raise UsageError(
                f"labels with three axes must be integer class ids from 0 to {classes - 1}. Scores "
                "have a fourth axis, with a channel for each class."
            )
        return ids.astype(np.uint8)

    def _count(self, ids: Bytes, to_source: Doubles, index: int) -> Ints:
        with Image.open(io.BytesIO(self._read(index, SOURCE_LABELS))) as image:
            truth, size = np.asarray(image), image.size
        from_source = geometry.inverse(to_source)[:2]
        predicted = labels.encode(ids, from_source, size)
        # A prediction of 255 is wrong, while a pixel outside the output does not count.
        inside = labels.encode(np.zeros_like(ids), from_source, size) == 0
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
