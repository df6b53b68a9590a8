import json

import h5py
import numpy as np
import pytest

from precomp import DataError
from tests.datasets import (
    build,
    digests,
    in_source,
    loader,
    manifest,
    picture,
    plain_batch,
    save,
    stock_samples,
)

JOINTS = np.column_stack([np.arange(16) * 4.0 + 30, np.arange(16) * 3.0 + 20])
CENTRE, SCALE = [60.0, 40.0], 0.4
SQUARE = {"size": "64x64", "margin": 16}


def hrnet(image="a.jpg"):
    joints = [[-1, -1], *JOINTS[1:].tolist()]
    return {
        "image": image,
        "center": CENTRE,
        "scale": SCALE,
        "joints": joints,
        "joints_vis": [0] + [1] * 15,
    }


def pytorch_pose(validation=0.0, hidden=()):
    joints = [[x, y, float(n not in hidden)] for n, (x, y) in enumerate(JOINTS.tolist())]
    entry = {
        "img_paths": "a.jpg",
        "objpos": CENTRE,
        "scale_provided": SCALE,
        "isValidation": validation,
    }
    return entry | {"img_width": 120.0, "img_height": 90.0, "joint_self": [[0, 0, 0], *joints[1:]]}


def write_h5(path, names=(b"a.jpg",), hidden=()):
    with h5py.File(path, "w") as file:
        file["imgname"], file["scale"] = np.array(names), [SCALE * 1.25]
        file["center"], file["part"] = [[60, 40 + 15 * SCALE]], [[[0, 0], *JOINTS[1:]]]
        file["visible"] = [[float(n not in (0, *hidden)) for n in range(16)]]


@pytest.fixture
def root(tmp_path):
    save(tmp_path / "data" / "images" / "a.jpg", picture(0))
    (tmp_path / "data" / "annot").mkdir()
    return tmp_path / "data"


def test_the_three_forms_give_the_same_shards(root, tmp_path):
    (root / "annot" / "train.json").write_text(json.dumps([hrnet()]))
    (root / "annot" / "mpii_annotations.json").write_text(json.dumps([pytorch_pose()]))
    write_h5(root / "annot" / "train.h5")
    write_h5(root / "annot" / "old.h5", [[*map(float, b"a.jpg"), 0, 0]])
    found = [
        digests(build(file, tmp_path / file.name, "mpii", views=2, set=SQUARE), "*.tar")
        for file in sorted((root / "annot").iterdir())
    ]
    assert len(found[0]) == 2
    assert found == found[:1] * 4


def test_the_window_joints_and_head_size_are_mpiis(root, tmp_path):
    (root / "annot" / "valid.json").write_text(json.dumps([hrnet()]))
    out = build(root, tmp_path / "out", "mpii", set=SQUARE)
    batch = plain_batch(out, "val")
    np.testing.assert_allclose(in_source(batch)[0, 0, 1:], JOINTS[1:] - 0.5, atol=0.01)
    assert batch["keypoint_weights"].tolist() == [[0] + [1] * 15]
    side = 200 * SCALE * 1.25
    np.testing.assert_allclose(batch["to_source"][0, :, :2], np.eye(2) * side / 64)
    np.testing.assert_allclose(batch["to_source"][0] @ (32, 32, 1), (59.5, 39.5 + 15 * SCALE))
    assert stock_samples(out, "val")[0]["annotations"]["annotations"][0]["head_size"] == 25 * SCALE
    info = loader(out, "val").info
    assert info["flip_pairs"] == [(0, 5), (1, 4), (2, 3), (10, 15), (11, 14), (12, 13)]
    assert info["joints"][0] == "right_ankle"


@pytest.mark.parametrize("form", ["json", "h5"])
def test_a_hidden_joint_with_coordinates_is_labelled(root, tmp_path, form):
    file = root / f"people.{form}"
    file.write_text(json.dumps([pytorch_pose(hidden=[3])]))
    if form == "h5":
        write_h5(file, hidden=[3])
    batch = plain_batch(build(root, tmp_path / "out", "mpii", set=SQUARE))
    assert batch["keypoints"][0, 0, :5, 2].tolist() == [0, 2, 2, 1, 2]
    assert batch["keypoint_weights"][0, :5].tolist() == [0, 1, 1, 1, 1]


def test_is_validation_gives_the_split(root, tmp_path):
    (root / "mpii_annotations.json").write_text(json.dumps([pytorch_pose(v) for v in (0, 1, 0)]))
    splits = manifest(build(root, tmp_path / "out", "mpii"))["splits"]
    assert {name: split["samples"] for name, split in splits.items()} == {"train": 2, "val": 1}
    assert list(manifest(build(root, tmp_path / "val", "mpii", split="val"))["splits"]) == ["val"]


def test_hrnets_folder_gives_its_splits_with_a_test_set_of_boxes_alone(root, tmp_path):
    for name in ("train", "trainval", "valid", "test"):
        save(root / "images" / f"{name}.jpg", picture(0))
        entry = {
            k: v for k, v in hrnet(f"{name}.jpg").items() if name != "test" or "joints" not in k
        }
        (root / "annot" / f"{name}.json").write_text(json.dumps([entry]))
    out = build(root, tmp_path / "out", "mpii")
    assert list(manifest(out)["splits"]) == ["train", "val", "test"]
    assert not plain_batch(out, "test")["keypoint_weights"].any()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps([hrnet() | {"scale": 0}]), "no usable centre and scale"),
        (json.dumps([hrnet() | {"joints": [[1, 2]], "joints_vis": [1]}]), "16 joints take 48"),
        (json.dumps([hrnet() | {"joints_vis": [1]}]), "16 joints and 1 joints_vis"),
        (json.dumps({"images": [{"file_name": "a.jpg"}]}), "precomp build coco"),
        ("\x89HDF broken", "not an MPII .h5"),
    ],
)
def test_a_wrong_file_is_named(root, tmp_path, text, message):
    (root / "train.json").write_bytes(text.encode("latin-1"))
    with pytest.raises(DataError, match=rf"(?s)train\.json.*{message}"):
        build(root, tmp_path / "out", "mpii")


def test_the_public_json_and_h5_show_the_same_people_alike(real, tmp_path):
    files = real / "data" / "mpii" / "test_mpii.json", real / "data" / "mpii" / "valid.h5"
    views = []
    for file, split in zip(files, ("train", "val"), strict=True):
        out = build(file, tmp_path / split, "mpii", set={})
        batch = plain_batch(out, split)
        views.append(
            {loader(out, split).source(n)["file"]: batch["keypoints"][n, ..., :2] for n in range(5)}
        )
    for name, keypoints in views[0].items():
        np.testing.assert_allclose(keypoints, views[1][name], atol=1)  # The .h5 has whole pixels.


def test_lsps_window_is_wider_and_not_moved_down(root, tmp_path):
    entry = pytorch_pose(1) | {"dataset": "LEEDS"}
    entry["joint_self"][2] = [0, 0, 0]
    (root / "LEEDS_annotations.json").write_text(json.dumps([entry]))
    out = build(root, tmp_path / "out", "mpii", set=SQUARE)
    batch = plain_batch(out, "val")
    np.testing.assert_allclose(batch["to_source"][0, 0, 0] * 64, 200 * SCALE * 1.4375)
    np.testing.assert_allclose(batch["to_source"][0] @ (32, 32, 1), (59.5, 39.5))
    assert batch["keypoint_weights"][0, 6:8].tolist() == [0, 1]  # No pelvis without both hips.
    assert "head_size" not in stock_samples(out, "val")[0]["annotations"]["annotations"][0]


@pytest.mark.parametrize("source", ["mpii", "coco"])
def test_pytorch_poses_coco_file_points_to_cocos_own(root, tmp_path, source):
    (root / "coco_annotations.json").write_text(json.dumps([pytorch_pose() | {"dataset": "coco"}]))
    with pytest.raises(DataError, match="person_keypoints"):
        build(root, tmp_path / "out", source)


@pytest.mark.parametrize("src", [".", "v1", "v1/mpii.mat"])
def test_the_official_mat_file_points_to_the_forms_that_are_read(root, tmp_path, src):
    (root / "v1").mkdir()
    (root / "v1" / "mpii.mat").write_bytes(b"MATLAB 5.0 MAT-file\0\xff")
    with pytest.raises(DataError, match=r"mpii\.mat is a MATLAB file.*mpii_annotations\.json"):
        build(root / src, tmp_path / "out", "mpii")
