"""Instance masks have one mask for each row of the boxes."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

from precomp.annotations.objects import KindWithObjects
from precomp.annotations.sample import Sample, Scene
from precomp.annotations.setup import Setup
from precomp.annotations.statistics import Totals
from precomp.arrays import Array, Doubles
from precomp.errors import DataError, UsageError
from precomp.fields import Field, MasksField
from precomp_schemas.fixes import BAD_OUTLINES
from precomp_schemas.manifest import Layout
from precomp_schemas.recipe import Recipe

if TYPE_CHECKING:
    from precomp.sources.decoder import AnnotationDecoder
    from precomp.sources.record import Record


class InstanceMasks(KindWithObjects):
    name = noun = "masks"
    stored_as_views = False

    @classmethod
    def checked_recipe(cls, recipe: Recipe) -> Recipe:
        if "keypoints" in recipe.annotations:
            raise UsageError("masks and keypoints cannot share a dataset. Build one for each.")
        return replace(recipe, annotations=tuple(dict.fromkeys(("boxes", *recipe.annotations))))

    def plan(self, splits: Mapping[str, Sequence["Record"]]) -> Setup:
        if (training := splits.get("train")) and not any(record.outlines for record in training):
            raise DataError(
                "No training image has an object with a polygon or a mask. Export the labels with "
                "them, or choose --recipe detect."
            )
        return self.setup

    def fields(self, rows: int) -> tuple[Field, ...]:
        return (MasksField("masks", "boxes"),)

    def load(self, sample: Sample, decoder: "AnnotationDecoder") -> None:
        """Decode the masks. The box of an object whose outline gives no pixels is ignored."""
        record, boxes, usable = sample.record, sample.objects["boxes"], sample.usable
        assert usable is not None
        sample.objects["masks"] = masks = np.empty(len(boxes), object)
        for n in np.flatnonzero(usable).tolist():
            masks[n] = decoder.object_mask(
                record.outlines[n], sample.labelled_size, record.in_shares
            )
        lost = usable & np.array([mask is None for mask in masks], np.bool_)
        decoder.fixes[BAD_OUTLINES] += int(np.count_nonzero(lost))
        sample.images["ignore_boxes"] = np.vstack([sample.images["ignore_boxes"], boxes[lost]])
        sample.usable = usable & ~lost

    def move(
        self, sample: Sample, to_canvas: Doubles, to_source: Doubles, canvas: tuple[int, int]
    ) -> dict[str, Any]:
        masks = sample.objects["masks"].copy()
        for n, mask in enumerate(masks):
            masks[n] = mask.resized(sample.labelled_size, canvas)
        return {"masks": masks}

    def measure(self, sample: Sample, scene: Scene) -> dict[str, Array]:
        return {}

    def sums(self, rows: dict[str, Array]) -> dict[str, Any]:
        return {}

    def statistics(self, totals: Totals) -> dict[str, Any]:
        return {}

    def present(self, row: Mapping[str, Array]) -> set[int]:
        return set()

    def describe(self) -> list[str]:
        return ["instance masks"]

    def describe_names(self, layout: Layout) -> tuple[str, str]:
        """Return no phrases, since the boxes have the classes."""
        return "", ""
