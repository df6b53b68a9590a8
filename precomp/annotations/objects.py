"""Annotation kinds that have a row for each object share their truth, statistics and warnings."""

from collections.abc import Iterator
from typing import Any, ClassVar

import msgspec
import numpy as np

from precomp.annotations.kind import AnnotationKind
from precomp.annotations.sample import Sample
from precomp.annotations.statistics import DataWarning, Totals, over
from precomp.arrays import Array, Flags
from precomp.metrics.truth import Reader, Truth, read_truth
from precomp.store.members import ANNOTATIONS

_SLACK = 0.02
"""Labels at the border often overshoot it, by up to this share of the image's side."""


class KindWithObjects(AnnotationKind):
    per_object = True
    truth_member = ANNOTATIONS
    small_share: ClassVar[float]
    """A warning is given when more than this share of the objects are smaller than a cell."""

    def write_truth(self, sample: Sample) -> bytes:
        annotations: Any = msgspec.Raw(sample.record.annotations)
        if sample.record.in_shares:
            width, height = sample.size
            annotations = msgspec.json.decode(annotations)
            for annotation in annotations:
                x, y, w, h = annotation["bbox"]
                left, top, right, bottom = (min(max(edge, 0), 1) for edge in (x, y, x + w, y + h))
                box = left * width, top * height, (right - left) * width, (bottom - top) * height
                annotation.update(bbox=box, area=box[2] * box[3])
                if polygons := annotation.get("segmentation"):
                    points = [np.reshape(each, (-1, 2)) * sample.size for each in polygons]
                    annotation["segmentation"] = [each.ravel().tolist() for each in points]
                    annotation["area"] = sum(map(_polygon_area, points))
        return msgspec.json.encode({"size": sample.labelled_size, "annotations": annotations})

    def read_truth(self, read: Reader, index: int) -> Truth:
        return read_truth(read, index)

    def describe_stride(self) -> list[str]:
        stride = self.recipe.stride
        return [] if self.recipe.crop and stride == 1 else [f"stride {stride}"]

    def object_sums(self, per_image: Array, sides: Array, outside: Flags) -> dict[str, Any]:
        """Return fields of `Statistics`, given each object's width and height as `(N, 2)`."""
        longer = sides.max(axis=1)
        sums = {
            "per_image": np.bincount(per_image),
            "sizes": np.bincount(np.frexp(np.floor(longer))[1]),
            "small": (longer < self.recipe.stride).sum(),
            "outside": outside.sum(),
        }
        return sums if self.leads else {}

    def statistics(self, totals: Totals) -> dict[str, Any]:
        return {
            "objects_per_image": totals.counts("per_image").tolist(),
            "object_sizes": totals.counts("sizes").tolist(),
            "objects_in_no_view": totals.count("unseen"),
        }

    def object_warnings(
        self, totals: Totals, outside: int, labels: int, what: str, check: str
    ) -> Iterator[DataWarning]:
        """Yield the leading kind's warnings. Of so many `labels`, `outside` do `what`."""
        if not self.leads:
            return
        images, bare = totals.counts("per_image").sum(), totals.counts("per_image", 1)[0]
        if totals.name in ("train", "val") and not totals.counts(self.category[1]).any():
            yield DataWarning(
                "empty", "no image has a label. Check that its annotations are the right ones."
            )
        elif totals.name == "train" and over(bare, images, 0.5):
            yield DataWarning(
                "bare",
                f"{bare:,} of {images:,} images have no box. Unless they are meant as background, "
                "check that the labels name their images.",
            )
        if over(outside, labels, 0.05):
            yield DataWarning(
                "outside",
                f"{outside:,} of {labels:,} {what} their images. Check that {check}, and that the "
                "annotations have the widths and heights that the labels were made at.",
            )
        small, objects = totals.count("small"), totals.counts("sizes").sum()
        if over(small, objects, self.small_share):
            yield DataWarning(
                "small",
                f"{small:,} of {objects:,} {self.noun} are smaller than a cell of "
                f"{self.recipe.stride} px. Check that the labels are in pixels, or --set a larger "
                "size or a smaller stride.",
            )

    def lost_objects(self, totals: Totals) -> Iterator[str]:
        if self.leads and (unseen := totals.count("unseen")):
            fix = f"; --views above {totals.split.views} shows more" * (totals.name == "train")
            fix *= not totals.split.layout.once
            yield f"{unseen:,} of {totals.objects:,} {self.noun} in no stored view{fix}"


def _polygon_area(points: Array) -> float:
    x, y = points.T
    return abs(float(x @ np.roll(y, 1) - y @ np.roll(x, 1))) / 2


def beyond_image(shares: Array) -> Flags:
    """Return which of `(..., 2)` points, in shares of the image's sides, lie outside it."""
    beyond: Flags = abs(shares - 0.5).max(axis=-1) > 0.5 + _SLACK
    return beyond
