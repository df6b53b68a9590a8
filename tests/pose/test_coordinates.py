import numpy as np
import pytest

import precomp
from precomp import Evaluator, Preprocessor, UsageError, flip_back
from tests.datasets import loader

HRNET = "hrnet", "heatmaps.grid=dark"


@pytest.mark.parametrize("form", [np.s_[:], np.s_[:, 0], np.s_[:, 0, :, :2]])
def test_the_labels_own_coordinates_score_and_draw(made, form):
    val = loader(made(*HRNET), "val", 5)
    evaluator = Evaluator(val)
    for batch in val:
        evaluator.update(batch, {"keypoints": batch["keypoints"][form]})
    metrics = evaluator.compute()
    assert (metrics["pck"], metrics["oks_ap"]) == (100, pytest.approx(1))
    drawn = precomp.draw(batch, val.info, {"keypoints": batch["keypoints"][form]})
    assert drawn.shape != precomp.draw(batch, val.info).shape


def test_the_preprocessor_moves_coordinates_into_the_photo(made):
    preprocessor = Preprocessor(made(*HRNET))
    batch = preprocessor([np.zeros((90, 120, 3), np.uint8)], boxes=[[10, 20, 40, 60]])
    (found,) = preprocessor.decode(batch, {"keypoints": np.tile([24.0, 32], (1, 17, 1))})
    np.testing.assert_allclose(found["keypoints"], np.tile([25, 40, 1], (1, 17, 1)), atol=1e-4)
    with pytest.raises(UsageError, match=r"\(batch, 17, 2\)"):
        preprocessor.decode(batch, {"keypoints": np.zeros((1, 34))})


def test_mirrored_coordinates_flip_back(made):
    val = loader(made(*HRNET), "val")
    mirrored = np.zeros((1, 17, 3))
    mirrored[0, 2] = 10, 30, 0.5
    back = flip_back({"keypoints": mirrored}, val.info)["keypoints"]
    assert back[0, 1].tolist() == [38, 30, 0.5]
    assert np.count_nonzero(back) == 3
    assert mirrored[0, 2, 0] == 10
