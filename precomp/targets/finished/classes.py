"""A classifier's ids or scores are scored by top-1 and top-5 accuracy."""

from collections.abc import Sequence

import numpy as np

from precomp.arrays import Array, checked_numbers
from precomp.errors import UsageError
from precomp.metrics.outputs import Outputs, Window
from precomp.targets.target import BuiltInTarget, Result

_TOP = 5


class Classes(BuiltInTarget):
    outputs = ("class_id",)

    def decode(self, outputs: Outputs) -> list[Result]:
        return list(map(_result, self._given(outputs)))

    def decode_windows(self, outputs: Outputs) -> list[Result]:
        given = self._given(outputs)
        return [_result(_pooled(given[rows])) for rows in outputs.rows_by_image()]

    def measure(self, outputs: Outputs, truths: Sequence[int]) -> list[Array]:
        """Keep only the best classes, unless other windows of the image have a say."""
        given = self._given(outputs)
        return list(given if outputs.windows else map(_best, given))

    def merge(self, results: Sequence[Array], windows: Sequence[Window]) -> Array:
        return _best(_pooled(np.array(results)))

    def score(self, results: Sequence[Array], truths: Sequence[int]) -> dict[str, float]:
        classes, labels = self.setup.vocabulary.classes, np.array(list(truths))
        first = np.array([best.flat[0] for best in results]) == labels
        metrics = {"top1": float(first.mean())}
        if all(best.ndim for best in results):
            metrics["top5"] = float((np.array(results) == labels[:, None]).any(axis=1).mean())
        right, counts = np.bincount(labels, first), np.bincount(labels)
        present = np.flatnonzero(counts).tolist()
        return metrics | {f"top1/{classes[n].name}": float(right[n] / counts[n]) for n in present}

    def objects_to_draw(self, outputs: Outputs) -> dict[str, list[Array]]:
        if "class_id" not in outputs.arrays:
            return {}
        return {"class_id": [_best(each).flat[0] for each in self._given(outputs)]}

    def _given(self, outputs: Outputs) -> Array:
        """Return `(B,)` ids or `(B, classes)` scores."""
        given, count = outputs.arrays["class_id"], len(self.setup.vocabulary.classes)
        given = checked_numbers("class_id", given)[outputs.valid]
        if given.shape[1:] == (count,):
            return given.astype(np.float64)
        if given.ndim == 1 and given.dtype.kind in "iu" and ((given >= 0) & (given < count)).all():
            return given.astype(np.int64)
        raise UsageError(
            f"class_id must be (batch,) integer ids from 0 to {count - 1}, or (batch, {count}) "
            f"scores. It is {given.dtype} {np.shape(outputs.arrays['class_id'])}."
        )


def _best(given: Array) -> Array:
    """Return an id as it is, or the best classes of scores. NaN is the worst score."""
    return np.argsort(-given, kind="stable")[:_TOP].copy() if given.ndim else np.array(given)


def _pooled(windows: Array) -> Array:
    """Return the windows' mean scores, or their commonest id."""
    return np.asarray(windows.mean(axis=0) if windows.ndim == 2 else np.bincount(windows).argmax())


def _result(given: Array) -> Result:
    if not given.ndim:
        return {"class_id": np.array(given)}
    best = _best(given)
    return {"class_id": np.array(best[0]), "classes": best, "scores": given[best].astype("f4")}
