"""Cameras give a label image each in place of a photo, and the label is a view from above."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from precomp import geometry
from precomp.annotations.label_image import LabelImage
from precomp.annotations.sample import Sample
from precomp.annotations.setup import Setup
from precomp.arrays import Array, Doubles
from precomp.camera.rig import HOMOGRAPHY
from precomp.errors import UsageError
from precomp.fields import Field, LabelsField, LabelsFlip
from precomp.skeletons.pairs import class_partners
from precomp.skeletons.sides import UnclearSides, mirror_partners
from precomp.text.formatting import some_names
from precomp_schemas.recipe import Recipe

if TYPE_CHECKING:
    from precomp.sources.decoder import AnnotationDecoder
    from precomp.sources.record import Record


class Cameras(LabelImage):
    name = "cameras"
    has_photo = False
    flip_axis = "y"  # Seen from above, the car points along x, so its left and right lie along y.

    @classmethod
    def checked_recipe(cls, recipe: Recipe) -> Recipe:
        if recipe.view.fit != "crop":
            raise UsageError('cameras need view.fit = "crop", since they share no one geometry.')
        return super().checked_recipe(recipe)

    def plan(self, splits: Mapping[str, Sequence["Record"]]) -> Setup:
        setup = super().plan(splits)
        try:
            return replace(setup, inputs_flip=self._flip()) if setup.flip else setup
        except UnclearSides as why:
            return setup.without_flip(why)

    def _flip(self) -> LabelsFlip:
        cameras, pairs = self.setup.vocabulary.cameras, self.recipe.flip_pairs
        names = [each.name for each in self.setup.vocabulary.input_classes]
        if pairs != "auto":
            pairs = tuple(pair for pair in pairs if set(pair) <= set(names))
        above = {HOMOGRAPHY in camera.lower() for camera in cameras}
        try:
            if len(above) > 1:
                raise UnclearSides("some inputs are seen from above, and some are not")
            planes = mirror_partners(cameras, loose=False)
        except UnclearSides as why:
            raise UnclearSides(f"{why}. Cameras swap by the names of their folders.") from None
        return LabelsFlip("y" if above.pop() else "x", planes, class_partners(names, pairs))

    def fields(self, rows: int) -> tuple[Field, ...]:
        words, flip = self.setup.vocabulary, self.setup.inputs_flip
        return (LabelsField("inputs", len(words.input_classes), flip, len(words.cameras)),)

    def read_files(
        self, record: "Record", decoder: "AnnotationDecoder"
    ) -> tuple["Record", dict[str, Any]]:
        record, images = super().read_files(record, decoder)
        return record, images | {
            "cameras": [self.read_ids(each, decoder) for each in record.cameras]
        }

    def move(
        self, sample: Sample, to_canvas: Doubles, to_source: Doubles, canvas: tuple[int, int]
    ) -> dict[str, Any]:
        from precomp.images.class_ids import resample_ids

        inputs = [
            resample_ids(
                ids, geometry.inverse(geometry.centre_crop(ids.shape[::-1], canvas)), canvas
            )
            for ids in sample.images["cameras"]
        ]
        return super().move(sample, to_canvas, to_source, canvas) | {"inputs": np.stack(inputs)}

    def frame_inputs(self, scenes: Any, size: tuple[int, int], last: bool) -> dict[str, Array]:
        from precomp.camera.scenes import SceneReader

        words, labels = self.setup.vocabulary, self.recipe.labels
        if not (words.camera_inputs and labels):
            raise UsageError(
                "This dataset does not record one palette and one rig for its cameras. Build a "
                "sample of one source with this release, as in --limit 1, and open that."
            )
        if isinstance(scenes, Mapping | str) or not isinstance(scenes, Iterable):
            raise UsageError("Preprocessor takes a list of scenes. For one, pass [scene].")
        reader = SceneReader(words.cameras, words.camera_inputs, labels.colour_tolerance, size)
        found = [reader.read(scene, f"scenes[{n}]") for n, scene in enumerate(scenes)]
        inputs = np.array(found, np.uint8).reshape(-1, len(words.cameras), *size[::-1])
        source = words.camera_inputs.label_size
        to_source = geometry.inverse(geometry.centre_crop(source, size))[:2] + 0
        return {
            "inputs": np.ascontiguousarray(np.moveaxis(inputs, 1, -1)) if last else inputs,
            "to_source": np.tile(to_source.astype(np.float32), (len(found), 1, 1)),
            "index": np.arange(len(found)),
            "source_sizes": np.tile(source, (len(found), 1)),
        }

    def info(self) -> dict[str, Any]:
        words = self.setup.vocabulary
        classes = list(msgspec.to_builtins(words.input_classes))
        return {"cameras": list(words.cameras), "input_classes": classes}

    def describe(self) -> list[str]:
        return [*super().describe(), f"inputs from {some_names(self.setup.vocabulary.cameras)}"]
