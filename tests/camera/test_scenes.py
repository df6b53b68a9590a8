"""A Preprocessor makes of new scenes what the build made of the dataset's."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import precomp
from benchmarks.scenes import CAMERAS, CLASSES
from precomp import Preprocessor, UsageError
from tests.camera.test_building import FILES, cam2bev, rgb, write_rig
from tests.datasets import loader, snippets


@pytest.fixture(scope="module")
def street(tmp_path_factory):
    """The scene has colours that snap to a class, and some that belong to none."""
    folder, random = tmp_path_factory.mktemp("street"), np.random.default_rng(0)
    config = write_rig(folder)
    files = {camera: folder / "data" / "val" / camera / "t_00000.png" for camera in CAMERAS}
    for file in files.values():
        noise = random.integers(-4, 5, (60, 96, 3)) * (random.random((60, 96, 1)) < 0.04)
        Image.fromarray((rgb(file) + noise).clip(0, 255).astype(np.uint8)).save(file)
    built = {n: cam2bev(config.with_name(f"{n}.yml"), folder / n) for n in ("config", "cameras")}
    return {camera: rgb(file) for camera, file in files.items()}, built


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("name", ["config", "cameras"])
def test_a_scene_equals_its_evaluation_sample(street, name, layout):
    scene, built = street
    (expected,) = loader(built[name], "val", layout=layout)
    assert (expected["inputs"] == 255).any()
    saved = json.loads(json.dumps(Preprocessor(built[name]).to_dict()))
    prepare = Preprocessor(saved, layout=layout)
    batch = prepare([dict(reversed(scene.items()))])
    for key in ("inputs", "to_source", "index"):
        np.testing.assert_array_equal(batch[key], expected[key], strict=True)

    (found,) = prepare.decode(batch, expected["labels"])
    assert found["labels"].shape == (60, 96)
    np.testing.assert_array_equal(found["labels"][6:54:2, ::2], expected["labels"][0])


def test_a_list_serves_in_the_order_of_the_cameras(street):
    scene, built = street
    prepare = Preprocessor(built["cameras"])
    listed = [scene[camera] for camera in prepare.info["cameras"]]
    assert np.array_equal(*prepare([listed, scene])["inputs"])
    assert prepare([])["inputs"].shape == (0, 4, 24, 48)


def test_a_dataset_whose_projection_was_on_disk_projects_only_with_its_cameras(street, tmp_path):
    config, scene = write_rig(tmp_path), street[0]
    (tmp_path / "data/val/homography").symlink_to("front")
    plain = Preprocessor(cam2bev(config, tmp_path / "plain", split="val"))
    with pytest.raises(UsageError, match=r"each of homography.*--cameras"):
        plain([scene])
    both = Preprocessor(cam2bev(config, tmp_path / "both", split="val", cameras=tmp_path / FILES))
    ready = [{"homography": scene["left"]}]
    np.testing.assert_array_equal(both(ready)["inputs"], plain(ready)["inputs"])
    expected = Preprocessor(street[1]["config"])([scene])["inputs"]
    np.testing.assert_array_equal(both([scene])["inputs"], expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda scene: scene, r"pass \[scene\]"),
        (lambda scene: [list(scene.values())], "dict with an image for each of front, rear"),
        (lambda scene: [scene | {"left": "a.png"}], r"scenes\[0\]\['left'\] is a path"),
        (lambda scene: [scene | {"left": scene["left"][::2, ::2]}], "is 48x30, and its camera"),
        (lambda scene: [{c: 255 - image for c, image in scene.items()}], "in no class"),
    ],
)
def test_a_wrong_scene_is_refused(street, change, message):
    with pytest.raises(UsageError, match=message):
        Preprocessor(street[1]["config"])(change(street[0]))


def test_pictures_use_the_first_colour_of_each_class(street):
    batches = loader(street[1]["cameras"], "val")
    assert batches.info["palette"] == {name: colours[0] for name, _, colours in CLASSES}
    (batch,) = batches
    shown = set(map(tuple, precomp.draw(batch, batches.info).reshape(-1, 3).tolist()))
    assert {CLASSES[n][2][0] for n in np.unique(batch["labels"])} <= shown


def test_the_manuals_prediction_runs(street, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shards").symlink_to(street[1]["config"])
    for camera, image in street[0].items():
        Image.fromarray(image).save(f"{camera}.png")
    names = {"model": SimpleNamespace(predict=lambda cameras: cameras[0])}
    exec(snippets("docs/replacing/cam2bev.md")[1], names)
    ids = next(iter(loader("shards", "val")))["inputs"][0, 0]
    colours = np.array([some[0] for _, _, some in CLASSES])
    np.testing.assert_array_equal(names["picture"][ids < 255], colours[ids[ids < 255]])
