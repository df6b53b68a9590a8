import math
from functools import partial

import numpy as np
import pytest
from PIL import Image

from precomp import geometry
from precomp.recipes import load_recipe
from tests.datasets import build, document, in_source, loader, person, write


@pytest.mark.parametrize("scale", [0.25, 1, 3])
@pytest.mark.parametrize("rotation", [0, 30])
def test_a_marker_lands_on_its_keypoint(tmp_path, scale, rotation):
    width, height = round(160 / scale), round(128 / scale)
    random = np.random.default_rng(0)
    points = (random.uniform(0.45, 0.55, (6, 2)) * (width, height)).round(2)
    values = document(len(points))
    values["annotations"] = [
        person(n + 1, [*p, 2] + [0] * 12) for n, p in enumerate(points.tolist())
    ]
    for image in values["images"]:
        image["width"], image["height"] = width, height
    file = write(tmp_path / "data" / "labels.json", values)
    x, y = np.meshgrid(np.arange(width), np.arange(height))  # COCO counts pixel indices.
    for n, (px, py) in enumerate(points):
        marker = np.exp(-((x - px) ** 2 + (y - py) ** 2) / (2 * (4 / scale) ** 2))
        Image.fromarray(np.rint(128 + 127 * marker).astype("u1")).save(file.parent / f"{n + 1}.png")
    settings = {
        "size": "128x128",
        "margin": 32,
        "view.fit": "short",
        "view.scale": 1,
        "view.stretch": 1,
    }
    out = build(file, tmp_path / "out", views=2, set=settings | {"view.rotation": rotation})

    batches, flips = loader(out), set()
    centres = np.arange(128) + 0.5
    for batch in (batch for _ in range(4) for batch in batches):
        area = abs(np.linalg.det(batch["to_source"][..., :2]))
        np.testing.assert_allclose(area**-0.5, scale, rtol=0.01)
        weights = batch["image"][:, 0] - 128.0
        found = np.stack([weights.sum(1) @ centres, weights.sum(2) @ centres], axis=1)
        found /= weights.sum((1, 2))[:, None]
        assert np.hypot(*(found - batch["keypoints"][:, 0, 0, :2]).T).max() < 0.1
        np.testing.assert_allclose(
            in_source(batch)[:, 0, 0], points[batch["index"]] + 0.5, atol=0.01
        )
        flips.update(batch["flipped"].tolist())
    assert flips == {False, True}


def test_fine_stripes_do_not_alias_when_shrunk():
    stripes = np.zeros((400, 400, 3), np.uint8)
    stripes[:, ::2] = 200
    small = geometry.warp(stripes, geometry.affine(0.2, 0.2), (80, 80))
    assert abs(small.astype(int) - 100).max() <= 20


def test_pixels_outside_the_source_are_grey():
    matrix = geometry.whole_view((40, 20), (40, 40))
    canvas = geometry.warp(np.zeros((20, 40, 3), np.uint8), matrix, (40, 40))
    assert canvas[:, 7, 0].tolist() == [128] * 10 + [0] * 20 + [128] * 10


@pytest.mark.parametrize("seed", range(50))
def test_views_keep_to_the_recipe_and_every_crop_keeps_the_person(seed):
    random = np.random.default_rng(seed)
    image = tuple(random.integers(100, 1500, 2).tolist())
    anchor = random.random(2) * image
    settings, draws = load_recipe("openpose").view, random.random(geometry.VIEW_DRAWS)
    window = partial(geometry.window_view, image, (368, 368), (432, 432), "short", [anchor])
    matrix = window(geometry.draw_view(settings, draws, plain=False))
    for length in np.hypot(*matrix[:2, :2]) * min(image) / 368:
        assert 0.95 * 0.8 <= length <= 1.6 * 1.2
    assert abs(math.degrees(math.atan2(matrix[1, 0], matrix[0, 0]))) <= 15
    assert all(64 < place < 368 for place in (matrix @ (*anchor, 1))[:2])
    first = window(geometry.draw_view(settings, draws, plain=True))
    np.testing.assert_allclose(first[:2, :2], np.eye(2) * 1.275 * 368 / min(image), atol=1e-12)


def test_nearest_resizing_takes_the_pixel_under_each_centre():
    row = np.arange(5, dtype=np.uint8)[None]
    assert geometry.resize_nearest(row, (3, 1)).tolist() == [[0, 2, 4]]
    assert geometry.resize_nearest(row, (7, 2))[1].tolist() == [0, 1, 1, 2, 3, 3, 4]


def draws_of(recipe):
    settings, random = load_recipe(recipe).view, np.random.default_rng(0)
    draws = [geometry.draw_view(settings, row, False) for row in random.random((20000, 8))]
    return np.array([d.scale for d in draws]), np.degrees([d.angle for d in draws])


def test_hourglass_draws_clipped_normals_and_rotates_six_views_in_ten():
    scales, angles = draws_of("hourglass")
    turned = angles[angles != 0]
    assert len(turned) / len(angles) == pytest.approx(0.6, abs=0.02)
    assert (scales.min(), scales.max(), abs(turned).max()) == pytest.approx((0.75, 1.25, 60))
    # A normal has 68% of its mass within one deviation.
    assert (abs(scales - 1) < 0.2499).mean() == pytest.approx(0.68, abs=0.02)
    assert (abs(turned) < 30).mean() == pytest.approx(0.68, abs=0.02)


def test_topdown_draws_evenly():
    scales, angles = draws_of("topdown")
    np.testing.assert_allclose(np.quantile(scales, [0, 0.25, 1]), [0.65, 0.825, 1.35], atol=0.01)
    np.testing.assert_allclose(
        np.quantile(angles[angles != 0], [0, 0.25, 1]), [-40, -20, 40], atol=1
    )


@pytest.mark.parametrize(
    ("box", "seen"), [((10, 20, 30, 80), (75, 100)), ((10, 20, 60, 8), (75, 100))]
)
def test_a_persons_window_is_the_padded_box_grown_to_the_aspect(box, seen):
    matrix = geometry.person_view(box, 1.25, (192, 256), (224, 288), geometry.Draw())
    corners = geometry.inverse(matrix) @ np.array([[16, 208], [16, 272], [1, 1]])
    np.testing.assert_allclose(corners[:2].mean(axis=1), np.add(box[:2], np.divide(box[2:], 2)))
    np.testing.assert_allclose(np.diff(corners[:2]).ravel(), seen)
