import numpy as np
import pytest

from precomp import UsageError
from precomp.targets import pafs
from precomp.targets.skeleton import OPENPOSE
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
