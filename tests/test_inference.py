import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from precomp import DataError, Preprocessor, UsageError
from precomp.recipes import built_in_names
from tests.datasets import (
    build,
    document,
    loader,
    manifest,
    person,
    picture,
    plain_batch,
    save,
    snippets,
)

RECIPES = {
    "openpose": ("openpose", {"size": "80x64", "eval.size": "192x160"}),
    "cpm-mobile": ("cpm-mobile", {"size": "96x128"}),
    "hourglass": ("hourglass", {"size": "64x64"}),
    "topdown": ("topdown", {"size": "96x128"}),
    "hrnet": ("hrnet", {"size": "96x128", "heatmaps.grid": "udp"}),
    "rtmpose": ("rtmpose", {"size": "96x128"}),
    "segmentation": ("segmentation", {"size": "128x96"}),
    "cropped": ("segmentation", {"size": "64x64", "margin": 0, "view": {"fit": "crop"}}),
    "yolov2": ("yolov2", {"size": "128x96"}),
}
# The size as stored, the EXIF orientation and the mode.
PHOTOS = {
    "wide.jpg": ((411, 200), 1, "RGB"),
    "turned.jpg": ((150, 97), 6, "RGB"),
    "mirrored.png": ((61, 83), 5, "RGBA"),
    "grey.jpg": ((128, 96), 3, "L"),
}
ALONE = """
import json, sys
sys.modules["torch"] = sys.modules["numba"] = None
import numpy as np
from precomp import Preprocessor
for path, files, boxes, out in json.load(sys.stdin):
    preprocessor = Preprocessor(path)
    preprocessor.save(out + ".json")
    for name, each in (("manifest", preprocessor), ("json", Preprocessor(out + ".json"))):
        np.savez(f"{out}-{name}", **each([each.read(file) for file in files], boxes))
"""


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """Two people in each photo, side by side, each with a box, joints and a rectangular outline."""
    folder, random = tmp_path_factory.mktemp("export"), np.random.default_rng(0)
    values = document(0)
    for n, (name, (size, turn, mode)) in enumerate(PHOTOS.items()):
        exif = Image.Exif()
        exif[0x0112] = turn
        save(folder / name, picture(n, size), mode, exif=exif)
        width, height = size[::-1] if turn >= 5 else size
        values["images"].append({"id": n, "file_name": name, "width": width, "height": height})
        for left in (0.05, 0.55):
            box = random.uniform((left, 0.1, 0.3, 0.5), (left + 0.05, 0.2, 0.35, 0.7))
            x, y, w, h = (box * (width, height, width, height)).round(2).tolist()
            shape = np.array([[0.5, 0], [1, 0.4], [0, 0.4], [0.9, 1], [0.1, 1]])
            joints = np.column_stack([shape * (w, h) + (x, y), [2] * 5]).ravel().tolist()
            more = {"segmentation": [[x, y, x + w, y, x + w, y + h, x, y + h]], "area": w * h}
            number = len(values["annotations"])
            values["annotations"].append(person(n, joints, id=number, bbox=[x, y, w, h], **more))
    (folder / "val.json").write_text(json.dumps(values))
    return folder


@pytest.fixture(scope="module")
def shards(export, tmp_path_factory):
    root = tmp_path_factory.mktemp("shards")
    return {
        name: build(export / "val.json", root / name, recipe=recipe, image="raw", set=settings)
        for name, (recipe, settings) in RECIPES.items()
    }


def labelled(export, key):
    """For each photo, its two people's values."""
    annotations = json.loads((export / "val.json").read_bytes())["annotations"]
    return np.array([each[key] for each in annotations]).reshape(len(PHOTOS), 2, -1)


def corners(export):
    boxes = labelled(export, "bbox")
    return np.concatenate([boxes[..., :2], boxes[..., :2] + boxes[..., 2:]], axis=-1)


def inputs(export, path):
    boxes = corners(export).tolist() if manifest(path)["recipe"]["person"] else None
    return [str(export / name) for name in PHOTOS], boxes


def found_from_targets(export, path, layout="nchw"):
    """What a network that gives the targets would find."""
    preprocessor, (files, boxes) = Preprocessor(path, layout=layout), inputs(export, path)
    batch = preprocessor(map(preprocessor.read, files), boxes)
    (targets,) = loader(path, "val", layout=layout)
    assert np.array_equal(batch["image"], targets["image"])
    return preprocessor.decode(batch, targets)


def assert_bit_equal(batch, stored):
    for key in ("image", "to_source"):
        assert (batch[key].dtype, batch[key].shape) == (stored[key].dtype, stored[key].shape)
        assert batch[key].tobytes() == stored[key].tobytes()


def test_every_recipe_is_bit_equal_to_its_split_without_torch_or_numba(export, shards, tmp_path):
    elsewhere = {"cam2bev", "classify", "detect", "detect-pose", "instances"}
    assert {recipe for recipe, _ in RECIPES.values()} == set(built_in_names()) - elsewhere
    jobs = []
    for name, path in shards.items():
        (tmp_path / name).mkdir()
        alone = shutil.copy(path / "manifest.json", tmp_path / name)
        jobs.append([alone, *inputs(export, path), str(tmp_path / name)])
    subprocess.run([sys.executable, "-c", ALONE], input=json.dumps(jobs).encode(), check=True)
    for name, path in shards.items():
        for way in ("manifest", "json"):
            assert_bit_equal(np.load(tmp_path / f"{name}-{way}.npz"), plain_batch(path, "val"))


@pytest.mark.parametrize("recipe", ["openpose", "topdown"])
def test_real_photos_are_bit_equal_too(real, tmp_path, recipe):
    folder = real / "data" / "coco_tiny"
    file = folder / "annotations" / "person_keypoints_val2017.json"
    out = build(file, tmp_path, recipe=recipe, image="raw", limit=6, set={})
    stored, preprocessor = loader(out, "val"), Preprocessor(out)
    sources = [stored.source(n) for n in range(stored.num_samples)]
    photos = [preprocessor.read(next(folder.rglob(f"*{s['image_id']:012d}.jpg"))) for s in sources]
    boxes = None
    if recipe == "topdown":
        given = {each["id"]: each["bbox"] for each in json.loads(file.read_bytes())["annotations"]}
        boxes = np.array([given[each["annotation_id"]] for each in sources])
        boxes[:, 2:] += boxes[:, :2]
    assert_bit_equal(preprocessor(photos, boxes), next(iter(stored)))


def test_photos_are_read_upright_unless_the_recipe_ignores_exif(export, shards):
    upright = Preprocessor(shards["yolov2"])
    settings = upright.to_dict()
    settings["recipe"]["exif"] = "ignore"
    with Image.open(export / "mirrored.png") as image:
        turned = ImageOps.exif_transpose(image).convert("RGB")
        assert np.array_equal(upright.read(image.filename), turned)
        assert np.array_equal(Preprocessor(settings).read(image.filename), image.convert("RGB"))


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize(("name", "tolerance"), [("topdown", 0.05), ("openpose", 1.5)])
def test_keypoints_come_back_to_their_labels(export, shards, name, tolerance, layout):
    everyone = labelled(export, "keypoints").reshape(len(PHOTOS), 2, 5, 3)[..., :2] + 0.5
    results = found_from_targets(export, shards[name], layout)
    for found, people in zip(results, everyone, strict=True):
        points = found["keypoints"][..., :2]
        if name == "openpose":
            points = points[np.argsort(points[:, 0, 0])]
        assert points == pytest.approx(people, abs=tolerance)
        assert found["scores"].shape == (2,)


def test_boxes_come_back_to_their_labels(export, shards):
    results = found_from_targets(export, shards["yolov2"])
    for found, boxes in zip(results, corners(export), strict=True):
        assert np.array(sorted(found["boxes"].tolist())) == pytest.approx(boxes, abs=0.01)
        assert (found["scores"].tolist(), found["classes"].tolist()) == ([1, 1], [0, 0])


def test_raw_boxes_are_clipped_and_those_in_the_padding_go(shards):
    preprocessor = Preprocessor(shards["yolov2"])
    batch = preprocessor([np.zeros((40, 256, 3), np.uint8)])  # Rows 38 to 58 of the input.
    raw = torch.zeros(1, 5, 6, 3, 4)
    raw[:, :, 4] = -20
    raw[0, 0, 4, 1, 0], raw[0, 0, 4, 0, 3], raw[0, 0, 2:4, 0, 3] = 0, 5, -2
    (found,) = preprocessor.decode(batch, raw.flatten(1, 2))
    assert found["boxes"] == pytest.approx(np.array([[0, 0, 32 + 1.3221 * 32, 40]]), abs=1e-3)
    assert found["scores"].tolist() == [0.5]
    assert preprocessor.decode(batch, raw.flatten(1, 2), conf=0.6)[0]["boxes"].shape == (0, 4)


def test_label_maps_come_back_at_their_photos_size(export, shards):
    results = found_from_targets(export, shards["segmentation"])
    for name, found, boxes in zip(PHOTOS, results, corners(export), strict=True):
        with Image.open(export / name) as image:
            expected = np.zeros(ImageOps.exif_transpose(image).size[::-1], np.uint8)
        for x1, y1, x2, y2 in boxes.round().astype(int):
            expected[y1:y2, x1:x2] = 1
        assert (found["labels"] == expected).mean() > 0.97
    wide = found_from_targets(export, shards["cropped"])[0]["labels"]
    assert np.flatnonzero((wide != 255).any(axis=0)).tolist() == list(range(105, 305))


def test_people_are_grouped_by_photo_whatever_the_number_of_boxes(shards):
    preprocessor, photo = Preprocessor(shards["hourglass"]), np.zeros((90, 90, 3), np.uint8)
    boxes = [[], [0, 0, 20, 20], torch.tensor([[40, 0, 60, 20], [0, 40, 20, 60]]), np.zeros((0, 4))]
    batch = preprocessor([photo] * 4, boxes)
    assert batch["index"].tolist() == [1, 2, 2]
    maps = np.zeros((3, 5, 16, 16), np.float32)
    maps[..., 7:9, 7:9] = 1
    heads = [found["keypoints"][:, 0, :2].tolist() for found in preprocessor.decode(batch, maps)]
    assert heads == [[], [[10, 10]], [[50, 10], [10, 50]], []]
    (nobody,) = preprocessor.decode(preprocessor([photo], [[]]), maps[:0])
    assert nobody["keypoints"].shape == (0, 5, 3)


@pytest.mark.parametrize("name", RECIPES)
def test_info_is_the_loaders_and_survives_a_checkpoint(shards, tmp_path, name):
    torch.save(Preprocessor(shards[name]).to_dict(), tmp_path / "model.pt")
    info = Preprocessor(torch.load(tmp_path / "model.pt", weights_only=True)).info
    assert info == {key: loader(shards[name], "val").info[key] for key in info}


def test_a_remote_dataset_gives_the_same_settings(shards, serve):
    url = serve(shards["topdown"]).url
    for path in (url, f"{url}/manifest.json"):
        assert Preprocessor(path).to_dict() == Preprocessor(shards["topdown"]).to_dict()


PHOTO = np.zeros((30, 40, 3), np.uint8)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("yolov2", [PHOTO], r"pass \[image\]"),
        ("yolov2", ["photo.jpg"], r"pass \[image\]"),
        ("yolov2", [["photo.jpg"]], r"images\[0\] is a path"),
        ("yolov2", [[PHOTO, PHOTO / 255]], r"images\[1\] must be uint8"),
        ("yolov2", [[PHOTO.transpose(2, 0, 1)]], r"not uint8 \(3, 30, 40\)"),
        ("yolov2", [[PHOTO[:0]]], "must be uint8"),
        ("yolov2", [[PHOTO], [[0, 0, 9, 9]]], "leave out boxes="),
        ("topdown", [[PHOTO]], "an entry for each"),
        ("topdown", [[PHOTO], [0, 0, 9, 9]], "an entry for each"),
        ("topdown", [[PHOTO], [[0, 0, 9, 9, 1, 1]]], r"fifth value, not \(6,\)"),
        ("topdown", [[PHOTO], [[0, 0, 9, 9, 3]]], "Scores are from 0 to 1"),
        ("topdown", [[PHOTO], [[20, 5, 9, 9]]], "COCO's x, y, width, height"),
        ("topdown", [[PHOTO], [[0, 0, np.nan, 9]]], "is no box"),
    ],
)
def test_wrong_images_and_boxes_are_refused(shards, name, arguments, message):
    with pytest.raises(UsageError, match=message):
        Preprocessor(shards[name])(*arguments)


def test_wrong_files_are_refused_by_name(export, shards, tmp_path):
    preprocessor = Preprocessor(shards["topdown"])
    (tmp_path / "cut.jpg").write_bytes((export / "wide.jpg").read_bytes()[:2000])
    with (tmp_path / "huge.jpg").open("wb") as sparse:
        sparse.truncate(3 * 2**30)
    causes = {
        "cut.jpg": "cannot be decoded",
        "lost.jpg": "cannot be read",
        "huge.jpg": "has .* past",
    }
    for name, message in causes.items():
        with pytest.raises(DataError, match=f"{name} {message}"):
            preprocessor.read(tmp_path / name)
    for path, message in [
        (export / "val.json", r"val\.json is not a Preprocessor's settings"),
        (export / "wide.jpg", r"wide\.jpg is not a Preprocessor's settings"),
        (tmp_path / "lost.json", r"Cannot read .*lost\.json"),
        (tmp_path, r"has no manifest\.json"),
        ({"model": torch.zeros(1)}, "This dict is not"),
        (preprocessor.to_dict() | {"preprocessor_version": 3}, "Upgrade precomp"),
    ]:
        with pytest.raises(DataError, match=message):
            Preprocessor(path)
    with pytest.raises(UsageError, match="a file of its own"):
        preprocessor.save(tmp_path / "manifest.json")
    with pytest.raises(UsageError, match="whole batch first"):
        preprocessor.decode(PHOTO, {})
    batch = preprocessor([PHOTO], [[0, 0, 9, 9]])
    with pytest.raises(UsageError, match="lost its precision"):
        preprocessor.decode(batch | {"to_source": batch["to_source"].astype(np.float16)}, {})


def test_the_manuals_python_runs(export, shards, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(shards["yolov2"], "shards")
    shutil.copytree(shards["topdown"], "pose-shards")
    shutil.copy(export / "turned.jpg", "photo.jpg")
    torch.manual_seed(0)
    names = {"model": torch.nn.Conv2d(3, 30, 32, 32), "pose_model": torch.nn.Conv2d(3, 5, 4, 4)}
    for code in snippets("docs/predicting.md"):
        exec(code, names)
    assert len(names["keypoints"]) == len(names["found"]["boxes"]) > 0
