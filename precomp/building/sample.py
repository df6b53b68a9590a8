"""From a record to the stored members of each of its views."""

from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np

from precomp import geometry
from precomp.arrays import Array, Bytes, Doubles
from precomp.draws import uniform
from precomp.sources.images import read_image
from precomp.sources.record import Record
from precomp.sources.regions import region_mask
from precomp.sources.splits import TRAIN
from precomp.store.encoding import encode_field
from precomp.store.members import sample_members
from precomp.targets.choice import choose_targets
from precomp.targets.scene import Scene, Target
from precomp.targets.skeleton import Rig
from precomp_schemas.manifest import Field, Layout, Storage
from precomp_schemas.recipe import Recipe, parse_size


@dataclass(frozen=True)
class Sample:
    """A decoded image, with its labels in its own pixels."""

    record: Record
    pixels: Bytes
    people: Doubles
    anchors: list[tuple[float, float]]
    ignored: Bytes | None
    notes: tuple[bytes, ...]
    """The JSON members, which every view shares."""


@dataclass(frozen=True)
class Renderer:
    """All that decides a split's samples, but for the records."""

    split: str
    recipe: Recipe
    rig: Rig
    storage: Storage
    most_people: int
    seed: int

    @property
    def training(self) -> bool:
        return self.split == TRAIN

    @cached_property
    def targets(self) -> tuple[Target, ...]:
        return choose_targets(self.recipe, self.rig, self.storage, self.most_people)

    @cached_property
    def layout(self) -> Layout:
        recipe = self.recipe
        size = parse_size(recipe.size if self.training else recipe.eval.size or recipe.size)
        margin = recipe.margin if self.training else 0
        canvas = size[0] + margin, size[1] + margin
        fields: tuple[Field, ...] = tuple(target.field for target in self.targets)
        members = sample_members(fields, canvas, with_annotations=not self.training)
        flip = self.rig.partners is not None
        return Layout(size, canvas, recipe.crop_step, flip, fields, tuple(m.name for m in members))

    def load(self, record: Record) -> Sample:
        """Raises BadSample."""
        pixels = read_image(record, self.recipe)
        height, width = pixels.shape[:2]
        labelled = record.size or (width, height)
        people = self.rig.arrange(record.people * (width / labelled[0], height / labelled[1], 1))
        seen = people[..., 2:] > 0
        anchors = (people[..., :2] * seen).sum(axis=1) / seen.sum(axis=1)
        ignored = region_mask(record.ignored, labelled) if self.recipe.loss_mask else None
        if ignored is not None and labelled != (width, height):
            ignored = geometry.resize_nearest(ignored, (width, height))
        source = {"file": record.file, "image_id": record.image_id, "size": (width, height)}
        notes = [msgspec.json.encode(source)]
        if not self.training:
            labels = {"size": labelled, "annotations": msgspec.Raw(record.annotations)}
            notes.append(msgspec.json.encode(labels))
        return Sample(record, pixels, people, anchors.tolist(), ignored, tuple(notes))

    def render(self, sample: Sample, view: int) -> list[Array | bytes]:
        """A value for each of the layout's members."""
        canvas = self.layout.canvas
        matrix = self._draw(sample, view)
        scene = Scene(
            canvas,
            geometry.inverse(matrix),
            geometry.warp(sample.pixels, matrix, canvas),
            geometry.move_keypoints(sample.people, matrix),
            sample.ignored,
        )
        values: list[Array | bytes] = []
        for field, target in zip(self.layout.fields, self.targets, strict=True):
            values += encode_field(field, target.render(scene))
        return [*values, np.asarray(scene.to_source[:2]), *sample.notes]

    def _draw(self, sample: Sample, view: int) -> Doubles:
        size = sample.pixels.shape[1], sample.pixels.shape[0]
        if not self.training:
            return geometry.whole_view(size, self.layout.canvas)
        record = sample.record
        identity = record.file if record.image_id is None else str(record.image_id)
        draws = uniform(geometry.VIEW_DRAWS, "view", self.seed, view, self.split, identity)
        return geometry.training_view(
            size,
            self.layout.size,
            self.layout.canvas,
            self.recipe.view,
            sample.anchors,
            draws.tolist(),
            plain=view == 0,
        )
