import json

import numpy as np
import pytest

from precomp.geometry import resize_nearest
from precomp.images.masks import Mask
from precomp.sources.objects.outlines import object_mask
from tests.stored import coco_pixels, rle


def whole(mask, size):
    image = np.zeros(size[::-1], bool)
    if mask:
        height, width = mask.pixels.shape
        image[mask.top : mask.top + height, mask.left : mask.left + width] = mask.pixels
    return image


def decode(outline, size):
    return object_mask(json.dumps(outline).encode(), size, in_shares=False)


def test_polygons_and_rle_give_the_pixels_of_pycocotools():
    random = np.random.default_rng(0)
    for _ in range(200):
        size = tuple(random.integers(5, 200, 2).tolist())
        corner, reach = random.uniform(-0.2, 0.8, 2), random.uniform(0.05, 1)
        points = (corner + reach * random.random((random.integers(1, 3), 5, 2))) * size
        polygons = points.round(2).reshape(len(points), -1).tolist()
        expected = coco_pixels(polygons, *size)
        for outline in polygons, rle(expected), rle(expected.astype(int), compressed=False):
            np.testing.assert_array_equal(whole(decode(outline, size), size), expected)


@pytest.mark.parametrize(
    "outline",
    [
        *(None, [], [[]], "text", [[1, 2, 3, 4]], [[0, 0, 5, 0, 5, 5, 1]], [[0, 0, 1e9, 0, 5, 5]]),
        [[20, 20, 30, 20, 30, 30]],
        *({"size": [8, 9], "counts": counts} for counts in ([72], [0, 71], [-1, 73], "", "é", "o")),
        {"size": [9, 8], "counts": [0, 72]},
        {"size": [8, 9], "counts": [[0, 72]]},
    ],
)
def test_a_malformed_or_empty_outline_gives_no_mask(outline):
    assert decode(outline, (9, 8)) is None


def test_a_resized_mask_is_the_nearest_pixel_of_its_whole_image_and_never_empty():
    random = np.random.default_rng(1)
    for _ in range(300):
        image, size = (tuple(random.integers(20, 90, 2).tolist()) for _ in range(2))
        pixels = random.random(random.integers(1, 10, 2)) < 0.7
        pixels[0, 0] = True
        mask = Mask(pixels, *random.integers(0, 11, 2).tolist())
        found = whole(mask.resized(image, size), size)
        expected = resize_nearest(whole(mask, image), size)
        assert (found == expected).all() if expected.any() else found.sum() == 1
