"""An image class is one class for the whole image."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from precomp.annotations.classes import KindWithClasses
from precomp.annotations.sample import Sample, Scene
from precomp.annotations.statistics import DataWarning, Totals
from precomp.arrays import Array, Doubles
from precomp.fields import ClassField, Field
from precomp.metrics.truth import Reader
from precomp.store.members import ANNOTATIONS

if TYPE_CHECKING:
    from precomp.sources.decoder import AnnotationDecoder


class _Truth(msgspec.Struct):
    size: tuple[int, int]
    class_id: int


class ImageClass(KindWithClasses):
    name = "image classes"
    noun = "images"
    class_field = "class_id"
    truth_member = ANNOTATIONS
    stored_as_views = False

    def fields(self, rows: int) -> tuple[Field, ...]:
        return (ClassField("class_id", len(self.names), self.setup.class_partners),)

    def load(self, sample: Sample, decoder: "AnnotationDecoder") -> None:
        assert sample.record.class_id is not None
        sample.images["class_id"] = sample.record.class_id

    def move(
        self, sample: Sample, to_canvas: Doubles, to_source: Doubles, canvas: tuple[int, int]
    ) -> dict[str, Any]:
        return {"class_id": np.array(sample.images["class_id"], np.int64)}

    def write_truth(self, sample: Sample) -> bytes:
        return msgspec.json.encode(_Truth(sample.size, sample.images["class_id"]))

    def read_truth(self, read: Reader, index: int) -> int:
        return msgspec.json.decode(read(index, ANNOTATIONS), type=_Truth).class_id

    def measure(self, sample: Sample, scene: Scene) -> dict[str, Array]:
        return {"classes": np.full(1, sample.images["class_id"])}

    def sums(self, rows: dict[str, Array]) -> dict[str, Any]:
        return {"classes": np.bincount(rows["classes"])}

    def present(self, row: Mapping[str, Array]) -> set[int]:
        return {int(row["class_id"])} - {-1}

    def describe(self) -> list[str]:
        return ["a class for each image"]

    def statistics(self, totals: Totals) -> dict[str, Any]:
        return self.class_statistics(totals)

    def warnings(self, totals: Totals) -> Iterator[DataWarning]:
        return self.missing(totals, self.fix_missing)
