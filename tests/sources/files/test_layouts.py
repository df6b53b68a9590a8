"""Finding annotation files, their splits, and their images."""

import json
import shutil
import unicodedata

import pytest

from precomp import DataError, UsageError
from tests.datasets import build, document, loader, manifest, picture, write


def files(out):
    return {
        name: [loader(out, name).source(n)["file"] for n in range(split["samples"])]
        for name, split in manifest(out)["splits"].items()
    }


@pytest.mark.parametrize(
    "layout",
    [
        {
            "train": ("annotations/person_keypoints_train2017.json", "train2017"),
            "val": ("annotations/person_keypoints_val2017.json", "val2017"),
        },
        {
            "train": ("annotations/person_keypoints_train2014.json", "images/train2014"),
            "minival2014": ("annotations/person_keypoints_minival2014.json", "minival2014"),
        },
        {
            "train": ("train/_annotations.coco.json", "train"),
            "val": ("valid/_annotations.coco.json", "valid"),
            "test": ("test/_annotations.coco.json", "test"),
        },
        {"train": ("annotations/person_keypoints_default.json", "images/default")},
        {"train": ("annotations/person_keypoints_Train.json", "images/Train")},
        {"train": ("result.json", "images")},
        {"train": ("test_my data.v2.JSON", ".")},
        {"val": ("hands_val.json", ".")},
        {"train": ("train.json", "images"), "val": ("val.json", "images_val")},
        {
            "train": ("annotations/train.json", "images"),
            "val": ("annotations/val.json", "images/valid"),
        },
        {
            "train": ("default.json", "images/default"),
            "val": ("Validation.json", "images/Validation"),
        },
        {"train": ("train.json", "pictures/train"), "val": ("val.json", "pictures/val")},
        {"train": ("train/labels.json", "train/data"), "val": ("val/labels.json", "val/data")},
    ],
    ids=lambda layout: next(iter(layout.values()))[0],
)
def test_layouts_are_found_without_flags(tmp_path, layout):
    root = tmp_path / "data"
    for file, images in layout.values():
        write(root / file, document(), root / images)
        for litter in (".DS_Store", "._labels.json", "Thumbs.db"):
            (root / file).with_name(litter).write_bytes(b"\0\5")
    (root / "tsconfig.json").write_text("// not JSON")
    (root / "stats.json").write_text('{"images": ["1.png"]}')
    expected = {name: [f"{at}/1.png".removeprefix("./")] for name, (_, at) in layout.items()}
    assert files(build(root, tmp_path / "out")) == expected


def test_official_cocos_other_files_are_not_read(tmp_path):
    write(
        tmp_path / "annotations/person_keypoints_train2017.json", document(), tmp_path / "train2017"
    )
    (tmp_path / "annotations/instances_train2017.json").write_text("{")
    assert list(files(build(tmp_path, tmp_path / "out"))) == ["train"]


def test_a_broken_split_is_an_error_unless_it_is_not_asked_for(tmp_path):
    write(tmp_path / "val.json", document())
    (tmp_path / "train.json").write_text('{"info": {')
    with pytest.raises(DataError, match=r"train\.json is not valid JSON"):
        build(tmp_path, tmp_path / "out")
    assert list(files(build(tmp_path, tmp_path / "out", split="valid"))) == ["val"]
    with pytest.raises(UsageError, match="Did you mean val"):
        build(tmp_path, tmp_path / "out", split=["vall"])


def test_two_files_of_one_split_need_one_chosen(tmp_path):
    for name in ("train2014", "train2017"):
        write(tmp_path / f"annotations/person_keypoints_{name}.json", document(), tmp_path / name)
    with pytest.raises(DataError, match="--split train2017"):
        build(tmp_path, tmp_path / "out")
    assert files(build(tmp_path, tmp_path / "out", split="train2017")) == {
        "train": ["train2017/1.png"]
    }


def test_splits_with_different_joints_are_refused(tmp_path):
    other = document()
    other["categories"][0]["keypoints"][0] = "tail"
    write(tmp_path / "train.json", document())
    write(tmp_path / "val.json", other)
    with pytest.raises(DataError, match="different joints"):
        build(tmp_path, tmp_path / "out")


@pytest.mark.parametrize("place", [".", "coco", "data/coco", "datasets/coco"])
def test_without_src_the_usual_places_are_tried(tmp_path, monkeypatch, place):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(DataError, match=r"coco/, data/coco/, datasets/coco/.*precomp demo"):
        build(None, "shards")
    write(tmp_path / place / "annotations/train.json", document(), tmp_path / place / "train")
    assert files(build(None, "shards")) == {"train": ["train/1.png"]}


def renamed(tmp_path, names, present):
    values = document(len(names))
    for image, name in zip(values["images"], names, strict=True):
        image["file_name"] = name
    for n, name in enumerate(present):
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        picture(n).save(tmp_path / "data" / name, "PNG")
    (tmp_path / "data" / "labels.json").write_text(json.dumps(values))
    return tmp_path / "data"


@pytest.mark.parametrize(
    ("name", "present"),
    [
        ("images\\a b.c.png", "images/a b.c.png"),
        ("C:\\Users\\me\\set\\images\\a.png", "images/a.png"),
        ("/home/me/set/images/a.png", "images/a.png"),
        ("../../upload/3/a.png", "images/a.png"),
        ("a.JPG", "a.jpg"),
        (unicodedata.normalize("NFC", "é.png"), unicodedata.normalize("NFD", "é.png")),
    ],
)
def test_images_are_found_by_the_end_of_their_path(tmp_path, name, present):
    data = renamed(tmp_path, [name], [present, "__MACOSX/images/a.png", ".ipynb_checkpoints/a.png"])
    assert files(build(data, tmp_path / "out")) == {"train": [present]}


def test_a_found_image_is_reported_and_two_candidates_are_an_error(tmp_path, capsys):
    data = renamed(tmp_path, ["/old/a.png"], ["x/a.png", "y/a.png"])
    with pytest.raises(DataError, match=r"x/a\.png or .*y/a\.png.*--images"):
        build(data, tmp_path / "out")
    assert files(build(data, tmp_path / "out", images=data / "y")) == {"train": ["y/a.png"]}
    assert "/old/a.png at y/a.png" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("names", "present"),
    [
        (["1.png", "2.png"], ["train/1.png", "val/1.png", "val/2.png"]),
        (["a/1.png", "a/2.png"], ["a/1.png", "b/2.png"]),
        (["/old/a/1.png", "/old/a/2.png"], ["a/1.png", "b/2.png"]),
        (["a/1.png", "gone/1.png"], ["a/1.png"]),
        (["1.png", "2.png"], ["1.png", "masks/2.png"]),
        (["a/1.png", "gone/2.png"], ["a/1.png", "b/2.png"]),
    ],
)
def test_a_missing_image_is_never_replaced_by_its_namesake(tmp_path, names, present):
    out = build(renamed(tmp_path, names, present), tmp_path / "out")
    assert files(out) == {"train": present[:1]}
    assert manifest(out)["splits"]["train"]["skipped"] == {"missing image": 1}


def test_a_splits_missing_image_is_not_sought_in_the_folder_of_another(tmp_path):
    data = renamed(tmp_path, ["1.png", "2.png"], ["pics/train/1.png", "pics/val/2.png"])
    (data / "labels.json").rename(data / "train.json")
    assert files(build(data, tmp_path / "out")) == {"train": ["pics/train/1.png"]}


def test_a_split_whose_folder_is_gone_does_not_take_anothers(tmp_path):
    write(tmp_path / "annotations" / "train.json", document(2), tmp_path / "train")
    (tmp_path / "annotations" / "val.json").write_text(json.dumps(document(2)))
    with pytest.raises(DataError, match=r"val\.json.*none is left.*missing image"):
        build(tmp_path, tmp_path / "out")


def test_two_splits_never_put_different_labels_on_the_same_frames(tmp_path):
    other = document(2)
    for annotation in other["annotations"]:
        annotation["keypoints"][0] = 5
    write(tmp_path / "train" / "labels.json", document(2))
    write(tmp_path / "val" / "labels.json", other)
    with pytest.raises(DataError, match="train and val would both read"):
        build(tmp_path, tmp_path / "out", images=tmp_path / "train")


def test_an_absolute_path_that_exists_gives_way_only_to_its_copy(tmp_path):
    original = tmp_path / "frames" / "a.png"
    data = renamed(tmp_path, [str(original)], ["overlays/a.png", "masks/a.png"])
    original.parent.mkdir()
    picture(7).save(original)
    assert files(build(data, tmp_path / "out")) == {"train": ["a.png"]}
    shutil.copy(original, data / "overlays" / "a.png")
    assert files(build(data, tmp_path / "again")) == {"train": ["overlays/a.png"]}


def test_an_empty_split_is_passed_over(tmp_path, capsys):
    write(tmp_path / "train" / "_annotations.coco.json", document())
    write(tmp_path / "test" / "_annotations.coco.json", document(0))
    assert list(files(build(tmp_path, tmp_path / "out"))) == ["train"]
    assert "lists no images" in capsys.readouterr().err


def test_images_elsewhere_are_found_with_a_flag(tmp_path):
    file = write(tmp_path / "labels" / "a.json", document(), tmp_path / "disk")
    with pytest.raises(DataError, match="--images"):
        build(file, tmp_path / "out")
    assert files(build(file, tmp_path / "out", images=tmp_path / "disk")) == {"train": ["1.png"]}


@pytest.mark.parametrize(
    ("name", "samples", "joints", "limbs", "pairs"),
    [
        ("coco_people4", 4, 18, 19, 8),
        ("aic", 3, 14, 14, 6),
        ("crowdpose", 2, 14, 0, 6),
        ("animalpose", 2, 20, 20, 8),
        ("ap10k", 2, 17, 17, 7),
        ("atrw", 2, 15, 14, 6),
        ("onehand10k", 4, 21, 20, 0),
        ("zebra", 2, 9, 8, 2),
        ("lspet_coco", 5, 14, 13, 6),
    ],
)
def test_public_datasets_build_as_they_are(real, tmp_path, name, samples, joints, limbs, pairs):
    batches = loader(build(real / "data" / name, tmp_path, limit=5, on_error="fail"))
    counts = [len(batches.info[key]) for key in ("joints", "limbs", "flip_pairs")]
    assert [batches.num_samples, *counts] == [samples, joints, limbs, pairs]
