"""Average precision is computed by pycocotools."""

import contextlib
import io
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from precomp.arrays import Doubles
from precomp.metrics.truth import Annotation, Truth

CocoResult = dict[str, Any]
"""This is an entry of a COCO results file."""


@dataclass(frozen=True)
class Curves:
    """These are pycocotools' tables at `maxDets`. They hold -1 where there is no label."""

    precision: Doubles
    """Its axes are `(IoU thresholds, recalls, classes, areas)`. The first area is all sizes."""
    recall: Doubles
    areas: list[str]

    def summary(self, ap: str, ar: str) -> dict[str, float]:
        parts = {
            ap: self.precision[..., 0],
            f"{ap}50": self.precision[0, ..., 0],
            f"{ap}75": self.precision[5, ..., 0],
            **{f"{ap}_{name}": self.precision[..., n] for n, name in enumerate(self.areas) if n},
            ar: self.recall[..., 0],
        }
        return _means(parts.items())

    def by_class(self, names: Sequence[str]) -> dict[str, float]:
        tables = list(zip(names, np.moveaxis(self.precision[..., 0], 2, 0), strict=True))
        whole = _means((f"ap/{name}", table) for name, table in tables)
        return whole | _means((f"ap50/{name}", table[0]) for name, table in tables)


def _means(parts: Iterable[tuple[str, Doubles]]) -> dict[str, float]:
    return {key: float(part[part >= 0].mean()) for key, part in parts if (part >= 0).any()}


def evaluate(
    results: Sequence[CocoResult],
    truths: Sequence[Truth],
    classes: int,
    number: Callable[[int | str | None], int | None],
    limit: int,
    sigmas: Doubles | None = None,
) -> Curves:
    """Score boxes by IoU or, with `sigmas`, keypoints by OKS.

    `number` gives a category's class, and `limit` is pycocotools' `maxDets`.
    """
    by_class = defaultdict(list)
    for result in results:
        by_class[number(result["category_id"])].append(result)
    kind = "bbox" if sigmas is None else "keypoints"
    return evaluate_classes(by_class.__getitem__, truths, classes, number, limit, kind, sigmas)


def evaluate_classes(
    results: Callable[[int], Iterable[CocoResult]],
    truths: Sequence[Truth],
    classes: int,
    number: Callable[[int | str | None], int | None],
    limit: int,
    kind: Any,
    sigmas: Doubles | None = None,
) -> Curves:
    """Score one class at a time, so that only its `results` are in memory. `kind` is `iouType`."""
    from pycocotools.cocoeval import (  # Loaders import this module, and never score.
        COCOeval,
        Params,
    )

    labelled = {truth.image: truth.annotations for truth in truths}
    # pycocotools breaks ties between scores by the images' sorted ids, so their order is kept.
    ids = sorted(labelled, key=lambda image: (isinstance(image, str), image))
    images = {image: n for n, image in enumerate(ids)}
    by_class = defaultdict(list)
    for image, annotations in labelled.items():
        for annotation in annotations:
            by_class[number(annotation.category_id)].append((images[image], annotation))

    axes: Any = Params(kind)
    precision = np.full((len(axes.iouThrs), len(axes.recThrs), classes, len(axes.areaRng)), -1.0)
    recall = precision[:, 0].copy()
    for label in by_class.keys() & range(classes):
        assert label is not None
        labels = [_label(*pair) for pair in by_class[label]]
        found = [
            result | {"image_id": images[result["image_id"]], "area": _area(result)}
            for result in results(label)
        ]
        shown = {entry["image_id"] for entries in (labels, found) for entry in entries}
        with contextlib.redirect_stdout(io.StringIO()):
            run: Any = COCOeval(_indexed(labels, shown), _indexed(found, shown), kind)
            run.params.kpt_oks_sigmas = sigmas
            run.params.maxDets = [limit]
            run.evaluate()
            run.accumulate()
        precision[:, :, label] = run.eval["precision"][:, :, 0, :, 0]
        recall[:, label] = run.eval["recall"][:, 0, :, 0]
    return Curves(precision, recall, axes.areaRngLbl)


def _label(image: int, annotation: Annotation) -> dict[str, Any]:
    return {
        "image_id": image,
        # pycocotools overwrites an `ignore` key, but ignores what is outside every range of areas.
        "area": -1 if annotation.difficult else annotation.area,
        "iscrowd": annotation.iscrowd,
        "bbox": list(annotation.bbox),
        "num_keypoints": annotation.num_keypoints,
        "keypoints": annotation.keypoints,
        "segmentation": annotation.rle,
    }


def _area(result: CocoResult) -> float:
    """Return the area that `COCO.loadRes` would give, which itself cannot take an empty list."""
    if "bbox" in result:
        return float(result["bbox"][2] * result["bbox"][3])
    x, y = result["keypoints"][0::3], result["keypoints"][1::3]
    return float((max(x) - min(x)) * (max(y) - min(y)))


def _indexed(entries: list[dict[str, Any]], images: Iterable[Any]) -> Any:
    from pycocotools.coco import COCO

    for n, entry in enumerate(entries, 1):  # An id of 0 would read as no match.
        entry.update(id=n, category_id=0)
    index: Any = COCO()
    index.dataset = {
        # Only polygons need an image's size, and all masks are RLE by now.
        "images": [{"id": n, "width": 0, "height": 0} for n in images],
        "categories": [{"id": 0}],
        "annotations": entries,
    }
    index.createIndex()
    return index
