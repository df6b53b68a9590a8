import numpy as np
import pytest
import torch

import precomp
from precomp import Evaluator, Preprocessor, UsageError, flip_back
from precomp.recipes import load_recipe
from tests.datasets import in_source, loader
from tests.pose import reference
from tests.pose.people import SIZE, training_batches

KEYS = "simcc_x", "simcc_y"


def test_bins_and_weights_are_those_of_the_batchs_own_keypoints(made):
    dropped = 0
    for batch in training_batches(loader(made("rtmpose"))):
        for n, (joints,) in enumerate(batch["keypoints"]):
            expected = reference.simcc(joints, SIZE)
            for key, values in zip((*KEYS, "keypoint_weights"), expected, strict=True):
                np.testing.assert_allclose(batch[key][n], values, atol=1e-6)
            dropped += (joints[:, 2] > 0).sum() - expected[2].sum()
    assert dropped > 20


def test_targets_decode_to_within_half_a_bin(made):
    path = made("rtmpose")
    val = loader(path, "val", 5)
    evaluator = Evaluator(val)
    for batch in val:
        evaluator.update(batch, {key: torch.from_numpy(batch[key]) for key in KEYS})
    assert evaluator.compute()["pck"] > 85

    batch = next(iter(val))
    framed = batch | {"index": np.arange(5), "source_sizes": np.tile([120, 90], (5, 1))}
    found = np.array([each["keypoints"] for each in Preprocessor(path).decode(framed, batch)])
    points = batch["keypoints"]
    inside = ((points[..., :2] > 0.5) & (points[..., :2] < SIZE)).all(axis=3)
    errors = (found[..., :2] - in_source(batch)) / batch["to_source"][:, None, :1, :1]
    assert 0.2 < abs(errors[inside]).max() < 0.251
    assert (found[inside][:, 2] == 1).all()


def test_a_joints_confidence_is_the_lower_of_its_two_maxima(made):
    preprocessor = Preprocessor(made("rtmpose"))
    batch = preprocessor([np.zeros((64, 48, 3), np.uint8)], boxes=[[4.8, 6.4, 43.2, 57.6]])
    outputs = {"simcc_x": np.zeros((1, 17, 96)), "simcc_y": np.zeros((1, 17, 128))}
    outputs["simcc_x"][0, 3, 21], outputs["simcc_y"][0, 3, 40] = 0.9, 0.6
    (found,) = preprocessor.decode(batch, outputs)
    np.testing.assert_allclose(found["keypoints"][0, 3], (11, 20.5, 0.6), atol=1e-4)
    with pytest.raises(UsageError, match=r"simcc_x must be \(batch, 17, 96\)"):
        preprocessor.decode(batch, dict(zip(KEYS, reversed(outputs.values()), strict=True)))


@pytest.mark.parametrize("kind", [np.asarray, torch.from_numpy])
def test_a_mirrored_target_flips_back_to_the_target(made, kind):
    joints, mirrored = np.zeros((2, 17, 3))
    joints[1], mirrored[2] = (20.1, 30.7, 2), (SIZE[0] - 20.1, 30.7, 2)
    given = zip(KEYS, reference.simcc(mirrored, SIZE), strict=False)
    back = flip_back({k: kind(v[None]) for k, v in given}, loader(made("rtmpose"), "val").info)
    for key, expected in zip(KEYS, reference.simcc(joints, SIZE), strict=False):
        np.testing.assert_allclose(back[key][0], expected, atol=1e-9)


def test_predictions_are_drawn_beside_their_targets(made):
    val = loader(made("rtmpose"), "val", 1)
    batch = next(iter(val))
    outputs = {key: batch[key] for key in KEYS}
    assert precomp.draw(batch, val.info, outputs).shape[1] > precomp.draw(batch, val.info).shape[1]


def test_simcc_needs_one_person_a_sample():
    with pytest.raises(UsageError, match="--recipe rtmpose"):
        load_recipe("openpose", ["simcc=true"])
