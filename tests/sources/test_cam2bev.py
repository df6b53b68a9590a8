import shutil

import numpy as np
import pytest
from PIL import Image

from benchmarks.scenes import CAMERAS, CLASSES, write_scenes
from precomp import DataError
from precomp.reports.pictures.preview import write_preview
from precomp.store.manifest import read_manifest
from tests.building.readings import reading
from tests.datasets import build, class_names, loader, manifest, plain_batch

TINY = {"size": "32x16"}


def cam2bev(config, out, **options):
    return build(config, out, "cam2bev", **{"set": TINY, "views": None} | options)


def expected(file):
    """The middle 964x482 of a scene, resized to 512x256 by nearest."""
    colours = np.array(Image.open(file))[61:543]
    colours = colours[(2 * np.arange(256) + 1) * 482 // 512][
        :, (2 * np.arange(512) + 1) * 964 // 1024
    ]
    ids = np.full((256, 512), 255)
    for number, (_, _, some) in enumerate(CLASSES):
        for colour in some:
            ids[(colours == colour).all(axis=2)] = number
    return ids


def test_scenes_at_their_real_size_are_cropped_resized_and_numbered(tmp_path):
    out = cam2bev(write_scenes(tmp_path, {"train": 2, "val": 1}), tmp_path / "out", set={})
    for split, row in (("train", 1), ("val", 0)):
        (batch,) = loader(out, split, shuffle=False)
        views = [
            expected(tmp_path / "data" / split / c / f"t_{row:05d}.png") for c in (*CAMERAS, "bev")
        ]
        np.testing.assert_array_equal(batch["inputs"][row], views[:4])
        np.testing.assert_array_equal(batch["labels"][row], views[4])
        np.testing.assert_allclose(batch["to_source"][row] @ (512, 256, 1), (964, 543))
        assert "image" not in batch
    info = loader(out).info
    assert (info["views"], info["flip"], info["cameras"]) == (1, False, list(CAMERAS))
    assert (len(info["input_classes"]), class_names(out)) == (6, [name for name, _, _ in CLASSES])
    write_preview(out, read_manifest(out), tmp_path / "sheet.png")
    assert (tmp_path / "sheet.png").stat().st_size > 10_000


@pytest.fixture
def config(tmp_path):
    return write_scenes(tmp_path, {"train": 12, "val": 1}, (96, 60))


def edit(config, old, new):
    assert old in config.read_text()
    config.write_text(config.read_text().replace(old, new))


def test_a_flip_mirrors_and_swaps_the_cameras_and_upends_the_label(config, tmp_path):
    out = cam2bev(config, tmp_path / "out", set=TINY | {"flip": True})
    still, (moved,) = plain_batch(out), loader(out, shuffle=False)
    flipped = moved["flipped"]
    assert 0 < flipped.sum() < 12
    np.testing.assert_array_equal(
        moved["inputs"][flipped], still["inputs"][flipped][:, [0, 1, 3, 2], :, ::-1]
    )
    np.testing.assert_array_equal(moved["labels"][flipped], still["labels"][flipped][:, ::-1])
    np.testing.assert_array_equal(moved["inputs"][~flipped], still["inputs"][~flipped])
    np.testing.assert_allclose(
        moved["to_source"][flipped] @ (3, 5, 1), still["to_source"][flipped] @ (3, 11, 1)
    )


def test_an_input_that_is_seen_from_above_is_upended_too(config, tmp_path):
    shutil.copytree(tmp_path / "data/train/front", tmp_path / "data/train/homography")
    edit(
        config,
        ", ".join(f"../data/train/{camera}" for camera in CAMERAS),
        "../data/train/homography",
    )
    out = cam2bev(config, tmp_path / "out", split="train", set=TINY | {"flip": True})
    still, (moved,) = plain_batch(out), loader(out, shuffle=False)
    flipped = moved["flipped"]
    np.testing.assert_array_equal(moved["inputs"][flipped], still["inputs"][flipped][:, :, ::-1])


def test_the_configs_shape_limit_and_names_are_honoured(config, tmp_path):
    edit(
        config,
        "[256, 512]",
        "[24, 40]\nmax-samples-training: 4\nclass-names: [a, b, c, d, e, f, g]",
    )
    out = cam2bev(tmp_path, tmp_path / "out", set={})
    batches = loader(out)
    assert batches.info["fields"]["inputs"]["shape"] == (4, 24, 40)
    assert [batches.source(n)["file"] for n in range(4)] == [
        f"train/bev/t_{n:05d}.png" for n in (0, 3, 6, 9)
    ]
    assert class_names(out) == list("abcdefg")


def test_a_missing_view_costs_its_own_sample_and_shifts_no_other(config, tmp_path):
    whole = plain_batch(cam2bev(config, tmp_path / "whole"))
    (tmp_path / "data/train/left/t_00001.png").unlink()
    out = cam2bev(config, tmp_path / "out")
    np.testing.assert_array_equal(plain_batch(out)["inputs"], np.delete(whole["inputs"], 1, axis=0))
    assert "in left" in manifest(out)["splits"]["train"]["bad_samples"][0]["detail"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("../data/val/bev", "../data/gone/bev", "gone/bev as label-validation"),
        ("val/left, ../data/val/right", "val/right, ../data/val/left", "different cameras"),
        ("one-hot-palette-label", "palette", "gives no one-hot-palette-label"),
        ("[256, 512]", "256", "height, width"),
        ("[256, 512]", "[256, 512", "not valid YAML"),
    ],
)
def test_a_wrong_config_is_named(config, tmp_path, old, new, message):
    edit(config, old, new)
    with pytest.raises(DataError, match=rf"config\.yml.*{message}"):
        cam2bev(config, tmp_path / "out")


@pytest.mark.parametrize("name", ["1_FRLR.unetxst", "2_F.deeplab-mobilenet"])
def test_cam2bevs_own_configs_drive_a_build(real, tmp_path, name):
    model = shutil.copytree(real / "data" / "cam2bev" / "model", tmp_path / "model")
    for view in (*CAMERAS, "homography", "bev+occlusion"):
        folder = tmp_path / "data" / name.partition(".")[0] / "val" / view
        folder.mkdir(parents=True)
        Image.new("RGB", (964, 604), (150,) * 3 if "bev" in view else (0, 0, 142)).save(
            folder / "a.png"
        )
    out = cam2bev(model / f"config.{name}.yml", tmp_path / "out", split="val", set={})
    batch, info = plain_batch(out, "val"), loader(out, "val").info
    assert batch["inputs"].shape == (1, 4 if "FRLR" in name else 1, 256, 512)
    assert info["classes"][batch["labels"].max()]["name"] == "occluded"
    assert info["input_classes"][batch["inputs"].max()]["name"] == "car"


def test_images_chooses_the_data_though_the_configs_own_is_there(config, tmp_path):
    write_scenes(tmp_path / "other", {"train": 2, "val": 1}, (96, 60))
    (tmp_path / "other/data").rename(tmp_path / "mine")
    out = cam2bev(config, tmp_path / "out", images=tmp_path / "mine")
    assert len(plain_batch(out)["labels"]) == 2
    shutil.rmtree(tmp_path / "mine/val")
    with pytest.raises(DataError, match=r"input-validation, and that is no folder in .*mine"):
        cam2bev(config, tmp_path / "again", images=tmp_path / "mine")


def test_occluded_ground_is_ignore_where_the_palette_lacks_it(config, tmp_path):
    whole = plain_batch(cam2bev(config, tmp_path / "whole"))["labels"]
    edit(config, "label.xml", "input.xml")
    out = cam2bev(config, tmp_path / "out")
    assert (whole == 6).any()
    np.testing.assert_array_equal(plain_batch(out)["labels"], np.where(whole == 6, 255, whole))
    assert any("occluded" in warning for warning in manifest(out)["warnings"])


def test_folders_and_names_that_the_config_leaves_out_are_named(config, tmp_path):
    assert not reading(config, source="cam2bev").unused
    shutil.copytree(tmp_path / "data/val", tmp_path / "data/test")
    shutil.copytree(tmp_path / "data/val/bev", tmp_path / "data/val/homography")
    edit(config, "[256, 512]", "[256, 512]\nclass-names: [a, b]\ninput-testing: ../data/test/front")
    unused = reading(config, source="cam2bev").unused
    assert [line.split()[0] for line in unused] == ["class-names", "test/", "val/homography/"]
    cameras = ", ".join(f"../data/test/{camera}" for camera in CAMERAS)
    edit(config, "../data/test/front", f"[{cameras}]\nlabel-testing: ../data/test/bev")
    assert list(reading(config, source="cam2bev").splits) == ["train", "val", "test"]
