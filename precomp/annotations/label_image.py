"""A label image has a class id for each pixel, with 255 for ignore."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from msgspec.structs import replace
from PIL import Image

from precomp import geometry
from precomp.annotations.classes import KindWithClasses
from precomp.annotations.sample import Sample, Scene
from precomp.annotations.setup import Setup
from precomp.annotations.statistics import DataWarning, Totals, over
from precomp.arrays import Array, Bytes, Doubles
from precomp.errors import DataError
from precomp.metrics.truth import Reader
from precomp.store.members import SOURCE_LABELS
from precomp_schemas.fixes import UNKNOWN_PIXELS, by_code
from precomp_schemas.recipe import IGNORE, LabelSettings, Recipe

if TYPE_CHECKING:
    from precomp.sources.decoder import AnnotationDecoder
    from precomp.sources.record import LabelFile, Record


class LabelImage(KindWithClasses):
    name = "label maps"
    noun = "pixels"
    class_field = "labels"
    truth_member = SOURCE_LABELS

    @classmethod
    def checked_recipe(cls, recipe: Recipe) -> Recipe:
        return replace(recipe, labels=recipe.labels or LabelSettings(cameras=not cls.has_photo))

    def plan(self, splits: Mapping[str, Sequence["Record"]]) -> Setup:
        count = max(len(self.names), len(self.setup.vocabulary.input_classes))
        if not 0 < count <= IGNORE:
            raise DataError(
                f"There are {count} classes, and a label map holds from 1 to {IGNORE}. Choose "
                "which to leave out with --set classes.drop=... or --set labels.ignore=[...]."
            )
        return super().plan(splits)

    def read_files(
        self, record: "Record", decoder: "AnnotationDecoder"
    ) -> tuple["Record", dict[str, Any]]:
        if not record.label:
            return record, {}
        labels = self.read_ids(record.label, decoder)
        return replace(record, size=(labels.shape[1], labels.shape[0])), {"labels": labels}

    def read_ids(self, file: "LabelFile", decoder: "AnnotationDecoder") -> Bytes:
        assert self.recipe.labels
        return decoder.read_label(file, self.recipe.labels.colour_tolerance)

    def load(self, sample: Sample, decoder: "AnnotationDecoder") -> None:
        if sample.record.regions:
            sample.images["labels"] = decoder.paint(sample.record.regions, sample.labelled_size)
        sample.images["labels"] = geometry.resize_nearest(sample.images["labels"], sample.size)

    def move(
        self, sample: Sample, to_canvas: Doubles, to_source: Doubles, canvas: tuple[int, int]
    ) -> dict[str, Any]:
        from precomp.images.class_ids import resample_ids

        return {"labels": resample_ids(sample.images["labels"], to_source, canvas)}

    def write_truth(self, sample: Sample) -> bytes:
        return cv2.imencode(".png", sample.images["labels"])[1].tobytes()

    def read_truth(self, read: Reader, index: int) -> Bytes:
        with Image.open(io.BytesIO(read(index, SOURCE_LABELS))) as image:
            return np.asarray(image)

    def measure(self, sample: Sample, scene: Scene) -> dict[str, Array]:
        from precomp.images.class_ids import count_ids

        labels, cameras = sample.images["labels"], sample.images.get("cameras", ())
        sizes = np.array([each.size for each in (labels, *cameras)])
        return {"ids": count_ids(labels)[None], "sizes": sizes}

    def sums(self, rows: dict[str, Array]) -> dict[str, Any]:
        ids = rows["ids"].sum(axis=0)
        return {
            "classes": ids[:IGNORE],
            "ignored": ids[IGNORE],
            "label_pixels": rows["sizes"].sum(),
        }

    def present(self, row: Mapping[str, Array]) -> set[int]:
        return set(np.unique(row["labels"][::4, ::4]).tolist())

    def describe(self) -> list[str]:
        return ["label maps"]

    def amount(self, count: int, total: int) -> str:
        return f"{100 * count / total:.3g}%"

    def statistics(self, totals: Totals) -> dict[str, Any]:
        return self.class_statistics(totals) | {"ignored_pixels": totals.count("ignored")}

    def warnings(self, totals: Totals) -> Iterator[DataWarning]:
        yield from self.missing(totals, self.fix_missing)
        unknown, pixels = by_code(totals.split.counts)[UNKNOWN_PIXELS], totals.count("label_pixels")
        if over(unknown, pixels, 0.005):
            yield DataWarning(
                "unknown",
                f"{unknown / pixels:.1%} of the label pixels have unknown colours or ids, and are "
                "ignored. Add them to the table of --classes, or --set a larger "
                "labels.colour_tolerance. Labels that were resized smoothly must be exported "
                "again.",
            )
