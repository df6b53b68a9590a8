"""From a sample to the stored members of each of its views."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from precomp import geometry
from precomp.arrays import Array, Bytes, Doubles
from precomp.building.notes import note
from precomp.building.sample import Sample, load_samples
from precomp.draws import uniform
from precomp.framing import evaluation_size, evaluation_view
from precomp.sources.record import Record
from precomp.sources.splits import TRAIN
from precomp.store.encoding import encode_field
from precomp.store.members import ANNOTATIONS, SOURCE_LABELS, TO_SOURCE, sample_members
from precomp.targets import labels
from precomp.targets.choice import Choice
from precomp.targets.scene import Scene, Target
from precomp_schemas.manifest import Layout, MapsField, Storage, StoredField
from precomp_schemas.recipe import parse_size


@dataclass(frozen=True)
class Renderer:
    """All that decides a split's samples, but for the records."""

    split: str
    choice: Choice
    storage: Storage
    most_rows: int
    seed: int

    @property
    def training(self) -> bool:
        return self.split == TRAIN

    @cached_property
    def targets(self) -> list[tuple[StoredField, Target]]:
        return [(each.field, each) for each in self.choice.targets(self.storage, self.most_rows)]

    @cached_property
    def layout(self) -> Layout:
        choice, recipe = self.choice, self.choice.recipe
        size = parse_size(recipe.size) if self.training else evaluation_size(recipe)
        margin = recipe.margin if self.training else 0
        canvas = size[0] + margin, size[1] + margin
        fields = (*(field for field, _ in self.targets), *choice.derived_fields())
        step = math.lcm(recipe.crop_step, *(f.stride for f in fields if isinstance(f, MapsField)))
        for_scoring = () if self.training else (SOURCE_LABELS if recipe.labels else ANNOTATIONS,)
        members = tuple(member.name for member in sample_members(fields, canvas, for_scoring))
        return Layout(size, canvas, step, choice.flip, choice.flip_axis, fields, members)

    def load(self, record: Record, counts: Counter[str]) -> list[Sample]:
        """Raises BadSample."""
        return load_samples(record, self.choice, counts)

    def render(self, sample: Sample, view: int) -> list[Array | bytes]:
        return self.encode(sample, self.scene(sample, view))

    def encode(self, sample: Sample, scene: Scene) -> list[Array | bytes]:
        """A value for each of the layout's members."""
        values: list[Array | bytes] = []
        for field, target in self.targets:
            values += encode_field(field, target.render(scene))
        notes = self.layout.members[self.layout.members.index(TO_SOURCE) + 1 :]
        return [*values, scene.to_source[:2], *(note(member, sample) for member in notes)]

    def scene(self, sample: Sample, view: int) -> Scene:
        canvas = self.layout.canvas
        matrix = self._matrix(sample, view)
        to_source = geometry.inverse(matrix)
        to_source.flags.writeable = False

        def cropped(ids: Bytes) -> Bytes:
            middle = geometry.centre_crop((ids.shape[1], ids.shape[0]), canvas)
            return labels.encode(ids, geometry.inverse(middle), canvas)

        return Scene(
            sample.record.file,
            sample.record.image_id,
            canvas,
            to_source,
            None if sample.pixels is None else geometry.warp(sample.pixels, matrix, canvas),
            geometry.move_keypoints(sample.people, matrix),
            geometry.move_boxes(sample.boxes, matrix),
            None if sample.labels is None else labels.encode(sample.labels, to_source, canvas),
            np.stack(list(map(cropped, sample.cameras))) if sample.cameras else None,
            sample.ignored,
        )

    def _matrix(self, sample: Sample, view: int) -> Doubles:
        recipe, record, subject = self.choice.recipe, sample.record, sample.subject
        size, canvas = self.layout.size, self.layout.canvas
        if not self.training:
            return evaluation_view(recipe, sample.size, subject.box if subject else None)
        if recipe.view.fit == "crop":
            return geometry.centre_crop(sample.size, canvas)
        image = record.file if record.image_id is None else str(record.image_id)
        identity = (self.split, image, subject.place) if subject else (self.split, image)
        draws = uniform(geometry.VIEW_DRAWS, "view", self.seed, view, *identity)
        draw = geometry.draw_view(recipe.view, draws.tolist(), plain=view == 0)
        if subject and recipe.person:
            return geometry.person_view(subject.box, recipe.person.padding, size, canvas, draw)
        seen = sample.people[..., 2:] > 0
        anchors = (sample.people[..., :2] * seen).sum(axis=1) / seen.sum(axis=1)
        return geometry.window_view(
            sample.size, size, canvas, recipe.view.fit, anchors.tolist(), draw
        )
