"""A sample is rendered into the stored members of each of its views, or of its one image."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from precomp import geometry
from precomp.annotations.sample import Sample, Scene, SceneWithoutPixels
from precomp.arrays import Array, Bytes, Doubles
from precomp.building.rendering.sample import KnownPhoto, load_samples
from precomp.building.rendering.views import TrainingViews
from precomp.fields import Field, PixelsField
from precomp.images.framing import (
    evaluation_size,
    evaluation_view,
    stored_pixels,
    stored_size,
    training_canvas,
)
from precomp.images.photos import Photo, naming_memory_errors
from precomp.images.warp import warp_planes
from precomp.sources.record import Record
from precomp.sources.splits.names import TRAIN
from precomp.store.members import layout_members
from precomp.targets.target_set import TargetSet
from precomp_schemas.manifest import Layout, Storage
from precomp_schemas.recipe import parse_size

Values = list[Array | bytes]

_TOGETHER = 4


@dataclass(frozen=True)
class Renderer:
    """A renderer holds all that decides a split's samples, except for the records."""

    split: str
    targets: TargetSet
    storage: Storage
    most_rows: int
    seed: int

    @property
    def training(self) -> bool:
        return self.split == TRAIN

    @cached_property
    def _fields(self) -> list[tuple[Field, Callable[[Scene], Array]]]:
        """Return each field with the function that renders it. Each follows those that it needs."""
        targets = self.targets
        image = [(PixelsField("image", self.storage), attrgetter("pixels"))] * targets.has_photo
        plain = [field for kind in targets.kinds for field in kind.fields(self.most_rows)]
        fields: list[tuple[Field, Callable[[Scene], Array]]] = [
            *image,
            *((field, attrgetter(field.name)) for field in plain),
            *((field, target.render) for target in targets.built_in for field in target.fields),
            *((target.field, target.render) for target in targets.own),
        ]
        return sorted(fields, key=lambda pair: bool(pair[0].needs))

    @cached_property
    def layout(self) -> Layout:
        recipe, kind = self.targets.recipe, self.targets.kinds[0]
        size = parse_size(recipe.size) if self.training else evaluation_size(recipe)
        canvas = training_canvas(recipe) if self.training else size
        fields = tuple(field for field, _ in self._fields)
        step = math.lcm(recipe.crop_step, *(field.crop_step for field in fields))
        for_scoring = () if self.training else (kind.truth_member,)
        flip, once = self.targets.setup.flip, recipe.crop is not None
        zoom = self.training and recipe.view.fresh
        layout = Layout(size, canvas, step, flip, kind.flip_axis, fields, for_scoring, once, zoom)
        members = tuple(member.name for member in layout_members(layout))
        return msgspec.structs.replace(layout, members=members)

    def load(
        self, record: Record, counts: Counter[str], known: KnownPhoto | None = None
    ) -> list[Sample]:
        """Return a record's samples, without their photo if it is `known`. Raises BadSample."""
        with naming_memory_errors(record.file):
            return load_samples(
                record, self.targets, self.layout if self.training else None, counts, known
            )

    def render(self, sample: Sample, views: Sequence[int]) -> Iterator[tuple[Scene, Values]]:
        """Yield each view's scene, and a value for each of the layout's members.

        A few views go through each step together, while its code is in the CPU's caches. Users'
        targets may pass values to each other, and so get one view at a time. A sample that
        was loaded without its photo has no values for the image's members, which come first.
        """
        with naming_memory_errors(sample.record.file):
            yield from self._render(sample, views)

    def _render(self, sample: Sample, views: Sequence[int]) -> Iterator[tuple[Scene, Values]]:
        metadata = [_source(sample)]
        if not self.training:
            metadata.append(self.targets.kinds[0].write_truth(sample))
        together = 1 if self.targets.own else _TOGETHER
        for start in range(0, len(views), together):
            scenes = self._scenes(sample, views[start : start + together])
            values: list[Values] = [[] for _ in scenes]
            for encode, render in self._encoders[self._lacks_photo(sample) :]:
                for scene, own in zip(scenes, values, strict=True):
                    own += encode(render(scene))
            for scene, own in zip(scenes, values, strict=True):
                if self.layout.once:
                    own.append(np.array([*scene.canvas, *sample.size], np.uint32))
                yield scene, [*own, scene.to_source[:2], *metadata]

    @cached_property
    def _encoders(self) -> list[tuple[Callable[[Array], Any], Callable[[Scene], Array]]]:
        return [
            (field.encode_tile if self.layout.once or self.layout.zoom else field.encode, render)
            for field, render in self._fields
            if field.stored_members(self.layout)
        ]

    def _lacks_photo(self, sample: Sample) -> bool:
        return self.targets.has_photo and not sample.photo

    def _scenes(self, sample: Sample, views: Sequence[int]) -> list[Scene]:
        canvas, photo = self.layout.canvas, sample.photo
        if self.layout.once:
            canvas = stored_size(self.targets.recipe, sample.size, self.training)
            matrices = [geometry.affine(*np.divide(canvas, sample.size))]
        else:
            matrices = self._matrices(sample, views)
        inverses = np.array([geometry.inverse(matrix) for matrix in matrices])
        inverses.flags.writeable = False
        pixels = self._pixels(photo, matrices, canvas) if photo else None
        scenes, record = [], sample.record
        scene = SceneWithoutPixels if self._lacks_photo(sample) else Scene
        for n, (matrix, to_source) in enumerate(zip(matrices, inverses, strict=True)):
            parts: dict[str, Any] = {"pixels": pixels[n] if pixels else None}
            for kind in self.targets.kinds:
                parts |= kind.move(sample, matrix, to_source, canvas)
            scenes.append(scene(record.file, record.image_id, canvas, to_source, **parts))
        return scenes

    def _pixels(self, photo: Photo, matrices: list[Doubles], canvas: geometry.Size) -> list[Bytes]:
        if self.layout.once:
            return [stored_pixels(photo, canvas, self.training)]
        padding = self.targets.recipe.view.padding
        if not self.training:  # As the Preprocessor does it, which has no kernels.
            return [geometry.warp(photo.pixels, matrix, canvas, padding) for matrix in matrices]
        if (factor := photo.reduction) > 1:
            left, top = photo.overhang
            matrices = [each @ geometry.affine(factor, factor, -left, -top) for each in matrices]
        warped = warp_planes(photo.pixels, matrices, canvas, padding)
        return [planes.transpose(1, 2, 0) for planes in warped]

    def _matrices(self, sample: Sample, views: Sequence[int]) -> list[Doubles]:
        if self.training:
            return self._views.matrices(sample, views)
        box = sample.subject.box if sample.subject else None
        return [evaluation_view(self.targets.recipe, sample.size, box)] * len(views)

    @cached_property
    def _views(self) -> TrainingViews:
        return TrainingViews(self.targets, self.layout, self.seed)


def _source(sample: Sample) -> bytes:
    """Return the member that says where a sample comes from."""
    record, subject = sample.record, sample.subject
    values: dict[str, Any] = {"file": record.file, "image_id": record.image_id, "size": sample.size}
    if subject and subject.detected:
        values["person_box"] = subject.detected
    elif subject:
        values |= {"annotation_id": subject.annotation_id, "annotation": subject.place}
    if (origins := sample.objects.get("origins")) is not None:
        values |= {"annotation_ids": origins[:, 0].tolist(), "annotations": origins[:, 1].tolist()}
    return msgspec.json.encode(values)
