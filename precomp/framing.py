"""How a photo is framed when nothing is random: in evaluation splits, and in inference."""

from precomp import geometry
from precomp.arrays import Doubles
from precomp.geometry import Box, Size
from precomp_schemas.recipe import Recipe, parse_size


def evaluation_size(recipe: Recipe) -> Size:
    return parse_size(recipe.eval.size or recipe.size)


def evaluation_view(recipe: Recipe, image: Size, box: Box | None) -> Doubles:
    """From the photo to the network's input. `box` is the person's, in one-person recipes."""
    size = evaluation_size(recipe)
    if recipe.view.fit == "crop":
        return geometry.centre_crop(image, size)
    if box and recipe.person:
        return geometry.person_view(box, recipe.person.padding, size, size, geometry.Draw())
    return geometry.whole_view(image, size)
