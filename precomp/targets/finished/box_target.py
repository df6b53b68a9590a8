"""Targets that give boxes share how those are returned, merged, scored and written."""

from collections.abc import Iterator, Sequence

from precomp.metrics import boxes, masks
from precomp.metrics.coco import CocoResult
from precomp.metrics.limits import COCO_BOXES, detection_limit
from precomp.metrics.outputs import Outputs, Window
from precomp.metrics.truth import Truth
from precomp.targets.finished.detections import Detections, best_rows
from precomp.targets.finished.keypoints import KeypointsOfBoxes
from precomp.targets.finished.merging import merged
from precomp.targets.target import BuiltInTarget, Result


class BoxTarget(BuiltInTarget):
    """A target that decodes to boxes only finds them, and gets the rest here."""

    def find(self, outputs: Outputs, truths: Sequence[Truth] | None) -> Iterator[Detections]:
        """Yield each sample's objects by falling score: to score with `truths`, else to return."""
        raise NotImplementedError

    @property
    def limit(self) -> int:
        return self.options.max_detections or detection_limit(self.options.most_objects, COCO_BOXES)

    def decode(self, outputs: Outputs) -> list[Result]:
        found = zip(self.find(outputs, None), outputs.index.tolist(), strict=True)
        return [each.result(outputs.source_size(index), self.options.rle) for each, index in found]

    def decode_windows(self, outputs: Outputs) -> list[Result]:
        found, results = list(self.find(outputs, None)), []
        for rows in outputs.rows_by_image():
            windows = [outputs.windows[row] for row in rows]
            whole = merged([found[row] for row in rows], windows)
            results.append(whole.result(windows[0].source_size, self.options.rle))
        return results

    def measure(self, outputs: Outputs, truths: Sequence[Truth]) -> list[Detections]:
        return list(self.find(outputs, truths))

    def merge(self, results: Sequence[Detections], windows: Sequence[Window]) -> Detections:
        whole = merged(results, windows)
        return whole[best_rows(whole.boxes, self.limit)]

    def score(self, results: Sequence[Detections], truths: Sequence[Truth]) -> dict[str, float]:
        truths, classes = list(truths), self.setup.vocabulary.classes
        results = list(map(_inside, results, truths))
        rows = [each.boxes for each in results]
        metrics = boxes.score(rows, truths, classes, self.limit)
        if rles := [each.masks for each in results if each.masks is not None]:
            metrics |= masks.score(rows, rles, truths, classes, self.limit)
        if results[0].keypoints is not None:
            metrics |= KeypointsOfBoxes(self.setup, self.options).metrics(results, truths)
        return metrics

    def coco_results(
        self, results: Sequence[Detections], truths: Sequence[Truth]
    ) -> Iterator[CocoResult]:
        posed = results[0].keypoints is not None and KeypointsOfBoxes(self.setup, self.options)
        for whole, truth in zip(results, truths, strict=True):
            found = _inside(whole, truth)
            classes = self.setup.vocabulary.classes
            if posed:
                yield from posed.entries(found, truth)
            else:
                yield from boxes.results(found.boxes, truth, classes, found.masks)


def _inside(found: Detections, truth: Truth) -> Detections:
    """Leave out the objects whose boxes lie wholly in the padding."""
    kept = boxes.inside(found.boxes, truth)
    return found if kept.all() else found[kept]
