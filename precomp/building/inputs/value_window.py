"""Fit the value window of images of more than 8 bits to those images and their labels."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from precomp import geometry
from precomp.annotations.setup import Setup
from precomp.arrays import Array
from precomp.building.inputs.image_sample import decoded, sample
from precomp.images.bands import Levels, UnusableValues, Window, chosen_bands, fit_window, levels
from precomp.images.headers import Header
from precomp.images.photos import BadSample, turned
from precomp.sources.decoder import AnnotationDecoder
from precomp.sources.files.images import applied_orientation
from precomp.sources.record import Record
from precomp.targets.target_set import TargetSet
from precomp.text.formatting import counted
from precomp_schemas.recipe import IGNORE, PixelSettings, Recipe

_DECODED, _OF_EACH_CLASS = 100, 4
"""This many images are measured, and this many more for each class, however rare it is."""
_AROUND_A_JOINT = 2
"""This many pixels on each side of a keypoint belong to its object."""
_LEAST_SHARE = 1 / 8
"""Floats and integers have the same units if each spans this much of their joint range."""


def fit_windows(
    recipe: Recipe, images: Sequence[tuple[Record, Header]]
) -> tuple[PixelSettings, list[str]]:
    """Return the recipe's pixel settings with their windows, and a line of the plan for each.

    Floats get a window of their own if their values have other units than the integers', such as
    0 to 1 or degrees.
    """
    pixels = recipe.pixels
    floats = [each for each in images if each[1].floats]
    integers = [each for each in images if not each[1].floats]
    both = bool(floats and integers)
    fitted = {"window": 0, "float_window": 0}
    own = _measure(integers, recipe) if pixels.window == "auto" else []
    if floats and pixels.float_window == "auto" and (both or pixels.window == "auto"):
        theirs = _measure(floats, recipe)
        window = fit_window(own) if own else pixels.window
        if theirs and window != "auto" and not _alike(window, fit_window(theirs)):
            pixels = replace(pixels, float_window=fit_window(theirs))
            fitted["float_window"] = len(theirs)
        else:
            own += theirs
    if own and pixels.window == "auto":
        pixels, fitted["window"] = replace(pixels, window=fit_window(own)), len(own)

    apart = len(floats) * (pixels.float_window != "auto")
    remarks = [
        f"values {window[0]:.10g} to {window[1]:.10g} become 0 to 255 in {counted(count, 'image')} "
        f"of {kind} (pixels.{key}{f', fitted to {fitted[key]:,} of them' * bool(fitted[key])})"
        for key, window, count, kind in (
            ("window", pixels.window, len(images) - apart, "over 8 bits"),
            ("float_window", pixels.float_window, apart, "floats"),
        )
        if count and window != "auto"
    ]
    return pixels, remarks


def _alike(one: Window, other: Window) -> bool:
    joint = max(one[1], other[1]) - min(one[0], other[0])
    return min(one[1] - one[0], other[1] - other[0]) >= _LEAST_SHARE * joint


def _measure(images: Sequence[tuple[Record, Header]], recipe: Recipe) -> list[Levels]:
    orientations = {record.path: header.orientation for record, header in images}
    by_class = defaultdict(list)
    for record, _ in images:
        boxed = () if record.boxes is None else record.boxes[:, 4].tolist()
        for number in {*boxed, *(region.label for region in record.regions)}:
            by_class[number].append(record)
    rare_first = sorted(by_class.items(), key=lambda item: (len(item[1]), item[0]))
    chosen = [r for _, records in rare_first for r in sample(records, _OF_EACH_CLASS)][:_DECODED]
    chosen += sample((record for record, _ in images), _DECODED)
    found = []
    for record, stored in decoded({record.path: record for record in chosen}.values()):
        size = stored.shape[1], stored.shape[0]
        turn = applied_orientation(record, recipe, size, orientations[record.path])
        with suppress(UnusableValues):
            values = turned(chosen_bands(stored, recipe.pixels.bands), turn)
            found.append(levels(values, _objects(values, record, recipe)))
    return [each for each in found if each]


def _objects(values: Array, record: Record, recipe: Recipe) -> Iterator[Array]:
    """Yield the `(pixels, bands)` values of each box, joint, and class of a label image."""
    size = values.shape[1], values.shape[0]
    scale = np.divide(size, (1, 1) if record.in_shares else record.size or size)
    boxes = [] if record.boxes is None else list(record.boxes[:, :4].reshape(-1, 2, 2) * scale)
    outlined = [each.box for each in record.regions if each.box] + [s.box for s in record.subjects]
    boxes += [np.reshape(box, (2, 2)).cumsum(axis=0) * scale for box in outlined]
    if record.people is not None:
        joints = record.people[record.people[..., 2] > 0][:, :2] * scale
        boxes += [np.stack([xy - _AROUND_A_JOINT, xy + _AROUND_A_JOINT]) for xy in joints]
    for box in boxes:
        (left, top), (right, bottom) = np.rint(box.clip(0, size)).astype(int)
        yield values[top:bottom, left:right].reshape(-1, values.shape[2])
    if record.label:
        with suppress(BadSample):
            kind = TargetSet(Setup(recipe)).kinds[0]
            labels = kind.read_files(record, AnnotationDecoder())[1]["labels"]
            labels = geometry.resize_nearest(labels, size)
            pixels = np.bincount(labels.ravel())
            for number in set(np.flatnonzero(pixels).tolist()) - {IGNORE, int(pixels.argmax())}:
                yield values[labels == number]
