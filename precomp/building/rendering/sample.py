"""From a record to its samples: the decoded image, with its labels in its own pixels."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import msgspec
import numpy as np

from precomp import geometry
from precomp.arrays import Bytes, Doubles
from precomp.images.photos import Photo
from precomp.sources.files.images import read_image
from precomp.sources.masks.decoding import read_label
from precomp.sources.objects.regions import paint, region_mask
from precomp.sources.record import Record, Subject
from precomp.targets.choice import TargetSet
from precomp_schemas.manifest import Layout
from precomp_schemas.recipe import Recipe

OUTSIDE = "boxes dropped for lying outside their image"
CLIPPED = "images with over 1% of their values outside pixels.window"


@dataclass(frozen=True)
class Sample:
    record: Record
    size: geometry.Size
    photo: Photo | None
    people: Doubles
    boxes: Doubles
    labels: Bytes | None
    cameras: list[Bytes]
    ignored: Bytes | None
    subject: Subject | None = None

    @property
    def labelled_size(self) -> geometry.Size:
        """What the source's own labels refer to."""
        return self.record.size or self.size


def load_samples(
    record: Record, choice: TargetSet, training: Layout | None, counts: Counter[str]
) -> list[Sample]:
    """Return a record's samples, and add what had to be changed to `counts`. Raises BadSample.

    A `training` split's images are decoded at a reduced size, where its views allow that.
    """
    recipe = choice.recipe
    tolerance = recipe.labels.colour_tolerance if recipe.labels else 0
    changes: Counter[str] = Counter()
    labels = photo = None
    if record.label:
        labels = read_label(record.label, tolerance, changes)
        record = msgspec.structs.replace(record, size=(labels.shape[1], labels.shape[0]))
    cameras = [read_label(camera, tolerance, changes) for camera in record.cameras]
    if not cameras:
        detail = partial(_largest_scale, record, recipe, training) if training else None
        photo = read_image(record, recipe, detail)
        changes[CLIPPED] = int(photo.clipped > 0.01)
    size = photo.size if photo else record.size
    assert size
    labelled, scale = record.size or size, _label_scale(record, size)

    if record.regions:
        labels = paint(record.regions, labelled, changes)
    ignored = region_mask(record.ignored, labelled) if recipe.loss_mask else None
    if labelled != size:
        labels, ignored = (
            m if m is None else geometry.resize_nearest(m, size) for m in (labels, ignored)
        )
    if ignored is not None:
        ignored.flags.writeable = False  # Every view and target shares it.
    people = np.zeros((0, 0, 3))
    if record.people is not None and choice.rig:
        people = choice.rig.arrange(record.people * (*scale, 1))
    boxes = np.zeros((0, 5))
    if record.boxes is not None:
        boxes = record.boxes * (*scale, *scale, 1)
        boxes[:, :4] = boxes[:, :4].clip(0, size * 2)
        boxes = boxes[(boxes[:, 2:4] > boxes[:, :2]).all(axis=1)]
        changes[OUTSIDE] = len(record.boxes) - len(boxes)

    counts.update(+changes)
    whole = Sample(record, size, photo, people, boxes, labels, cameras, ignored)
    return [
        replace(whole, people=people[n : n + 1], subject=_scaled(subject, *scale))
        for n, subject in enumerate(record.subjects)
    ] or [whole]


def _label_scale(record: Record, size: geometry.Size) -> tuple[float, float]:
    """From the labels' coordinates to those of an image of `size`."""
    width, height = (1, 1) if record.in_shares else record.size or size
    return size[0] / width, size[1] / height


def _largest_scale(record: Record, recipe: Recipe, layout: Layout, size: geometry.Size) -> float:
    boxes = [_scaled(subject, *_label_scale(record, size)).box for subject in record.subjects]
    return geometry.largest_scale(recipe, size, layout.size, layout.canvas, boxes)


def _scaled(subject: Subject, across: float, down: float) -> Subject:
    x, y, width, height = subject.box
    return msgspec.structs.replace(
        subject, box=(x * across, y * down, width * across, height * down)
    )
