import numpy as np
import pytest

from precomp import UsageError
from precomp.targets import heatmaps
from tests import plain


def test_heatmaps_match_tf_pose_estimation(real):
    reference = np.load(real / "reference" / "openpose.npz")
    assert len(reference["keypoints"]) == 16
    for people, theirs in zip(reference["keypoints"], reference["heatmaps"], strict=True):
        ours = heatmaps.encode(people, (432, 368), stride=8, sigma=8, background=True)
        assert abs(ours - theirs).max() <= 0.004


@pytest.mark.parametrize("seed", range(40))
def test_heatmaps_equal_their_definition(seed):
    random = np.random.default_rng(seed)
    stride = int(random.choice([1, 2, 4, 8]))
    size = tuple((random.integers(1, 12, 2) * 8).tolist())
    people = plain.random_people(random, size)
    settings = {
        "sigma": random.uniform(0.5, 30),
        "cutoff": random.choice([0, 0.01, 0.2]),
        "sampling": random.choice(["area", "centre"]),
        "background": bool(seed % 2),
    }
    ours = heatmaps.encode(people, size, stride=stride, **settings)
    np.testing.assert_allclose(ours, plain.heatmaps(people, size, stride, **settings), atol=1e-5)


def test_a_joint_on_a_cells_centre_peaks_there_at_one():
    maps = heatmaps.encode([[[20, 12, 2]]], (32, 32), stride=8, sigma=8, sampling="centre")
    assert maps[0, 1, 2] == 1
    assert maps[0, 1, 1] == maps[0, 1, 3] == pytest.approx(np.exp(-0.5))


def test_a_joint_very_far_away_draws_nothing():
    assert not heatmaps.encode([[[1e30, -1e30, 2]]], (32, 32), stride=8, sigma=8).any()


@pytest.mark.parametrize(
    "change",
    [
        {"keypoints": [[[np.nan, 1, 2]]]},
        {"keypoints": [[1, 1, 2]]},
        {"size": (30, 32)},
        {"sigma": 0},
        {"sampling": "center"},
    ],
)
def test_wrong_arguments_never_reach_the_kernel(change):
    right = {"keypoints": [[[1, 1, 2]]], "size": (32, 32), "stride": 8, "sigma": 8}
    with pytest.raises(UsageError):
        heatmaps.encode(**right | change)
