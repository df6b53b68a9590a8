"""`yolo.anchors = "auto"` clusters the training boxes' shapes by k-means on their IoU."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from precomp import geometry
from precomp.arrays import Doubles
from precomp.draws import uniform
from precomp.errors import DataError
from precomp.images.photos import BadSample
from precomp.targets.target import ImageSize
from precomp_schemas.recipe import Recipe, parse_size

if TYPE_CHECKING:
    from precomp.sources.record import Record

DEFAULT_ANCHORS = np.array(
    [
        [1.3221, 1.73145],
        [3.19275, 4.00944],
        [5.05587, 8.09892],
        [9.47112, 4.84053],
        [11.2364, 10.0071],
    ]
)
"""These are the anchors of the recipe yolov2."""
_MOST_IMAGES, _MOST_BOXES = 4000, 20_000
"""A larger sample would cost time, and hardly move five anchors."""
_STARTS, _STEPS = 8, 40


def with_fitted_anchors(
    recipe: Recipe, records: Sequence["Record"], image_size: ImageSize
) -> tuple[Recipe, str]:
    """Return the recipe with numbers in place of "auto", and a line about them for the plan."""
    assert recipe.yolo
    shapes, defaults = box_shapes(recipe, records, image_size), DEFAULT_ANCHORS
    if not len(shapes):
        raise DataError(
            "yolo.anchors=auto fits anchors to the boxes of the train split, and there are none. "
            "Add them, or give the anchors as pairs."
        )
    anchors = fit_anchors(shapes, defaults)
    pairs = tuple((width, height) for width, height in anchors.tolist())
    fitted, before = mean_iou(shapes, anchors), mean_iou(shapes, defaults)
    return replace(recipe, yolo=replace(recipe.yolo, anchors=pairs)), (
        f"anchors fitted to {len(shapes):,} training boxes: "
        f"{', '.join(f'{width:g}x{height:g}' for width, height in pairs)} cells. Their mean IoU is "
        f"{fitted:.3f}, and the default anchors' {before:.3f}"
    )


def box_shapes(recipe: Recipe, records: Sequence["Record"], image_size: ImageSize) -> Doubles:
    """Return `(N, 2)` widths and heights in cells, at the scale of view 0, sorted by area."""
    boxed = sorted(
        (r for r in records if r.boxes is not None and len(r.boxes)), key=lambda r: r.file
    )
    output, shapes = parse_size(recipe.size), [np.zeros((0, 2))]
    fit, (low, high) = recipe.ranges.fit, recipe.ranges.scale
    draw = geometry.Draw(low + 0.5 * (high - low))
    for record in boxed[:: -(-len(boxed) // _MOST_IMAGES) or 1]:
        assert record.boxes is not None
        try:
            size = record.size or image_size(record, recipe)
        except BadSample:  # The build lists it.
            continue
        if fit == "crop":
            matrix = geometry.centre_crop(size, output)
        elif fit == "none":
            matrix = geometry.affine(draw.scale, draw.scale)
        else:
            matrix = geometry.window_view(size, output, output, fit, (), draw)
        corners = (record.boxes[:, :4] * (size * 2 if record.in_shares else 1)).clip(0, size * 2)
        sides = (corners[:, 2:] - corners[:, :2]) * matrix.diagonal()[:2]
        shapes.append(np.minimum(sides, output) / recipe.stride)  # No crop holds more.
    found = np.concatenate(shapes)
    found = found[(found > 0).all(axis=1)]
    found = found[np.lexsort((found[:, 0], found.prod(axis=1)))]
    return found[:: -(-len(found) // _MOST_BOXES) or 1]


def fit_anchors(shapes: Doubles, defaults: Doubles) -> Doubles:
    """Return as many anchors as `defaults` has, or as there are shapes, from small to large.

    The defaults are one of the starts, so no fit is worse than they are.
    """
    best = np.unique(_rounded(shapes), axis=0)
    if len(best) > len(defaults):
        starts = [defaults, *(_initial_anchors(shapes, len(defaults), n) for n in range(_STARTS))]
        best = max((_refined(shapes, start) for start in starts), key=lambda a: mean_iou(shapes, a))
    ordered: Doubles = best[np.argsort(best.prod(axis=1), kind="stable")]
    return ordered


def mean_iou(shapes: Doubles, anchors: Doubles) -> float:
    """Return the mean IoU of each shape with the anchor that fits it best."""
    return float(_ious(shapes, anchors).max(axis=0).mean())


def _ious(shapes: Doubles, anchors: Doubles) -> Doubles:
    """Return `(anchors, shapes)` IoUs, as if all boxes had the same centre."""
    (widths, heights), (wide, tall) = shapes.T, anchors.T[..., None]
    shared = np.minimum(widths, wide) * np.minimum(heights, tall)
    ious: Doubles = shared / (widths * heights + wide * tall - shared)
    return ious


def _rounded(shapes: Doubles) -> Doubles:
    return np.maximum(shapes.round(3), 0.001)


def _initial_anchors(shapes: Doubles, count: int, start: int) -> Doubles:
    """Draw starting anchors by k-means++, which favours shapes that earlier ones fit badly."""
    chosen: list[int] = []
    weights = np.ones(len(shapes))
    for draw in uniform(count, "anchors", start):
        chosen.append(int(np.searchsorted(weights.cumsum(), draw * weights.sum())))
        weights = (1 - _ious(shapes, shapes[chosen]).max(axis=0)) ** 2
    return _rounded(shapes[np.minimum(chosen, len(shapes) - 1)])


def _refined(shapes: Doubles, anchors: Doubles) -> Doubles:
    """Move each anchor to the median of its shapes repeatedly, and return the best set seen."""
    best, highest = anchors, 0.0
    for _ in range(_STEPS):
        ious = _ious(shapes, anchors)
        if (mean := float(ious.max(axis=0).mean())) > highest:
            best, highest = anchors, mean
        owners, moved = ious.argmax(axis=0), anchors.copy()
        for n in np.unique(owners):
            moved[n] = _rounded(np.median(shapes[owners == n], axis=0))
        if (moved == anchors).all():
            break
        anchors = moved
    return best
