import msgspec
import numpy as np
import pytest
import torch

from precomp import UsageError
from precomp.recipes import load_recipe
from precomp.targets import heatmaps
from precomp_schemas.recipe import parse_size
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


@pytest.mark.parametrize(
    "settings",
    [
        {"stride": 4, "sigma": 8, "sampling": "centre"},
        {"stride": 4, "sigma": 4, "sampling": "centre"},
        {"stride": 2, "sigma": 6, "sampling": "area", "cutoff": 0.2},
        {"stride": 8, "sigma": 8, "sampling": "area", "background": True},
    ],
)
def test_decoding_recovers_keypoints_up_to_the_borders_without_bias(settings):
    random = np.random.default_rng(0)
    # Clipping puts some on the very edge, and the first rows lie where cells meet.
    points = np.clip(random.uniform(-0.05, 1.05, (60, 5, 2)), 0, 1) * (48, 64)
    points[:10] = np.round(points[:10] / 8) * 8
    people = np.concatenate([points, np.ones((60, 5, 1))], axis=2)
    maps = np.stack([plain.heatmaps(one[None], (48, 64), **settings) for one in people])
    found = heatmaps.decode(
        maps.astype(np.float16), stride=settings["stride"], background="background" in settings
    )
    errors = found[..., :2] - points
    assert abs(errors).max() < 0.15
    assert abs(errors.mean(axis=(0, 1))).max() < 0.01
    assert (found[..., 2] == maps.astype(np.float16)[:, :5].max(axis=(2, 3))).all()


@pytest.mark.parametrize("shape", [(7, 9), (1, 5), (2, 2), (3, 1)])
def test_any_map_decodes_inside_the_image_and_alike_when_mirrored(shape):
    maps = np.random.default_rng(1).normal(0.5, 1, (20, 4, *shape)).astype(np.float32)
    found = heatmaps.decode(maps, stride=4)
    assert ((found[..., :2] >= 0) & (found[..., :2] <= (4 * shape[1], 4 * shape[0]))).all()
    assert (found[..., 2] == maps.max(axis=(2, 3))).all()
    mirrored = heatmaps.decode(maps[..., ::-1], stride=4)
    np.testing.assert_allclose(mirrored * (-1, 1, 1) + (4 * shape[1], 0, 0), found, atol=1e-4)


def test_cells_that_are_not_finite_are_passed_over():
    maps = np.full((1, 2, 4, 4), np.nan)
    maps[0, 0, 1, 1:] = np.inf, 0.5, -np.inf
    assert heatmaps.decode(maps, stride=2).tolist() == [[[5, 3, 0.5], [0, 0, 0]]]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_tensors_decode_as_arrays_do(dtype):
    maps = torch.rand(2, 3, 8, 6, generator=torch.Generator().manual_seed(0)).to(dtype)
    expected = heatmaps.decode(maps.float().numpy(), stride=4)
    maps = maps.contiguous(memory_format=torch.channels_last).requires_grad_()
    assert (heatmaps.decode(maps, stride=4) == expected).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"heatmaps": np.ones((3, 4, 4))}, r"heatmaps\[None\]"),
        ({"heatmaps": np.ones((1, 3, 0, 4))}, "rows, columns"),
        ({"heatmaps": {"heatmaps": 1}}, "array of numbers"),
        ({"heatmaps": [np.ones((1, 1, 2, 2)), np.ones((1, 1, 4, 4))]}, "one array"),
        ({"stride": 0}, "at least 1"),
        ({"background": True}, "no joint"),
    ],
)
def test_decoding_refuses_wrong_arguments(change, message):
    with pytest.raises(UsageError, match=message):
        heatmaps.decode(**{"heatmaps": np.ones((1, 1, 4, 4)), "stride": 4} | change)


@pytest.mark.parametrize(
    ("name", "relative", "limit"),
    [("cpm-mobile", True, 0.025), ("hourglass", False, 0.011), ("topdown", False, 0.011)],
)
def test_each_recipe_matches_the_project_that_it_follows(real, name, relative, limit):
    recipe = load_recipe(name)
    reference = np.load(real / "reference" / f"{name.replace('-', '_')}.npz")
    settings = msgspec.structs.asdict(recipe.heatmaps)
    assert settings.pop("grid") == "centred"
    assert len(reference["keypoints"]) == 16
    for people, theirs in zip(
        reference["keypoints"], reference["heatmaps"].astype("f4"), strict=True
    ):
        ours = heatmaps.encode(people, parse_size(recipe.size), stride=recipe.stride, **settings)
        error = abs(ours - theirs)
        assert (error.sum() / theirs.sum() if relative else error.max()) <= limit
