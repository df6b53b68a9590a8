import numpy as np
import pytest
import torch

from precomp import UsageError
from precomp.targets import labels


@pytest.mark.parametrize("seed", range(30))
def test_resizing_takes_the_pixel_under_each_centre_exactly(seed):
    random = np.random.default_rng(seed)
    (width, height), size = random.integers(1, 40, (2, 2)).tolist()
    ids = random.integers(0, 255, (height, width), np.uint8)
    to_source = np.linalg.inv(np.diag([size[0] / width, size[1] / height, 1]))[:2]
    columns, rows = (
        (2 * np.arange(n) + 1) * old // (2 * n)
        for n, old in zip(size, (width, height), strict=True)
    )
    np.testing.assert_array_equal(labels.encode(ids, to_source, size), ids[rows][:, columns])


@pytest.mark.parametrize("shift", [-9, np.nan, 1e300])
def test_what_falls_outside_is_ignore(shift):
    assert (
        labels.encode(np.ones((4, 4), np.uint8), [[1, 0, shift], [0, 1, 0]], (4, 4)) == 255
    ).all()


@pytest.mark.parametrize("wrap", [np.asarray, lambda a: torch.tensor(a, requires_grad=True)])
def test_scores_decode_to_their_best_class(wrap):
    ids = np.random.default_rng(0).integers(0, 5, (2, 3, 4), np.uint8)
    scores = np.moveaxis(np.eye(5)[ids], -1, 1) - 3
    np.testing.assert_array_equal(labels.decode(wrap(scores)), ids, strict=True)
    with pytest.raises(UsageError, match="classes"):
        labels.decode(wrap(scores[0]))
