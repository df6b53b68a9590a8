import numpy as np
import pytest

import precomp
from precomp import Evaluator, Preprocessor, UsageError, flip_back
from precomp.recipes import load_recipe
from precomp.targets import heatmaps
from tests.datasets import in_source, loader, plain_batch
from tests.pose import reference
from tests.pose.people import SIZE, labels, training_batches

GRIDS = pytest.mark.parametrize("grid", ["msra", "dark", "udp"])


def inner(batch, border=12):
    points = batch["keypoints"][:, 0]
    inside = (points[..., :2] > border) & (points[..., :2] < np.subtract(SIZE, border))
    return inside.all(axis=2) & (points[..., 2] > 0)


@pytest.mark.parametrize(
    ("grid", "more"), [("msra", ()), ("dark", ()), ("udp", ()), ("udp", ("view.fresh=true",))]
)
def test_maps_and_weights_are_those_of_the_batchs_own_keypoints(made, grid, more):
    outside = 0
    for batch in training_batches(loader(made("hrnet", f"heatmaps.grid={grid}", *more))):
        assert 0 < batch["flipped"].mean() < 1
        outside += (batch["keypoint_weights"].astype(bool) & ~inner(batch, 0)).sum()
        for n, (joints,) in enumerate(batch["keypoints"]):
            maps, weights = reference.heatmaps(joints, SIZE, grid)
            np.testing.assert_allclose(batch["heatmaps"][n], maps, atol=0.006)
            np.testing.assert_array_equal(batch["keypoint_weights"][n], weights)
    assert outside > 20


def test_centred_maps_of_a_scaled_window_equal_a_fresh_render(made):
    (batch,) = loader(made("topdown", "view.fresh=true"))
    for people, maps in zip(batch["keypoints"], batch["heatmaps"], strict=True):
        fresh = heatmaps.encode(people, SIZE, stride=4, sigma=8, sampling="centre")
        np.testing.assert_allclose(maps, fresh, atol=1e-5)


def test_channels_last_has_the_same_maps(made):
    path = made("hrnet", "heatmaps.grid=dark")
    (first,), (last,) = loader(path), loader(path, layout="nhwc")
    np.testing.assert_array_equal(last["heatmaps"], first["heatmaps"].transpose(0, 2, 3, 1))


@GRIDS
def test_noisy_maps_decode_as_in_the_reference(made, grid):
    batch = plain_batch(made("hrnet", f"heatmaps.grid={grid}"), "val")
    maps = batch["heatmaps"] + np.random.default_rng(0).normal(0, 0.03, batch["heatmaps"].shape)
    found, chosen = heatmaps.decode(maps, stride=4, grid=grid), inner(batch, 14)
    expected = [reference.peak(each, SIZE, grid) for each in maps[chosen]]
    assert len(expected) > 20
    np.testing.assert_allclose(found[chosen][:, :2], expected, atol=0.005)
    np.testing.assert_allclose(found[..., 2], maps.max(axis=(2, 3)), rtol=1e-6)


@GRIDS
def test_blank_and_broken_maps_decode_to_finite_points(grid):
    maps = np.zeros((1, 3, 16, 12), np.float32)
    maps[0, 1], maps[0, 2] = np.nan, -1
    found = heatmaps.decode(maps, stride=4, grid=grid)
    assert np.isfinite(found).all()
    assert found[0, :, 2].tolist() == [0, 0, -1]


@pytest.mark.parametrize(("grid", "error"), [("msra", 0), ("dark", -1), ("udp", 0)])
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_flipping_back_shifts_by_a_cell_except_for_udp(made, grid, error, layout):
    info = loader(made("hrnet", f"heatmaps.grid={grid}"), "val", layout=layout).info
    joints = np.zeros((17, 3))
    joints[2] = SIZE[0] - 20.5, 30.5, 2  # The mirrored image's right eye.
    maps = reference.heatmaps(joints, SIZE, grid)[0][None]
    if layout == "nhwc":
        back = flip_back(maps.transpose(0, 2, 3, 1), info).transpose(0, 3, 1, 2)
    else:
        back = flip_back(maps, info)
    found = heatmaps.decode(back, stride=4, grid=grid)[0]
    assert np.flatnonzero(found[:, 2]).tolist() == [1]
    # mmpose's whole cell is a quarter more than the mirror needs.
    assert found[1, 0] + error == pytest.approx(20.5, abs=0.2)


def test_udp_maps_the_window_to_one_pixel_less(made):
    usual, udp = (plain_batch(made("hrnet", f"heatmaps.grid={g}"), "val") for g in ("dark", "udp"))
    ratios = udp["to_source"][:, [0, 1], [0, 1]] / usual["to_source"][:, [0, 1], [0, 1]]
    np.testing.assert_allclose(ratios, np.tile([48 / 47, 64 / 63], (12, 1)), rtol=1e-6)
    labelled = usual["keypoints"][..., 2] > 0
    np.testing.assert_allclose(in_source(udp)[labelled], in_source(usual)[labelled], atol=0.01)


@GRIDS
def test_the_evaluator_and_the_preprocessor_decode_on_the_datasets_grid(made, people, grid):
    path = made("hrnet", f"heatmaps.grid={grid}")
    val, preprocessor = loader(path, "val"), Preprocessor(path)
    (batch,) = val
    x, y, width, height = labels(people)["annotations"][0]["bbox"]
    photo = preprocessor.read(people / "val" / "1.png")
    framed = preprocessor([photo], boxes=[[x, y, x + width, y + height]])
    np.testing.assert_array_equal(framed["image"][0], batch["image"][0])
    (found,) = preprocessor.decode(framed, batch["heatmaps"][:1])
    chosen, pixel = inner(batch, 14)[0], batch["to_source"][0, 0, 0]
    errors = found["keypoints"][0, chosen, :2] - in_source(batch)[0, 0, chosen]
    assert abs(errors).max() < (2.01 if grid == "msra" else 0.25) * pixel
    evaluator = Evaluator(val)
    evaluator.update(batch, batch)
    assert evaluator.compute()["pck"] > 85
    assert precomp.draw(batch, val.info, batch["heatmaps"]).ndim == 3


def test_joint_weights_follow_the_channel_and_not_the_mirrored_joint(made):
    path = made("hrnet", "person.joint_weights=true", "skeleton.weights.left_eye=3")
    (batch,) = loader(path)
    expected = [1, 3, 1, 1, 1, 1, 1, 1.2, 1.2, 1.5, 1.5, 1, 1, 1.2, 1.2, 1.5, 1.5]
    assert batch["flipped"].any()
    counted = batch["keypoint_weights"] > 0
    np.testing.assert_allclose(batch["keypoint_weights"], counted * expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("recipe", "change"),
    [
        ("openpose", "heatmaps.grid=udp"),
        ("hrnet", "heatmaps.background=true"),
        ("openpose", "view.half_body=0.3"),
    ],
)
def test_settings_for_one_person_are_refused_elsewhere(recipe, change):
    with pytest.raises(UsageError, match="--recipe hrnet"):
        load_recipe(recipe, [change])
