import json

import cv2
import numpy as np
import pytest

from precomp import Dataset, Decoder, UsageError
from tests.datasets import build, in_source, loader
from tests.pose.people import SIZE, SMALL, training_batches

PARTNERS = [0, *(n + (1 if n % 2 else -1) for n in range(1, 17))]
UPRIGHT = "view.rotation=0", "view.half_body=0"


@pytest.mark.parametrize(("image", "format"), [("raw", "wds"), ("packed", "zarr"), ("jpeg", "wds")])
def test_pixels_and_keypoints_are_the_sources_under_to_source(people, tmp_path, image, format):
    changes = SMALL | {"view.half_body": 0}
    options = {"image": image, "format": format, "split": "train", "views": 2}
    train = loader(build(people, tmp_path, recipe="rtmpose", set=changes, **options), batch_size=10)
    file = people / "annotations" / "person_keypoints_train.json"
    labels, errors = json.loads(file.read_bytes())["annotations"], []
    for batch in training_batches(train, 2):
        assert not batch["image"][~batch["valid"]].any()
        assert not batch["simcc_x"][~batch["valid"]].any()
        for n in np.flatnonzero(batch["valid"]):
            source = train.source(batch["index"][n])
            joints = np.reshape(labels[source["annotation_id"] - 1]["keypoints"], (17, 3))
            joints = joints[PARTNERS] if batch["flipped"][n] else joints
            np.testing.assert_array_equal(batch["keypoints"][n, 0, :, 2], joints[:, 2])
            seen = joints[:, 2] > 0
            np.testing.assert_allclose(
                in_source(batch)[n, 0, seen], joints[seen, :2] + 0.5, atol=0.01
            )
            photo = cv2.imread(str(people / "train" / f"{source['image_id']}.png"))[..., ::-1]
            matrix = batch["to_source"][n].astype(float)
            matrix[:, 2] += matrix[:, :2].sum(axis=1) / 2 - 0.5
            fresh = cv2.warpAffine(
                photo, matrix, SIZE, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            )
            errors.append(np.median(abs(batch["image"][n].transpose(1, 2, 0) - fresh.astype(int))))
    assert max(errors) <= (1 if image == "raw" else 5)


def windows(path, epochs=12, **options):
    """Return the scales, and the shifts in shares of the output, of upright views."""
    plain = next(iter(loader(path, augment=False, shuffle=False)))["to_source"].astype(float)
    batches = training_batches(loader(path, shuffle=False, **options), epochs)
    drawn = np.array([batch["to_source"] for batch in batches], float)
    shifts = (drawn - plain) @ (24, 32, 1) / (plain[:, :1, 0] * SIZE)
    return drawn[..., 1, 1] / plain[:, 1, 1], shifts


def test_scale_and_shift_are_new_in_every_epoch_and_stay_on_the_canvas(made):
    scales, shifts = windows(made("rtmpose", *UPRIGHT))
    assert len(np.unique(scales.round(5))) > 0.98 * scales.size
    assert 0.6 <= scales.min() < 0.63 and 1.37 < scales.max() <= 1.4
    assert scales.std() == pytest.approx(0.4 * 0.5396, abs=0.02)
    assert (abs(shifts) > 1e-4).any(axis=2).mean() == pytest.approx(0.3, abs=0.08)
    assert 0.14 < abs(shifts).max() <= 0.16
    assert (scales / 2 + abs(shifts[..., 1])).max() <= 92 / 64 / 2 + 1e-4


def test_the_last_stage_needs_no_build(made):
    scales, shifts = windows(made("rtmpose", *UPRIGHT), crop={"scale": (0.75, 1.25), "shift": 0})
    assert 0.75 <= scales.min() < 0.78 and 1.22 < scales.max() <= 1.25
    assert abs(shifts).max() < 1e-4


def test_a_changed_crop_starts_with_the_next_epoch_and_is_resumed(made):
    path = made("rtmpose")
    first, usual = loader(path, batch_size=8), training_batches(loader(path, batch_size=8), 2)
    batches = iter(first)
    next(batches)
    first.set_crop(scale=[0.75, 1.25], shift=0)
    second = loader(path, batch_size=8)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert second.info["zoom"] == {"scale": (0.75, 1.25), "shift": 0}
    rest = [*batches, *first]
    for a, b in zip(rest, training_batches(second, 2), strict=True):
        np.testing.assert_array_equal(a["image"], b["image"])
    same = [np.array_equal(a["image"], b["image"]) for a, b in zip(rest, usual[1:], strict=True)]
    assert same == [True, True, False, False, False]


@pytest.mark.parametrize(
    ("options", "words"),
    [({"crop": {"scale": (1, 2)}}, "up to 1.44"), ({"size": (32, 32)}, "crop key 'size'")],
)
def test_what_the_views_do_not_hold_is_refused(made, options, words):
    with pytest.raises(UsageError, match=words):
        loader(made("rtmpose"), **options)


def test_a_field_that_cannot_be_scaled_names_the_way_out(people, tmp_path):
    with pytest.raises(UsageError, match=r"view\.fresh=false"):
        build(people, tmp_path, recipe="rtmpose", set={"annotations": "boxes"})


def test_a_dataset_and_a_decoder_give_the_loaders_rows(made):
    path = made("rtmpose")
    (batch,) = loader(path, shuffle=False, colour={"erase": 1})
    dataset = Dataset(path, tensors="numpy", colour={"erase": 1})
    dataset.set_epoch(0)
    for key, value in dataset[3].items():
        np.testing.assert_array_equal(value, batch[key][3])
    row = next(iter(Decoder(path, augment=False, tensors="numpy").pipeline(shuffle=False)))
    (plain,) = loader(path, shuffle=False, augment=False)
    np.testing.assert_array_equal(row["image"], plain["image"][0])
