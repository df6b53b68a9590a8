"""A validation split made with --val-fraction."""

import json
import re

import numpy as np
import pytest

from benchmarks.scenes import write_scenes
from precomp import DataError, UsageError
from precomp.sources.splits.holdout import group_hash
from precomp.sources.splits.image_names import photo_name
from tests.building.inputs.test_selection import scored
from tests.building.readings import files, listed, reading
from tests.datasets import (
    boxes_dataset,
    build,
    digests,
    document,
    folders_dataset,
    manifest,
    person,
    stock_samples,
    write,
)
from tests.sources.formats import test_mpii, test_voc, test_yolo


def photos(file, names, first_id=1):
    values = document(0)
    for n, name in enumerate(names, first_id):
        values["images"].append({"id": n, "file_name": name})
        values["annotations"] += [person(n), person(n)]
    return listed(file, values)


@pytest.mark.parametrize("seed", range(5))
def test_adding_or_reordering_images_moves_none_and_no_photo_is_on_both_sides(tmp_path, seed):
    random = np.random.default_rng(seed)
    photo_of = {}
    for photo in range(60):
        stem = f"IMG {photo}.{random.integers(99)}"
        photo_of[f"{stem}.JPG"] = photo
        for _ in range(random.integers(4)):
            copy = f"{re.sub('[ .]', '-', stem)}_JPG.rf.{random.bytes(16).hex()}.jpg"
            photo_of[f"day{random.integers(3)}/{copy}"] = photo
    fraction, sides = random.uniform(0.2, 0.6), {}
    for count in (40, 80, len(photo_of), len(photo_of)):
        names = random.permutation(list(photo_of))[:count].tolist()
        file = photos(tmp_path / "a.json", names, int(random.integers(1000)))
        found = reading(file, recipe="topdown", val_fraction=fraction)
        assert sorted(files(found)["train"] + files(found)["val"]) == sorted(names)
        for side, split in found.splits.items():
            assert split.samples == 2 * len(split.records)
            assert all(sides.setdefault(photo_of[r.file], side) == side for r in split.records)
    assert set(sides.values()) == {"train", "val"}


def test_the_share_is_the_fraction_and_the_hash_never_changes():
    lots = np.array([group_hash(f"{n:06d}") for n in range(10_000)])
    assert [(lots < share).mean() for share in (0.1, 0.5)] == pytest.approx([0.1, 0.5], abs=0.01)
    assert group_hash("ho105") == pytest.approx(0.18377777, abs=1e-8)


@pytest.mark.parametrize(
    "copy",
    [
        "C:\\photos\\my cat.PNG",
        "my-cat_jpg.rf.1f0c.jpg",
        "my-cat.rf.1f0c.jpg",
        f"my-cat_jpeg_jpg.rf.{'a' * 32}_jpg.rf.{'b' * 32}.jpg",
        f"my-cat_jpg-rf-{'a' * 32}_jpg.rf.{'b' * 32}.jpg",
    ],
)
def test_copies_of_a_photo_share_its_name(copy):
    assert photo_name(copy) == photo_name("My cat.jpg") != photo_name("my cat_rf_2.jpg")


@pytest.mark.parametrize("recipe", ["openpose", "topdown", "yolov2"])
def test_held_out_images_are_the_split_that_a_file_of_their_own_gives(tmp_path, recipe):
    values = document(12)
    values["annotations"][3:5] = [person(n, [1, 2, 2]) for n in range(1, 13)]  # Bad ones.
    values["annotations"] += [person(4), person(5)]
    settings = {"recipe": recipe, "set": {"size": "64x64", "eval.size": "64x64"}}
    made = build(write(tmp_path / "a/x.json", values), tmp_path / "o", val_fraction=0.4, **settings)

    for name in ("train", "val"):
        ids = [n for n in range(1, 13) if (group_hash(str(n)) < 0.4) == (name == "val")]
        part = {
            "images": [each for each in values["images"] if each["id"] in ids],
            "annotations": [each for each in values["annotations"] if each["image_id"] in ids],
        }
        (tmp_path / "a" / f"{name}.json").write_text(json.dumps(values | part))
    (tmp_path / "a/x.json").unlink()
    given = build(tmp_path / "a", tmp_path / "given", **settings)
    assert digests(made, "*.tar") == digests(given, "*.tar")
    for name, split in manifest(given)["splits"].items():
        assert manifest(made)["splits"][name]["dropped_annotations"] == split["dropped_annotations"]


def lay_out(root, source):
    stems = "abcdefgh"
    if source == "voc":
        test_voc.kit(root, lists=[("train", " ".join(stems))])
    elif source == "yolo":
        texts = {f"images/{stem}.png": None for stem in stems}
        texts |= {f"labels/{stem}.txt": test_yolo.ROW for stem in stems}
        test_yolo.make(root.parent, texts, dry_run=True)
    elif source == "mpii":
        write(root / "x.json", document(8))
        (root / "x.json").write_text(json.dumps([test_mpii.hrnet(f"{n}.png") for n in range(1, 9)]))
    elif source == "folders":
        folders_dataset(root, counts=[("train", 8)])
    else:
        return write_scenes(root, {"train": 8}, (48, 30))
    return root


@pytest.mark.parametrize("source", ["voc", "yolo", "mpii", "folders", "cam2bev"])
def test_every_format_gives_a_held_out_split_that_can_be_scored(tmp_path, source):
    src = lay_out(tmp_path / "data", source)
    options = {"val_fraction": 0.5, "val_group": "name", "set": {"size": "96x96"}}
    out = build(src, tmp_path / "out", source, **options)
    assert sum(split["samples"] for split in manifest(out)["splits"].values()) == 8
    key, best = {"mpii": ("pckh", 100), "voc": ("map", 1), "yolo": ("map", 1)}.get(
        source, ("miou", 1)
    )
    assert scored(out)[key] > 0.9 * best


def test_split_and_limit_choose_among_the_same_sides(tmp_path):
    file = photos(tmp_path / "a.json", [f"{n}.jpg" for n in range(30)])
    whole = files(reading(file, val_fraction=0.3))
    assert files(reading(file, val_fraction=0.3, split=["valid"])) == {"val": whole["val"]}
    assert files(reading(file, val_fraction=0.3, split=["train"])) == whole
    assert files(reading(file, val_fraction=0.3, limit=2)) == {n: f[:2] for n, f in whole.items()}
    with pytest.raises(UsageError, match="no split 'val'"):
        reading(file, split=["val"])
    with pytest.raises(UsageError, match="no split 'test'"):
        reading(file, val_fraction=0.3, split=["val", "test"])


def test_a_source_with_its_own_val_keeps_it_unless_only_train_is_read(tmp_path):
    src = boxes_dataset(tmp_path)
    found = reading(src, val_fraction=0.5)
    assert files(found) == files(reading(src))
    assert "is a validation split already" in found.warnings[0]
    anew = files(reading(src, val_fraction=0.5, split=["train"]))
    assert sorted(anew["train"] + anew["val"]) == files(found)["train"]


def test_a_test_split_alone_has_the_anchors_of_the_whole_build(tmp_path):
    src = boxes_dataset(tmp_path, [("train", 8), ("test", 1)])
    options = {"val_fraction": 0.5, "set": {"yolo.anchors": "auto"}}
    alone = reading(src, split=["test"], **options)
    assert (list(alone.splits), alone.targets.recipe) == (
        ["test"],
        reading(src, **options).targets.recipe,
    )


@pytest.mark.parametrize("fraction", [0, 1, -0.1, 20, float("nan"), "0.2", True])
def test_a_fraction_outside_0_to_1_is_refused_and_nothing_is_written(tmp_path, source, fraction):
    with pytest.raises(UsageError, match="above 0 and below 1"):
        build(source, tmp_path / "out", val_fraction=fraction)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("fraction", "side"), [(0.1, "val"), (0.9, "train")])
def test_an_empty_side_is_refused_with_the_fractions_that_work(tmp_path, fraction, side):
    file = photos(tmp_path / "a.json", ["ca110.jpeg", "ho105.jpeg"])
    with pytest.raises(DataError, match=rf"leaves {side} empty.*from 0\.19 to 0\.57"):
        build(file, tmp_path / "out", val_fraction=fraction)
    assert not (tmp_path / "out").exists()
    for works in (0.19, 0.57):
        assert files(reading(file, val_fraction=works))["val"] == ["ho105.jpeg"]
    with pytest.raises(DataError, match="copies of one photo"):
        reading(photos(file, ["a_jpg.rf.1.jpg", "a_jpg.rf.2.jpg"]), val_fraction=fraction)


def test_roboflows_copies_in_the_public_export_stay_together(real, tmp_path):
    out = build(real / "data" / "cvat_coco", tmp_path, val_fraction=0.5, set={"size": "64x64"})
    sides = [
        {sample["source"]["file"].partition(".rf.")[0] for sample in stock_samples(out, name)}
        for name in ("train", "val")
    ]
    assert (len(sides[0] | sides[1]), sides[0] & sides[1]) == (15, set())
