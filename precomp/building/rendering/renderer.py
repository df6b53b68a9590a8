"""From a sample to the stored members of each of its views."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from precomp import geometry
from precomp.arrays import Array, Bytes, Doubles
from precomp.building.rendering.metadata import note
from precomp.building.rendering.sample import Sample, load_samples
from precomp.draws import uniform
from precomp.images.framing import evaluation_size, evaluation_view
from precomp.images.photos import Photo, naming_memory_errors
from precomp.images.warp import warp_planes
from precomp.sources.record import Record
from precomp.sources.splits.names import TRAIN
from precomp.store.encoding import encode_field
from precomp.store.members import ANNOTATIONS, SOURCE_LABELS, TO_SOURCE, sample_members
from precomp.targets import labels
from precomp.targets.choice import TargetSet
from precomp.targets.scene import Scene, Target
from precomp_schemas.manifest import Layout, MapsField, Storage, StoredField
from precomp_schemas.recipe import parse_size

Values = list[Array | bytes]

_TOGETHER = 4


@dataclass(frozen=True)
class Renderer:
    """All that decides a split's samples, but for the records."""

    split: str
    choice: TargetSet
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
        """Return a record's samples. Raises BadSample."""
        with naming_memory_errors(record.file):
            return load_samples(record, self.choice, self.layout if self.training else None, counts)

    def render(self, sample: Sample, views: Sequence[int]) -> Iterator[tuple[Scene, Values]]:
        """Yield each view's scene, and a value for each of the layout's members.

        A few views go through each step together, while its code is in the CPU's caches. Users'
        targets may pass values to each other, and so get one view at a time.
        """
        with naming_memory_errors(sample.record.file):
            yield from self._render(sample, views)

    def _render(self, sample: Sample, views: Sequence[int]) -> Iterator[tuple[Scene, Values]]:
        members = self.layout.members
        notes = [note(member, sample) for member in members[members.index(TO_SOURCE) + 1 :]]
        together = 1 if self.choice.own else _TOGETHER
        for start in range(0, len(views), together):
            scenes = self._scenes(sample, views[start : start + together])
            values: list[Values] = [[] for _ in scenes]
            for field, target in self.targets:
                for scene, own in zip(scenes, values, strict=True):
                    own += encode_field(field, target.render(scene))
            for scene, own in zip(scenes, values, strict=True):
                yield scene, [*own, scene.to_source[:2], *notes]

    def _scenes(self, sample: Sample, views: Sequence[int]) -> list[Scene]:
        canvas, photo = self.layout.canvas, sample.photo
        matrices = self._matrices(sample, views)
        inverses = np.array([geometry.inverse(matrix) for matrix in matrices])
        inverses.flags.writeable = False
        pixels = self._pixels(photo, matrices) if photo else None
        keypoints = [geometry.move_keypoints(sample.people, matrix) for matrix in matrices]
        boxes = [geometry.move_boxes(sample.boxes, matrix) for matrix in matrices]

        def cropped(ids: Bytes) -> Bytes:
            middle = geometry.centre_crop((ids.shape[1], ids.shape[0]), canvas)
            return labels.encode(ids, geometry.inverse(middle), canvas)

        return [
            Scene(
                sample.record.file,
                sample.record.image_id,
                canvas,
                to_source,
                pixels[n] if pixels else None,
                keypoints[n],
                boxes[n],
                None if sample.labels is None else labels.encode(sample.labels, to_source, canvas),
                np.stack(list(map(cropped, sample.cameras))) if sample.cameras else None,
                sample.ignored,
            )
            for n, to_source in enumerate(inverses)
        ]

    def _pixels(self, photo: Photo, matrices: list[Doubles]) -> list[Bytes]:
        canvas = self.layout.canvas
        if not self.training:  # As the Preprocessor does it, which has no kernels.
            return [geometry.warp(photo.pixels, matrix, canvas) for matrix in matrices]
        if (factor := photo.reduction) > 1:
            left, top = photo.overhang
            matrices = [each @ geometry.affine(factor, factor, -left, -top) for each in matrices]
        return [planes.transpose(1, 2, 0) for planes in warp_planes(photo.pixels, matrices, canvas)]

    def _matrices(self, sample: Sample, views: Sequence[int]) -> list[Doubles]:
        recipe, subject = self.choice.recipe, sample.subject
        size, canvas = self.layout.size, self.layout.canvas
        if not self.training:
            box = subject.box if subject else None
            return [evaluation_view(recipe, sample.size, box)] * len(views)
        if recipe.view.fit == "crop":
            return [geometry.centre_crop(sample.size, canvas)] * len(views)
        draws = [self._draw(sample, view) for view in views]
        if subject and recipe.person:
            padding = recipe.person.padding
            return [geometry.person_view(subject.box, padding, size, canvas, d) for d in draws]
        seen = sample.people[..., 2:] > 0
        anchors = ((sample.people[..., :2] * seen).sum(axis=1) / seen.sum(axis=1)).tolist()
        return [
            geometry.window_view(sample.size, size, canvas, recipe.view.fit, anchors, draw)
            for draw in draws
        ]

    def _draw(self, sample: Sample, view: int) -> geometry.Draw:
        record, subject = sample.record, sample.subject
        image = record.file if record.image_id is None else str(record.image_id)
        identity = (self.split, image, subject.place) if subject else (self.split, image)
        draws = uniform(geometry.VIEW_DRAWS, "view", self.seed, view, *identity)
        return geometry.draw_view(self.choice.recipe.view, draws.tolist(), plain=view == 0)
