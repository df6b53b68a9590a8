import numpy as np
import pytest
import torch

from precomp import UsageError
from precomp.skeletons.layout import OPENPOSE
from precomp.targets import pafs
from tests import plain

LIMBS = [(0, 1), (1, 2), (3, 2), (0, 3)]


def test_pafs_match_tf_pose_estimation_where_limbs_do_not_overlap(real):
    reference = np.load(real / "reference" / "openpose.npz")
    cases = zip(*(reference[key] for key in ("keypoints", "pafs", "limbs_overlap")), strict=True)
    for people, theirs, overlap in cases:
        ours = pafs.encode(people, OPENPOSE.limbs, (432, 368), stride=8, half_width=8)
        alone = ~overlap.astype(bool).repeat(len(ours) // len(overlap), axis=0)
        theirs = theirs.astype(np.float32)
        assert abs(ours - theirs)[alone].sum() <= 0.12 * abs(theirs)[alone].sum()


@pytest.mark.parametrize("seed", range(40))
def test_pafs_equal_their_definition(seed):
    random = np.random.default_rng(seed)
    stride, half_width = int(random.choice([1, 2, 4, 8])), random.uniform(0.5, 12)
    size = tuple((random.integers(1, 12, 2) * 8).tolist())
    people = plain.random_people(random, size)
    if seed % 2:  # Level, upright and zero-length limbs.
        people[..., :2] = people[..., :2] // 32 * 32 + 0.25
    ours = pafs.encode(people, LIMBS, size, stride=stride, half_width=half_width)
    np.testing.assert_allclose(ours, plain.pafs(people, LIMBS, size, stride, half_width), atol=1e-5)


def test_crossing_limbs_give_their_mean():
    people = [[[0, 12, 2], [24, 12, 2]], [[12, 0, 2], [12, 24, 2]]]
    maps = pafs.encode(people, [(0, 1)], (24, 24), stride=8, half_width=4)
    assert maps[:, 1, 1].tolist() == [0.5, 0.5]
    assert maps[:, 1, 0].tolist() == [1, 0]
    assert maps[:, 0, 1].tolist() == [0, 1]


@pytest.mark.parametrize("limb", [(0, 2), (-1, 0)])
def test_a_limb_between_unknown_joints_is_refused(limb):
    with pytest.raises(UsageError, match="from 0 to 1"):
        pafs.encode(np.ones((1, 2, 3)), [limb], (8, 8), stride=8, half_width=1)


def maps_of(people, limbs, size=(256, 128)):
    people = np.array(people, np.float32)
    return (
        plain.heatmaps(people, size, 4, 4, sampling="centre")[None],
        plain.pafs(people, limbs, size, 4, 4)[None],
    )


def test_people_are_grouped_by_their_fields_and_not_by_distance():
    people = [[[20, 20, 2], [100, 100, 2]], [[100, 20, 2], [20, 100, 2]]]
    ((keypoints, _),) = pafs.decode(*maps_of(people, [(0, 1)]), [(0, 1)], stride=4)
    found = sorted(keypoints[..., :2].round(2).tolist())
    assert found == np.array(people)[..., :2].tolist()


@pytest.mark.parametrize("seed", range(12))
def test_people_come_back_on_any_skeleton(seed):
    """Limbs in any order and direction, with a cycle, and a joint missing from one person."""
    random = np.random.default_rng(seed)
    limbs = [(n, random.integers(n)) for n in range(1, 6)] + [(0, 6), (6, 5)]
    limbs = random.permuted(random.permutation(limbs), axis=1)
    people = np.ones((3, 7, 3))
    people[..., :2] = random.uniform(0, 1, (3, 7, 2)) * (64, 128)
    people[..., 0] += np.array([[0], [96], [192]])
    people[1, 6] = 0
    ((keypoints, scores),) = pafs.decode(*maps_of(people, limbs), limbs, stride=4)
    assert scores[0] >= scores[1] > scores[2]
    assert not keypoints[2, 6].any()
    by_place = keypoints[np.argsort(keypoints[:, 0, 0])]
    np.testing.assert_allclose(by_place[..., :2], people[..., :2], atol=0.01)


def test_a_persons_score_is_the_mean_over_the_skeletons_joints_and_limbs():
    heat = np.zeros((1, 4, 3, 9))
    heat[0, 0, 1, 1], heat[0, 1, 1, 7], heat[0, 3] = 0.8, 0.6, 1
    fields = np.zeros((1, 4, 3, 9))
    fields[0, 0] = 0.5
    (found,) = pafs.decode(heat, fields, [(0, 1), (1, 2)], stride=2, background=True)
    np.testing.assert_allclose(found.keypoints, [[[3, 3, 0.8], [15, 3, 0.6], [0, 0, 0]]])
    np.testing.assert_allclose(found.scores, [(0.8 + 0.6 + 0.5) / 5])


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({}, [100, 60, 20]),
        ({"max_people": 2}, [100, 60]),
        ({"peak_threshold": 0.6}, [100]),
        ({"limb_threshold": 1.1}, []),
        ({"limb_threshold": 1.1, "min_joints": 1}, [100, 100, 60, 60, 20, 20]),
        ({"min_joints": 3}, []),
    ],
)
def test_thresholds_and_limits_leave_out_the_weakest(options, rows):
    heat, fields = maps_of([[[20, y, 2], [80, y, 2]] for y in (20, 60, 100)], [(0, 1)])
    heat *= np.repeat([0.3, 0.6, 1, 1], 10)[:32, None]
    (found,) = pafs.decode(heat, fields, [(0, 1)], stride=4, **options)
    assert found.keypoints.shape[1:] == (2, 3)
    assert found.keypoints[..., 1].max(axis=1).round().tolist() == rows


def test_a_field_that_points_backwards_links_nothing():
    heat, fields = maps_of([[[20, 20, 2], [80, 50, 2]]], [(0, 1)])
    batch = (
        torch.tensor(np.concatenate([heat, heat])),
        torch.tensor(np.concatenate([fields, -fields])),
    )
    found = pafs.decode(*(part.half().requires_grad_() for part in batch), [(0, 1)], stride=4)
    assert [len(people.scores) for people in found] == [1, 0]


def test_noise_gives_finite_people_who_share_no_peak():
    random = np.random.default_rng(0)
    maps = random.normal(0.5, 1, (2, 12, 20, 30))
    maps[random.random(maps.shape) < 0.01] = np.nan
    maps[random.random(maps.shape) < 0.01] = np.inf
    for keypoints, scores in pafs.decode(maps[:, :4], maps[:, 4:], LIMBS, stride=8):
        assert len(scores) > 10
        assert np.isfinite(scores).all() and np.isfinite(keypoints).all()
        peaks = keypoints[keypoints[..., 2] > 0]
        assert len(np.unique(peaks, axis=0)) == len(peaks)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pafs": np.ones((1, 2, 4, 5))}, r"must be \(1, 2, 4, 4\)"),
        ({"pafs": np.ones((1, 4, 4, 4))}, r"must be \(1, 2, 4, 4\)"),
        ({"limbs": [(0, 2)]}, "from 0 to 1"),
        ({"limbs": [(0, -1)]}, "from 0 to 1"),
        ({"limbs": [0, 1]}, "pairs"),
        ({"background": True}, "from 0 to 0"),
        ({"peak_threshold": -1}, "at least 0"),
        ({"max_people": 0}, "at least 1"),
    ],
)
def test_decoding_refuses_wrong_arguments(change, message):
    maps = np.ones((1, 2, 4, 4))
    with pytest.raises(UsageError, match=message):
        pafs.decode(**{"heatmaps": maps, "pafs": maps, "limbs": [(0, 1)], "stride": 4} | change)
