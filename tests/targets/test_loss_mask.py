import numpy as np
import pytest

from precomp.targets import loss_mask
from tests import plain


@pytest.mark.parametrize("seed", range(30))
def test_the_loss_mask_equals_its_definition(seed):
    random = np.random.default_rng(seed)
    ignored = np.zeros((50, 70), np.uint8)
    for top, left in random.integers(0, 45, (random.integers(0, 4), 2)):
        ignored[top : top + 20, left : left + 30] = 1
    to_source = np.column_stack([np.eye(2) + random.normal(0, 0.4, (2, 2)), random.normal(0, 9, 2)])
    stride = int(random.choice([1, 4, 8]))
    ours = loss_mask.encode(ignored, to_source, (64, 48), stride)
    np.testing.assert_allclose(
        ours, plain.loss_mask(ignored, to_source, (64, 48), stride), atol=1e-6
    )
