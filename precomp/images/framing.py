"""Evaluation splits and inference frame a photo in the same way, with nothing random."""

import math
from collections.abc import Sequence

import numpy as np

from precomp import geometry
from precomp.arrays import Doubles
from precomp.geometry import Box, Size
from precomp_schemas.recipe import MAX_CANVAS, Recipe, parse_size


def evaluation_size(recipe: Recipe) -> Size:
    size = recipe.eval.size
    return parse_size(size if size and size != "auto" else recipe.size)


def evaluation_view(recipe: Recipe, image: Size, box: Box | None) -> Doubles:
    """Return the matrix from the photo to the network's input.

    `box` is the person's, in one-person recipes.
    """
    size = evaluation_size(recipe)
    if recipe.view.fit == "crop":
        return geometry.centre_crop(image, size)
    if box and recipe.person:
        return geometry.person_view(box, recipe.person.padding, size, size, geometry.Draw())
    if recipe.version == 1:  # Those datasets centred the image exactly, even between pixels.
        scale = min(size[0] / image[0], size[1] / image[1])
        left, top = ((room - scale * side) / 2 for room, side in zip(size, image, strict=True))
        return geometry.affine(scale, scale, left, top)
    return geometry.whole_view(image, size, recipe.eval.short_side)


def fit_evaluation_size(recipe: Recipe, images: Sequence[Size]) -> tuple[Size, int | None]:
    """Return an `eval.size` and `eval.short_side` that show `images` at a training scale.

    That is the scale in `view.scale` that is nearest to 1. So that a few panoramas do not pad all
    the rest, a tenth of the images may be smaller, and a hundredth below the range of training.
    """
    output, (low, high) = parse_size(recipe.size), recipe.view.scale
    zoom = min(max(1.0, low), high)
    sides, short_side = np.array(output) * zoom, None
    if recipe.view.fit == "short":
        short_side = min(max(round(min(output) * zoom), 1), MAX_CANVAS)
        shapes = np.array([np.divide(size, min(size)) for size in images or [output]])
        most, nearly_all = np.quantile(shapes, (0.9, 0.99), axis=0, method="higher")
        sides = np.max([most * short_side, nearly_all * min(output) * low, output], axis=0)
    # A network that halves its input five times needs multiples of 32, if the output has them.
    step = math.lcm(math.gcd(32, *output), recipe.crop_step, recipe.stride)
    width, height = (min(math.ceil(round(side) / step), MAX_CANVAS // step) for side in sides)
    return (max(width, 1) * step, max(height, 1) * step), short_side
