import pytest

from precomp.errors import DataError
from tests.datasets import manifest, picture, save
from tests.stored import build_once, names, stored


def build(root, files, **options):
    for n, file in enumerate(files):
        if file.endswith("/"):
            (root / "src" / file).mkdir(parents=True)
        else:
            save(root / "src" / file, picture(n, (24, 16)), format="PNG")
    return build_once(root / "src", root / "out", "imagefolder", **options)


def labels(out):
    classes = names(out)
    return {
        split: sorted(classes[each["class_id"]] for each in stored(out, split).values())
        for split in manifest(out)["splits"]
    }


BOTH = {"train": ["bus", "train"], "val": ["train"]}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("train/bus/1.png train/train/1.png valid/train/2.png", BOTH),
        ("data/train/bus/1.png data/train/train/1.png data/val/train/2.png", BOTH),
        ("seg_train/seg_train/bus/1.png seg_train/seg_train/train/1.png val/train/2.png", BOTH),
        ("bus/train/1.png train/train/1.png train/val/2.png", BOTH),
        ("train/bus/images/1.JPG train/train/images/1.png val/Train/2.png", BOTH),
        ("bus/1.png train/1.png bus/.ipynb_checkpoints/1.png", {"train": ["bus", "train"]}),
        ("ant/1.png train/1.png", {"train": ["ant", "train"]}),
        ("bus/red/1.png train/steam/1.png", {"train": ["bus", "train"]}),
        ("train/bus/1.png train/train/1.png test/7.png", {"train": ["bus", "train"]}),
        ("train/bus/1.png train/train/1.png test/unknown/7.png", {"train": ["bus", "train"]}),
        ("train/café/1.png val/cafe\u0301/1.png", {"train": ["café"], "val": ["café"]}),
    ],
)
def test_each_layout_gives_each_image_its_class(tmp_path, files, expected):
    assert labels(build(tmp_path, files.split())) == expected


def test_classes_are_numbered_as_the_training_folders_sort_whichever_split_is_built(tmp_path):
    files = "train/b/1.png train/C/1.png train/empty/ train/z/1.png val/a/1.png val/z/1.png"
    out = build(tmp_path, files.split(), split="val", format="zarr")
    assert names(out) == ["C", "b", "empty", "z", "a"]
    assert labels(out) == {"val": ["a", "z"]}
    assert stored(out, "val")["val/z/1.png"]["annotations"] == {"size": [24, 16], "class_id": 3}


def test_images_without_a_class_are_reported(tmp_path):
    files = "train/a/1.png train/b/1.png train/c/1.png train/stray.png test/7.png"
    found = manifest(build(tmp_path, files.split(), set={"classes.drop": ["b"]}))
    assert sorted(found["unused"]) == ["test/7.png.", "train/stray.png."]
    assert found["splits"]["train"]["skipped"] == {"class left out": 1}


def test_a_limit_shows_every_class(tmp_path):
    files = [f"{name}/{n}.png" for name in "abc" for n in range(3)]
    assert labels(build(tmp_path, files, limit=3)) == {"train": ["a", "b", "c"]}


def test_a_validation_fraction_divides_each_class_whose_files_are_numbered_alike(tmp_path):
    files = [f"person{name}/{n}.png" for name in range(9) for n in range(6)]
    found = labels(build(tmp_path, files, val_fraction=0.4))
    assert len(set(found["train"])) == len(set(found["val"])) == 9


@pytest.mark.parametrize("files", ["1.png 2.png", "train/1.png test/1.png"])
def test_images_without_class_folders_are_refused(tmp_path, files):
    with pytest.raises(DataError, match="SPLIT/CLASS/"):
        build(tmp_path, files.split())
