"""A batch's targets are those of its own keypoints, and its pixels those of the stored canvas."""

import numpy as np
import pytest

from precomp.loading.order.sampler import view_of
from tests import plain
from tests.datasets import build, in_source, loader, random_dataset, stock_samples


def crop_corner(batch, row, stored, width):
    """Where the crop lies on the canvas, told from the two matrices alone."""
    corner = batch["to_source"][row].astype(float) @ (width * batch["flipped"][row], 0, 1)
    place = np.linalg.solve(stored["to_source"][:, :2], corner - stored["to_source"][:, 2])
    np.testing.assert_allclose(place, place.round(), atol=0.01)
    return place.round().astype(int).tolist()


@pytest.mark.parametrize("seed", range(12))
def test_every_crop_and_flip_is_exact(tmp_path, seed):
    random = np.random.default_rng(seed)
    image, stride = ("raw", "packed", "jpeg")[seed % 3], (8, 4, 2, 1)[seed % 4]
    step = max(4, stride)
    width, height = size = (random.integers(2, (24 * 8, 10 * 8) / np.array(step)) * step).tolist()
    heat = {"sigma": random.uniform(3, 9), "cutoff": 0.001, "background": bool(seed % 2)}
    heat["sampling"] = str(random.choice(["area", "centre"]))
    half_width = random.uniform(2, 9)
    settings = {"size": size, "margin": 3 * step, "stride": stride, "pafs.half_width": half_width}
    settings |= {f"heatmaps.{key}": value for key, value in heat.items()}
    data = random_dataset(tmp_path / "data", {"train": 8}, seed)
    out = build(data, tmp_path / "out", image=image, views=2, seed=seed, set=settings)

    canvases = [stock_samples(out, view=view) for view in range(2)]
    batches, seen = loader(out, batch_size=3, seed=seed), set()
    for epoch, batch in ((epoch, batch) for epoch in range(4) for batch in batches):
        for row, people in enumerate(batch["keypoints"]):
            fresh = plain.heatmaps(people, size, stride, **heat)
            assert abs(batch["heatmaps"][row] - fresh).max() <= 0.002
            fresh = plain.pafs(people, batches.info["limbs"], size, stride, half_width)
            assert abs(batch["pafs"][row] - fresh).max() <= 0.002

            stored = canvases[view_of(epoch, 2)][batch["index"][row]]
            x, y = crop_corner(batch, row, stored, width)
            way = -1 if batch["flipped"][row] else 1
            for key, s in (("image", 1), ("loss_mask", stride)):
                window = stored[key][:, y // s : (y + height) // s, x // s : (x + width) // s]
                np.testing.assert_array_equal(batch[key][row], window[..., ::way])
            seen.add((x, y, way))
    assert {x for x, _, _ in seen} == {y for _, y, _ in seen} == {0, step, 2 * step, 3 * step}
    assert {way for _, _, way in seen} == {1, -1}


def test_a_flip_swaps_left_and_right_and_moves_nothing_in_the_source(built):
    still = next(iter(loader(built["raw"], shuffle=False, augment=False)))
    moved = next(iter(loader(built["raw"], shuffle=False)))
    assert 20 < moved["flipped"].sum() < 50
    for row, flipped in enumerate(moved["flipped"]):
        order = [0, 2, 1, 4, 3] if flipped else [0, 1, 2, 3, 4]
        flags = still["keypoints"][row, :, :, 2]
        np.testing.assert_array_equal(moved["keypoints"][row, :, :, 2][:, order], flags)
        before, after = in_source(still)[row], in_source(moved)[row][:, order]
        np.testing.assert_allclose(after[flags > 0], before[flags > 0], atol=0.001)
    assert not moved["keypoints"][moved["keypoints"][..., 2] == 0].any()


def test_real_people_keep_the_invariant(real, tmp_path):
    out = build(real / "data" / "coco_tiny", tmp_path, split="train", views=2, limit=8, set={})
    batches = loader(out)
    batches.set_epoch(1)
    (batch,) = batches
    assert set(batch["flipped"]) == {False, True}
    for people, heatmaps, pafs in zip(
        batch["keypoints"], batch["heatmaps"], batch["pafs"], strict=True
    ):
        assert (
            abs(heatmaps - plain.heatmaps(people, (368, 368), 8, 8, background=True)).max() < 0.002
        )
        assert abs(pafs - plain.pafs(people, batches.info["limbs"], (368, 368), 8, 8)).max() < 0.002
