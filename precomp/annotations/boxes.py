"""Boxes are `(N, 5)` rows of `x1, y1, x2, y2, class`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import UNSET

from precomp import geometry
from precomp.annotations.classes import KindWithClasses
from precomp.annotations.objects import KindWithObjects, beyond_image
from precomp.annotations.sample import Sample, Scene, label_scale
from precomp.annotations.setup import Setup
from precomp.annotations.statistics import DataWarning, Totals
from precomp.arrays import Array, Doubles, Flags
from precomp.errors import DataError
from precomp.fields import BoxesField, Field
from precomp_schemas.fixes import BOX_OUTSIDE, DROPPED_BOXES
from precomp_schemas.recipe import MIN_AREA
from precomp_schemas.vocabulary import is_background

if TYPE_CHECKING:
    from precomp.sources.decoder import AnnotationDecoder
    from precomp.sources.record import Record


class Boxes(KindWithObjects, KindWithClasses):
    name = noun = class_field = "boxes"
    small_share = 0.5

    @property
    def _min_area(self) -> float:
        if self.recipe.crop:
            return self.recipe.crop.min_area
        return self.recipe.yolo.min_area if self.recipe.yolo else MIN_AREA

    def plan(self, splits: Mapping[str, Sequence["Record"]]) -> Setup:
        # Exports list classes that nothing has, such as Roboflow's parent of all others.
        chosen, training = self.recipe.classes.keep or self.recipe.classes.drop, splits.get("train")
        if chosen and training and all(r.boxes is not None and not len(r.boxes) for r in training):
            raise DataError(
                "No training image has a box of the classes that classes.keep and classes.drop "
                "leave. Choose others."
            )
        return super().plan(splits)

    def fields(self, rows: int) -> tuple[Field, ...]:
        rules = self.setup.class_partners, self._min_area
        if self.recipe.crop:
            return (
                BoxesField("boxes", rows, len(self.names), *rules),
                BoxesField("ignore_boxes", rows, len(self.names), rules[0], 0.0, ignored=True),
            )
        return (
            BoxesField("boxes", rows, len(self.names), *rules, keep_rows=not self.leads or UNSET),
        )

    def load(self, sample: Sample, decoder: "AnnotationDecoder") -> None:
        record = sample.record
        assert record.boxes is not None
        sample.objects["boxes"], sample.usable = _clipped(record.boxes, sample)
        decoder.fixes[DROPPED_BOXES] += int(np.count_nonzero(~sample.usable))
        if self.recipe.crop:
            ignored, usable = _clipped(np.array(record.ignore_boxes).reshape(-1, 5), sample)
            sample.images["ignore_boxes"] = ignored[usable]
            sample.objects["origins"] = np.array(record.origins, object).reshape(-1, 2)

    def move(
        self, sample: Sample, to_canvas: Doubles, to_source: Doubles, canvas: tuple[int, int]
    ) -> dict[str, Any]:
        moved = {"boxes": geometry.move_boxes(sample.objects["boxes"], to_canvas)}
        if self.recipe.crop:
            moved["ignore_boxes"] = geometry.move_boxes(sample.images["ignore_boxes"], to_canvas)
        return moved

    def measure(self, sample: Sample, scene: Scene) -> dict[str, Array]:
        record = sample.record
        assert record.boxes is not None
        sides = (1, 1) if record.in_shares else sample.labelled_size
        shares = record.boxes[:, :4].reshape(-1, 2, 2) / sides
        return {
            "per_image": np.full(1, len(scene.boxes)),
            "boxes": scene.boxes,
            "outside": beyond_image(shares),
        }

    def sums(self, rows: dict[str, Array]) -> dict[str, Any]:
        boxes, outside = rows["boxes"].astype(np.float64), rows["outside"]
        sides = boxes[:, 2:4] - boxes[:, :2]
        sums = self.object_sums(rows["per_image"], sides, np.asarray(outside.any(axis=1)))
        return sums | {"classes": np.bincount(boxes[:, 4].astype(np.int64))}

    def shown(self, scene: Scene) -> Flags:
        corners = scene.boxes[:, :4].reshape(-1, 2, 2)
        kept = np.diff(corners.clip(0, scene.canvas), axis=1).prod(axis=(1, 2))
        whole = np.diff(corners, axis=1).prod(axis=(1, 2))
        return np.asarray((kept > 0) & (kept >= self._min_area * whole))

    def present(self, row: Mapping[str, Array]) -> set[int]:
        return set(row["boxes"][:, 4].astype(int).tolist()) - {-1}

    def describe(self) -> list[str]:
        return [*self.describe_stride(), "boxes"]

    def statistics(self, totals: Totals) -> dict[str, Any]:
        return self.class_statistics(totals) | super().statistics(totals)

    def warnings(self, totals: Totals) -> Iterator[DataWarning]:
        # Some tools list a background, which has no boxes.
        yield from self.missing(totals, self.fix_missing, list(filter(is_background, self.names)))
        dropped = totals.split.dropped_annotations.get(BOX_OUTSIDE, 0)
        outside = totals.count("outside") + dropped, totals.counts("sizes").sum() + dropped
        check = "sizes are not given as corners"
        yield from self.object_warnings(totals, *outside, "boxes reach outside", check)


def _clipped(boxes: Array, sample: Sample) -> tuple[Doubles, Flags]:
    """Return a record's boxes in the sample's pixels, and which of them still have an area."""
    boxes = boxes * (*label_scale(sample.record, sample.size) * 2, 1.0)
    boxes[:, :4] = boxes[:, :4].clip(0, sample.size * 2)
    return boxes, np.asarray((boxes[:, 2:4] > boxes[:, :2]).all(axis=1))
