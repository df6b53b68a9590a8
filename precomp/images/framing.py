"""Evaluation splits and inference frame a photo alike, and a recipe decides its stored size."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from precomp import geometry
from precomp.arrays import Bytes, Doubles
from precomp.geometry import Box, Size
from precomp.images.photos import Photo
from precomp_schemas.recipe import MAX_CANVAS, MAX_SIDE, Recipe, parse_size


def training_canvas(recipe: Recipe) -> Size:
    """Return the size of a stored view. With `view.fresh`, it holds the widest window."""
    width, height = parse_size(recipe.size)
    if recipe.view.fresh:
        widest, down = max(recipe.view.scale[1], 1), recipe.crop_step
        across = math.lcm(down, 32)  # Its pixels are stored in cells of this width.
        width = math.ceil(round(width * widest, 6) / across) * across
        height = math.ceil(round(height * widest, 6) / down) * down
    return width + recipe.margin, height + recipe.margin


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
        padding, inset = recipe.person.padding, recipe.window_inset
        return geometry.person_view(box, padding, size, size, geometry.Draw(), inset)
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
    output, (low, high) = parse_size(recipe.size), recipe.ranges.scale
    zoom = min(max(1.0, low), high)
    sides, short_side = np.array(output) * zoom, None
    if recipe.ranges.fit == "short":
        short_side = min(max(round(min(output) * zoom), 1), MAX_CANVAS)
        shapes = np.array([np.divide(size, min(size)) for size in images or [output]])
        most, nearly_all = np.quantile(shapes, (0.9, 0.99), axis=0, method="higher")
        sides = np.max([most * short_side, nearly_all * min(output) * low, output], axis=0)
    # A network that halves its input five times needs multiples of 32, if the output has them.
    step = math.lcm(math.gcd(32, *output), recipe.crop_step, recipe.stride)
    width, height = (min(math.ceil(round(side) / step), MAX_CANVAS // step) for side in sides)
    return (max(width, 1) * step, max(height, 1) * step), short_side


def stored_size(recipe: Recipe, image: Size, training: bool) -> Size:
    """Return the size at which an image is stored once: the largest that its split shows it at."""
    if longest := recipe.pixels.longest_side:
        scale = longest / max(image)
    else:
        scale = _training_scale(recipe, image) if training else _evaluation_scale(recipe, image)
    scale = min(scale, 1.0, MAX_SIDE / max(image))
    return max(round(image[0] * scale), 1), max(round(image[1] * scale), 1)


def stored_pixels(photo: Photo, size: Size, training: bool) -> Bytes:
    """Return the whole photo as `(H, W, 3)` of `size`, filtered so that it does not alias.

    A training image is resized again by the loader, so its filter is one that adds no blur.
    """
    if size == photo.size and photo.reduction == 1:
        return photo.pixels
    (left, top), (width, height) = photo.overhang, photo.size
    x1, y1, x2, y2 = (edge / photo.reduction for edge in (left, top, left + width, top + height))
    method = Image.Resampling.BICUBIC if training else Image.Resampling.BILINEAR
    return np.asarray(Image.fromarray(photo.pixels).resize(size, method, (x1, y1, x2, y2)))


def _training_scale(recipe: Recipe, image: Size) -> float:
    crop, size = recipe.crop, parse_size(recipe.size)
    assert crop
    if crop.area:
        side = math.sqrt(crop.area[0] * image[0] * image[1])
        return max(size[0] / math.sqrt(crop.aspect[0]), size[1] * math.sqrt(crop.aspect[1])) / side
    stretch = math.sqrt(max(crop.aspect[1], 1 / crop.aspect[0]))
    return _fitted_scale(crop.fit, size, image) * crop.scale[1] * stretch


def _evaluation_scale(recipe: Recipe, image: Size) -> float:
    assert recipe.crop
    fit, short_side = recipe.crop.evaluation_fit, recipe.eval.short_side
    scale = _fitted_scale(fit, evaluation_size(recipe), image)
    if not short_side or fit == "none":
        return scale
    return min(scale, short_side / min(image)) if fit == "long" else short_side / min(image)


def _fitted_scale(fit: str, size: Size, image: Size) -> float:
    if fit == "long":
        return min(size[0] / image[0], size[1] / image[1])
    return min(size) / min(image) if fit == "short" else 1.0
