import numpy as np
import pytest

from precomp.targets import heatmaps
from precomp.targets.heatmap_peaks import find_peaks

SIZE, COUNT = (96, 96), 100


def render(people, stride, sigma, noise):
    """Gaussians at the cells' centres, one joint a channel, with noise added."""
    centres = (np.arange(SIZE[0] // stride) + 0.5) * stride
    x, y = (np.exp(-((centres - people[..., [n]]) ** 2) / (2 * sigma**2)) for n in (0, 1))
    maps = (y[..., :, None] * x[..., None, :]).max(axis=0)
    return np.float32(maps + np.random.default_rng(1).normal(0, noise, maps.shape))


@pytest.mark.parametrize(("stride", "sigma"), [(4, 8), (2, 6), (1, 8)])
@pytest.mark.parametrize(("left", "limit"), [((30, 60), 0.15), ((0, 4), 0.4)])
def test_noise_is_averaged_away_up_to_the_border(stride, sigma, left, limit):
    points = np.random.default_rng(0).uniform((left[0], 30), (left[1], 60), (1, COUNT, 2))
    maps = render(points, stride, sigma, 0.03)
    errors = heatmaps.decode(maps[None], stride=stride)[0, :, :2] - points[0]
    assert np.linalg.norm(errors, axis=1).mean() < limit
    assert abs(errors.mean(axis=0)).max() < 0.1


@pytest.mark.parametrize(("noise", "limit"), [(0, 0.001), (0.02, 0.15)])
@pytest.mark.parametrize(("stride", "sigma", "apart"), [(4, 8, 20), (4, 4, 12), (2, 6, 15)])
def test_neighbours_do_not_attract_each_other(stride, sigma, apart, noise, limit):
    random = np.random.default_rng(0)
    first, angles = random.uniform(40, 56, (COUNT, 2)), random.uniform(0, 7, COUNT)
    people = np.stack([first, first + apart * np.column_stack([np.cos(angles), np.sin(angles)])])
    peaks = np.zeros((COUNT, 8, 3), np.float32)
    find_peaks(render(people, stride, sigma, noise), stride, 0.5, peaks)
    assert ((peaks[..., 2] > 0).sum(axis=1) == 2).all()
    errors = np.linalg.norm(peaks[:, :2, :2] - people[:, :, None], axis=-1).min(axis=-1)
    assert errors.mean() < limit
