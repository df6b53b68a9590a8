import numpy as np
import pytest

from precomp import geometry
from precomp.images.area import shrunk_part
from precomp.images.warp import warp_planes


def warp_one(image, matrix, canvas):
    return warp_planes(image, [matrix], canvas)[0]


def plain_warp(image, matrix, canvas):
    """Bilinear, in doubles, on an endless grey plane."""
    y, x = np.mgrid[: canvas[1], : canvas[0]] + 0.5
    u, v, _ = np.tensordot(np.linalg.inv(matrix), [x, y, np.ones_like(x)], 1) - 0.5
    total = np.zeros((*x.shape, 3))
    for row in (np.floor(v), np.floor(v) + 1):
        for column in (np.floor(u), np.floor(u) + 1):
            inside = (row >= 0) & (row < image.shape[0]) & (column >= 0) & (column < image.shape[1])
            values = image[(row * inside).astype(int), (column * inside).astype(int)]
            weight = (1 - abs(v - row)) * (1 - abs(u - column))
            total += np.where(inside[..., None], values, 128) * weight[..., None]
    return total.transpose(2, 0, 1)


@pytest.mark.parametrize("seed", range(60))
def test_it_is_bilinear_at_any_size_angle_and_place(seed):
    random = np.random.default_rng(seed)
    image = random.integers(256, size=(*random.choice([1, 2, 7, 40, 90], 2), 3), dtype=np.uint8)
    canvas = tuple(random.choice([4, 12, 16, 20, 44, 100], 2).tolist())
    angle, scales = random.uniform(-4, 4), random.uniform(0.51, 4, 2)
    cos, sin = np.cos(angle), np.sin(angle)
    x, y = random.uniform(-0.2, 1.2, 2) * canvas
    middle = geometry.affine(1, 1, -image.shape[1] / 2, -image.shape[0] / 2)
    matrix = [[cos, -sin, x], [sin, cos, y], [0, 0, 1]] @ geometry.affine(*scales) @ middle
    error = warp_one(image, matrix, canvas) - plain_warp(image, matrix, canvas)
    assert abs(error).max() < 1.5  # Rounding, and places in 256ths of a pixel, on pure noise.
    assert abs(error).mean() < 0.3


def test_a_shift_by_whole_pixels_changes_none_of_them():
    image = np.random.default_rng(0).integers(256, size=(30, 9000, 3), dtype=np.uint8)
    planes = warp_one(image, geometry.affine(1, 1, -8950, 3), (60, 36))
    expected = np.full((36, 60, 3), 128, np.uint8)
    expected[3:33, :50] = image[:, 8950:]
    np.testing.assert_array_equal(planes, expected.transpose(2, 0, 1))


@pytest.mark.parametrize("shift", [-1e7, -41, 33, 1e7])
@pytest.mark.parametrize("axis", [0, 1])
def test_an_image_that_lies_outside_leaves_grey(shift, axis):
    matrix = geometry.affine(1, 1, *np.roll([shift, 0], axis))
    assert (warp_one(np.zeros((40, 40, 3), np.uint8), matrix, (32, 32)) == 128).all()


@pytest.mark.parametrize("scale", [0.07, 0.3, 0.49, 0.8, 1.7])
def test_it_agrees_with_the_warp_of_evaluation_splits(scale):
    image = np.random.default_rng(1).integers(256, size=(300, 400, 3), dtype=np.uint8)
    matrix = geometry.affine(scale, scale * 1.1, 3.3, -2.6)
    theirs = geometry.warp(image, matrix, (64, 48)).transpose(2, 0, 1)
    assert abs(warp_one(image, matrix, (64, 48)).astype(int) - theirs).max() <= 1


@pytest.mark.parametrize("seed", range(20))
def test_a_view_is_the_same_alone_and_among_others(seed):
    """A lost shard is made again without the other views, and must come out the same."""
    random = np.random.default_rng(seed)
    image = random.integers(256, size=(150, 200, 3), dtype=np.uint8)
    matrices = [
        geometry.person_view(
            (*random.uniform(-80, 220, 2), *random.uniform(10, 120, 2)),
            1,
            (40, 36),
            (40, 36),
            geometry.Draw(angle=random.choice([0, 0.3, 2])),
        )
        for _ in range(6)
    ]
    for matrix, planes in zip(matrices, warp_planes(image, matrices, (40, 36)), strict=True):
        np.testing.assert_array_equal(planes, warp_one(image, matrix, (40, 36)))
        theirs = geometry.warp(image, matrix, (40, 36)).transpose(2, 0, 1)
        assert abs(planes.astype(int) - theirs).max() <= 2


@pytest.mark.parametrize("seed", range(40))
def test_the_area_filter_gives_each_pixel_the_mean_of_what_it_covers(seed):
    random = np.random.default_rng(seed)
    old = random.choice([1, 2, 9, 30, 47], 2)
    new = random.integers(1, old + 1).tolist()
    image = random.integers(256, size=(*old, 3), dtype=np.uint8)
    fine = image.repeat(new[0], 0).repeat(new[1], 1)
    means = fine.reshape(new[0], old[0], new[1], old[1], 3).mean(axis=(1, 3))
    rows, columns = (range(*sorted(random.choice(side + 1, 2, replace=False))) for side in new)
    part = shrunk_part(image, (new[1], new[0]), rows, columns)
    assert abs(part - means[np.ix_(rows, columns)]).max() < 0.501
