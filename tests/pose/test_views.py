import math

import numpy as np
import pytest

from precomp import geometry
from precomp.building.rendering.views import half_body_box, view_numbers
from precomp.recipes import load_recipe
from precomp.skeletons.known import SKELETONS
from precomp.skeletons.roles import joint_roles
from tests.datasets import build, loader, plain_batch

ROLES = joint_roles(SKELETONS["coco"].joints, load_recipe("hrnet").skeleton)


def draws(views, samples=600, changes=()):
    view = load_recipe("hrnet", changes).view
    rows = [[view_numbers(view, 0, n, ("train", each)) for n in views] for each in range(samples)]
    found = [[geometry.draw_view(view, numbers, False) for numbers in row] for row in rows]
    return np.array([[(d.scale, math.degrees(d.angle)) for d in row] for row in found]).T


@pytest.mark.parametrize("spread", [False, True])
def test_draws_are_truncated_normals(spread):
    scales, angles = draws(range(4, 8), changes={"view.spread": spread})
    t = np.random.default_rng(0).normal(size=100_000)
    t, shares = t[abs(t) < 1], np.linspace(0, 1, 11)
    np.testing.assert_allclose(
        np.quantile(scales, shares), np.quantile(1 + t / 2, shares), atol=0.03
    )
    assert (angles != 0).mean() == pytest.approx(0.6, abs=0.03)
    turned = angles[angles != 0]
    np.testing.assert_allclose(np.quantile(turned, shares), np.quantile(80 * t, shares), atol=5)


def test_the_first_four_views_cover_the_ranges():
    scales, angles = draws((1, 2, 3))
    assert ((scales < 0.9).any(axis=0) & (scales > 1.1).any(axis=0)).all()
    assert (abs(angles) > 40).any(axis=0).all()
    assert (angles != 0).sum() / (4 * 600) == pytest.approx(0.6, abs=0.04)
    # No view has the strong draws of every sample, since an epoch reads one view.
    assert np.ptp(abs(angles).mean(axis=1)) < 8
    assert abs(np.corrcoef(abs(scales - 1).ravel(), abs(angles).ravel())[0, 1]) < 0.15


def joints(*labelled):
    rows = np.zeros((17, 3))
    for n in labelled:
        rows[n] = n * n, 2 * n, 1
    return rows


@pytest.mark.parametrize(
    ("labelled", "upper", "half"),
    [
        (range(17), True, range(11)),
        (range(17), False, range(11, 17)),
        (range(13), False, range(11)),
        (range(9, 17), True, None),
    ],
)
def test_a_half_body_is_centred_on_the_mean_of_its_joints(labelled, upper, half):
    box = half_body_box(joints(*labelled), ROLES, 9, upper)
    if half is None:
        assert box is None
        return
    points = joints(*half)[list(half), :2]
    np.testing.assert_allclose(box[2:], np.ptp(points, axis=0))
    np.testing.assert_allclose(np.add(box[:2], np.divide(box[2:], 2)), points.mean(axis=0))


def test_the_lower_half_stands_in_for_an_upper_one_of_one_joint():
    assert half_body_box(joints(0, 11, 12, 13), ROLES, 4, True)[3] == 4


def test_built_views_show_halves_in_windows_of_one_and_a_half_extents(made):
    changes = "view.half_body=1", "view.scale=1", "view.rotation=0", "view.shift=0"
    train, uppers = loader(made("hrnet", *changes), augment=False), []
    train.set_epoch(1)
    for (person,) in next(iter(train))["keypoints"]:
        halves = [half[half[:, 2] > 0, :2] for half in (person[:11], person[11:])]
        (which,) = [n for n in (0, 1) if np.allclose(halves[n].mean(axis=0), (24, 32), atol=0.01)]
        assert (np.ptp(halves[which], axis=0) / (48, 64)).max() == pytest.approx(1 / 1.5, abs=1e-3)
        uppers.append(which == 0)
    assert 0.5 < np.mean(uppers) < 0.95


def test_stored_shifts_are_shares_of_the_unscaled_window(made):
    path = made("hrnet", "view.half_body=0", "view.rotation=0")
    train = loader(path, augment=False, shuffle=False)
    plain, *others = (next(iter(train))["to_source"].astype(float) for _ in range(4))
    shifts = (np.array(others) - plain) @ (24, 32, 1) / (plain[:, :1, 0] * (48, 64))
    assert 0.1 < abs(shifts).max() <= 0.16
    assert (abs(shifts) > 1e-4).any(axis=2).sum() / (4 * 24) == pytest.approx(0.3, abs=0.06)


@pytest.mark.parametrize("split", ["train", "val"])
def test_padding_is_black(made, split):
    batch = plain_batch(made("hrnet", "person.padding=8"), split)
    assert not batch["image"][..., 0, 0].any()
    assert batch["image"][..., 32, 24].any()


def test_joints_without_halves_are_reported(source, tmp_path, capsys):
    build(source, tmp_path, recipe="hrnet", set={}, dry_run=True)
    assert "no known halves" in " ".join(capsys.readouterr().err.split())
