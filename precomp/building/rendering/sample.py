"""A record is decoded into its samples: the photo, with annotations in the photo's own pixels."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from precomp import geometry
from precomp.annotations.sample import PixelsNeeded, Sample, label_scale
from precomp.images.framing import stored_size
from precomp.sources.decoder import AnnotationDecoder
from precomp.sources.files.images import read_image
from precomp.sources.record import Record, Subject
from precomp.targets.target_set import TargetSet
from precomp_schemas.fixes import CLIPPED_IMAGES
from precomp_schemas.manifest import Layout
from precomp_schemas.recipe import Recipe

_CLIPPED_SHARE = 0.01


class KnownPhoto(msgspec.Struct, frozen=True, array_like=True):
    """This is what an earlier build learned by decoding a record's photo."""

    size: geometry.Size
    declared_size: geometry.Size | None
    """The record gave this size, which decides whether the photo is turned or refused."""
    clipped: bool


def known_photo(sample: Sample) -> KnownPhoto:
    clipped = bool(sample.photo and sample.photo.clipped > _CLIPPED_SHARE)
    return KnownPhoto(sample.size, sample.record.size, clipped)


def load_samples(
    record: Record,
    targets: TargetSet,
    training: Layout | None,
    fixes: Counter[str],
    known: KnownPhoto | None = None,
) -> list[Sample]:
    """Return a record's samples, and add what had to be changed to `fixes`. Raises BadSample.

    A `training` split's images are decoded at a reduced size, where its views allow that. A
    photo that is `known` is not read, and PixelsNeeded is raised if it would have to be.
    """
    decoder, photo = AnnotationDecoder(), None
    images: dict[str, Any] = {}
    for kind in targets.kinds:
        record, found = kind.read_files(record, decoder)
        images |= found
    if known:
        if known.declared_size != record.size:
            raise PixelsNeeded
        decoder.fixes[CLIPPED_IMAGES] = int(known.clipped)
    elif targets.has_photo:
        detail = partial(_largest_scale, record, targets.recipe, training) if training else None
        photo = read_image(record, targets.recipe, detail)
        decoder.fixes[CLIPPED_IMAGES] = int(photo.clipped > _CLIPPED_SHARE)
    size = photo.size if photo else known.size if known else record.size
    assert size
    whole = Sample(record, size, photo, images)
    for kind in targets.kinds:
        kind.load(whole, decoder)
    fixes.update(+decoder.fixes)

    def rows(which: Any, subject: Subject | None) -> Sample:
        objects = {name: array[which] for name, array in whole.objects.items()}
        return replace(whole, objects=objects, subject=subject)

    if record.subjects:
        return [rows(slice(n, n + 1), each) for n, each in enumerate(_subjects(record, size))]
    return [whole if whole.usable is None else rows(whole.usable, None)]


def _largest_scale(record: Record, recipe: Recipe, layout: Layout, size: geometry.Size) -> float:
    if layout.once:
        return max(stored_size(recipe, size, training=True)) / max(size)
    boxes = [subject.box for subject in _subjects(record, size)]
    return geometry.largest_scale(recipe, size, layout.size, layout.canvas, boxes)


def _subjects(record: Record, size: geometry.Size) -> list[Subject]:
    """Return the record's subjects, with their boxes in an image of `size`."""
    factors = label_scale(record, size) * 2
    return [
        msgspec.structs.replace(
            each, box=tuple(a * b for a, b in zip(each.box, factors, strict=True))
        )
        for each in record.subjects
    ]
