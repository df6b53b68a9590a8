import numpy as np
import pytest

from precomp.kernels.sparse import sparse_cells


@pytest.mark.parametrize("share", [0, 0.03, 1])
@pytest.mark.parametrize("sides", [(1, 1), (40, 1), (1, 32), (4, 8), (3, 11), (7, 9), (54, 54)])
def test_cells_are_those_that_differ_from_their_fill_in_order(sides, share):
    random, fill = np.random.default_rng(sides), (0.0, 1.0, -0.5)
    usual = np.reshape(fill, (3, 1, 1))
    values = random.choice([-0.0, 1e-6, 1.0, -0.5, 0.3, -7], (3, *sides))
    maps = np.where(random.random(values.shape) < share, values, usual).astype(np.float32)
    kept = np.where(abs(maps) < 2**-14, 0, maps)
    for layout in (maps, np.asfortranarray(maps)):
        cells = sparse_cells(layout, fill)
        np.testing.assert_array_equal(cells[:, :3], np.argwhere(kept != usual))
        np.testing.assert_array_equal(cells[:, 3].view("f2"), kept[kept != usual].astype("f2"))
