"""A build makes `bev+occlusion` and `homography` when the config names them and they are absent."""

import shutil

import msgspec
import numpy as np
import pytest
import yaml
from PIL import Image

from benchmarks.scenes import CAMERAS, write_scenes
from precomp import DataError, UsageError
from precomp.camera.occlusion import occlude
from precomp.camera.projection import project
from precomp.camera.rig import Camera, Drone, Rig
from tests.building.readings import reading
from tests.datasets import build, manifest, plain_batch

RIG = Rig(
    Drone(100, 100, 48, 30, 0, 0, 50),
    tuple(Camera(28, 40, 48, 30, 0.5, 0, 3, yaw, 5, 0) for yaw in (0, 180, 90, -90)),
)
FILES = "preprocessing/camera_configs/data"


def cam2bev(config, out, **options):
    return build(config, out, "cam2bev", **{"set": {"size": "48x24"}, "views": None} | options)


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def rgb(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def write_rig(folder):
    """Write scenes with camera files, and a config that trains on both made folders."""
    config = write_scenes(folder, {"train": 3, "val": 1}, (96, 60))
    (folder / FILES).mkdir(parents=True)
    for name, camera in zip(("drone", *CAMERAS), (RIG.drone, *RIG.cameras), strict=True):
        (folder / FILES / f"{name}.yaml").write_text(yaml.dump(msgspec.to_builtins(camera)))
    edit(config, "/bev\n", "/bev+occlusion\n")
    shutil.copy(config, config.with_name("cameras.yml"))
    for split in ("train", "val"):
        cameras = ", ".join(f"../data/{split}/{camera}" for camera in CAMERAS)
        edit(config, cameras, f"../data/{split}/homography")
    return config


@pytest.fixture
def config(tmp_path):
    return write_rig(tmp_path)


@pytest.mark.slow
def test_made_folders_build_what_the_same_folders_on_disk_do(config, tmp_path):
    made = cam2bev(config, tmp_path / "made")
    assert not manifest(made)["unused"]
    for file in (tmp_path / "data").glob("*/bev/*.png"):
        views = [rgb(file.parents[1] / camera / file.name) for camera in CAMERAS]
        images = {"bev+occlusion": occlude(RIG, rgb(file)), "homography": project(RIG, views)}
        for name, image in images.items():
            (file.parents[1] / name).mkdir(exist_ok=True)
            Image.fromarray(image).save(file.parents[1] / name / file.name)
    shutil.rmtree(tmp_path / "preprocessing")
    read = cam2bev(config, tmp_path / "read")
    for split in ("train", "val"):
        ours, theirs = plain_batch(made, split), plain_batch(read, split)
        for key in ("inputs", "labels", "to_source"):
            np.testing.assert_array_equal(ours[key], theirs[key])


@pytest.mark.parametrize(
    ("street", "name"), [("full", "1_FRLR.deeplab-mobilenet"), ("front_only", "2_F.unetxst")]
)
def test_cam2bevs_own_configs_give_its_own_preprocessed_images(real, tmp_path, street, name):
    reference, rig = real / "reference" / "cam2bev" / street, name.partition(".")[0]
    config = shutil.copytree(real / "data/cam2bev/model", tmp_path / "model") / f"config.{name}.yml"
    shutil.copytree(reference / "input", tmp_path / "preprocessing" / "camera_configs" / rig)

    def built(out, images):
        for folder, file in images.items():
            (tmp_path / "data" / rig / "val" / folder).mkdir(parents=True)
            shutil.copy(file, tmp_path / "data" / rig / "val" / folder / "a.png")
        return plain_batch(cam2bev(config, tmp_path / out, split="val", set={}), "val")

    made = built("made", {file.stem: file for file in (reference / "input").glob("*.png")})
    theirs = {"homography": "ipm/front.png", "bev+occlusion": "occlusion/bev.png"}
    read = built("read", {folder: reference / file for folder, file in theirs.items()})
    for key in ("inputs", "labels"):
        np.testing.assert_array_equal(made[key], read[key])


def test_cameras_names_the_folder_of_camera_files(config, tmp_path):
    (tmp_path / FILES).rename(tmp_path / "mine")
    with pytest.raises(DataError, match=rf"{FILES}.*--cameras"):
        cam2bev(config, tmp_path / "out")
    assert len(plain_batch(cam2bev(config, tmp_path / "out", cameras=tmp_path / "mine"))["labels"])
    with pytest.raises(UsageError, match="--cameras is for the sources cam2bev"):
        build(tmp_path, tmp_path / "coco", cameras=tmp_path / "mine")


@pytest.mark.parametrize("name", ["config.yml", "cameras.yml"])
@pytest.mark.parametrize("camera", ["drone", "rear"])
def test_a_missing_camera_file_is_named(config, tmp_path, name, camera):
    (tmp_path / FILES / f"{camera}.yaml").unlink()
    with pytest.raises(DataError, match=rf"{FILES}/{camera}\.yaml is missing"):
        reading(config.with_name(name), source="cam2bev")


@pytest.mark.parametrize("folder", ["bev", "left"])
def test_a_missing_source_folder_is_named(config, tmp_path, folder):
    shutil.rmtree(tmp_path / "data/val" / folder)
    with pytest.raises(DataError, match=f"made from ../data/val/{folder}, which is absent too"):
        reading(config, source="cam2bev")


def test_a_camera_that_only_the_label_would_use_gives_a_warning(config, tmp_path):
    shutil.copy(tmp_path / FILES / "front.yaml", tmp_path / FILES / "roof.yaml")
    warnings = reading(config.with_name("cameras.yml"), source="cam2bev").warnings
    assert any("also describes roof" in str(warning) for warning in warnings)


@pytest.mark.parametrize("camera", ["drone", "left"])
def test_a_camera_file_for_another_image_size_is_refused(config, tmp_path, camera):
    edit(tmp_path / FILES / f"{camera}.yaml", "px: 48", "px: 96")
    with pytest.raises(DataError, match=rf"{camera}\.yaml has px 96 .* 96x60 images"):
        reading(config, source="cam2bev")


def test_one_image_of_another_size_is_a_bad_sample(config, tmp_path):
    Image.new("RGB", (48, 30)).save(tmp_path / "data/train/rear/t_00002.png")
    with pytest.raises(DataError, match=r"train/rear/t_00002\.png is 48x30"):
        cam2bev(config, tmp_path / "out", on_error="fail")


@pytest.mark.parametrize("change", ["camera file", "camera image"])
def test_a_rerun_notices_every_file_that_a_made_image_depends_on(config, tmp_path, change):
    before = plain_batch(cam2bev(config, tmp_path / "out"))["inputs"]
    if change == "camera file":
        edit(tmp_path / FILES / "right.yaml", "pitch: 5", "pitch: 25")
    else:
        Image.new("RGB", (96, 60), (255, 0, 0)).save(tmp_path / "data/train/right/t_00001.png")
    after = plain_batch(cam2bev(config, tmp_path / "out"))["inputs"]
    assert (before != after).any()
    np.testing.assert_array_equal(after, plain_batch(cam2bev(config, tmp_path / "new"))["inputs"])
