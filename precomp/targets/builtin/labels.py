"""The label map has a class id for each pixel, with 255 for ignore and for padding."""

from collections.abc import Iterator, Sequence

import numpy as np

from precomp import geometry
from precomp.annotations import KINDS
from precomp.annotations.sample import Scene
from precomp.arrays import Bytes, Doubles, Ints, as_array
from precomp.errors import UsageError
from precomp.fields import LabelsField, LabelsFlip
from precomp.metrics import label_maps
from precomp.metrics.outputs import Outputs, Window
from precomp.targets.target import BuiltInTarget, Result
from precomp_schemas.recipe import IGNORE


class Labels(BuiltInTarget):
    @property
    def needs(self) -> tuple[str, ...]:
        return ("cameras" if self.recipe.labels and self.recipe.labels.cameras else "label maps",)

    @property
    def _names(self) -> list[str]:
        return [each.name for each in self.setup.vocabulary.classes]

    @property
    def field(self) -> LabelsField:
        axis, partners = KINDS[self.needs[0]].flip_axis, self.setup.class_partners
        flip = LabelsFlip(axis, (0,), partners) if partners else None
        return LabelsField("labels", len(self._names), flip, weighs_loss=True)

    def render(self, scene: Scene) -> Bytes:
        assert scene.labels is not None
        return scene.labels

    def decode(self, outputs: Outputs) -> list[Result]:
        """Return a class for each source pixel, with 255 where the input did not show it."""
        from precomp.images.class_ids import resample_ids

        return [
            {"labels": resample_ids(ids, from_source, outputs.source_size(index))}
            for ids, from_source, index in self._maps(outputs)
        ]

    def decode_windows(self, outputs: Outputs) -> list[Result]:
        """Take each pixel's class from the window that has it farthest from its edges."""
        from precomp.images.class_ids import resample_ids

        maps, results = list(self._maps(outputs)), []
        for rows in outputs.rows_by_image():
            labels = np.full(outputs.windows[rows[0]].source_size[::-1], IGNORE, np.uint8)
            for row in rows:
                core, from_core = _core(labels, maps[row][1], outputs.windows[row])
                core[:] = resample_ids(maps[row][0], from_core, (core.shape[1], core.shape[0]))
            results.append({"labels": labels})
        return results

    def measure(self, outputs: Outputs, truths: Sequence[Bytes]) -> list[Ints]:
        from precomp.images.class_ids import resample_ids

        counts = []
        for row, (ids, from_source, index) in enumerate(self._maps(outputs)):
            truth = truths[index]
            if outputs.windows:
                truth, from_source = _core(truth, from_source, outputs.windows[row])
            elif self.options.resolution == "network":
                truth = resample_ids(truth, outputs.to_source[row], outputs.size)
                from_source = geometry.affine(*np.divide(ids.shape[::-1], outputs.size))
            size = truth.shape[1], truth.shape[0]
            predicted = resample_ids(ids, from_source, size)
            # A prediction of 255 is wrong, while a pixel outside the output does not count.
            inside = resample_ids(np.zeros_like(ids), from_source, size) == 0
            counts.append(label_maps.count_pixels(predicted, truth, inside, len(self._names)))
        return counts

    def merge(self, results: Sequence[Ints], windows: Sequence[Window]) -> Ints:
        counts: Ints = np.sum(results, axis=0)
        return counts

    def score(self, results: Sequence[Ints], truths: Sequence[Bytes]) -> dict[str, float]:
        return label_maps.score(results, self._names)

    def _maps(self, outputs: Outputs) -> Iterator[tuple[Bytes, Doubles, int]]:
        """Yield each sample's class ids, the affine from its source to them, and its index."""
        maps = self._ids(outputs)
        stride = outputs.stride("labels", maps.shape[1:])
        matrices = map(geometry.inverse, outputs.to_source * (stride, stride, 1))
        return zip(maps, matrices, outputs.index.tolist(), strict=True)

    def _ids(self, outputs: Outputs) -> Bytes:
        from precomp.targets.labels import decode

        given, classes = outputs.arrays["labels"], len(self._names)
        if given.ndim != 3:
            scores, stride = outputs.maps("labels", classes)
            return decode(scores, stride=stride)
        ids = as_array(outputs.unpadded(given))
        if ids.dtype.kind not in "biu" or ((ids < 0) | (ids >= classes) & (ids != IGNORE)).any():
            raise UsageError(
                f"labels with three axes must be integer class ids from 0 to {classes - 1}. Scores "
                "have a fourth axis, with a channel for each class."
            )
        return ids.astype(np.uint8)


def _core(labels: Bytes, from_source: Doubles, window: Window) -> tuple[Bytes, Doubles]:
    """Return the part of a source's labels that a window answers for, and the affine from it."""
    left, top, right, bottom = window.core
    return labels[top:bottom, left:right], from_source @ geometry.affine(1, 1, left, top)


TARGET = Labels
