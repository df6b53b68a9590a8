import builtins
import json
import shutil

import pytest

from precomp import DataError
from precomp.building.inputs.overlap import overlap_warnings
from precomp.sources.record import Record
from tests.building.readings import listed, reading
from tests.datasets import build, document, manifest, write
from tests.labelled import built, things


def records(folder, **contents):
    for name, data in contents.items():
        (folder / name).write_bytes(data)
    return [Record(n, None, path=str(folder / n), file_size=len(d)) for n, d in contents.items()]


def test_a_copy_in_val_is_named_in_the_manifest(tmp_path):
    src = things(tmp_path / "src")
    shutil.copy(src / "train" / "7.png", src / "val" / "2.png")
    (warning,) = built(src, recipe="yolov2").warnings
    assert (
        "val shares 1 of its 6 images with train, such as val/2.png, a copy of train/7.png"
        in warning
    )


def test_a_rebuilt_split_is_checked_against_the_kept_ones(tmp_path):
    values = document(3)

    def divide(**splits):
        for name, ids in splits.items():
            images = [image for image in values["images"] if image["id"] in ids]
            people = [person for person in values["annotations"] if person["image_id"] in ids]
            own = values | {"images": images, "annotations": people}
            (src / f"{name}.json").write_text(json.dumps(own))

    src = write(tmp_path / "src" / "train.json", values).parent
    divide(train=[1, 2], val=[3])
    out = build(src, tmp_path / "out")
    divide(train=[1], val=[2, 3])
    with pytest.raises(DataError, match=r"both val and train differ.*--split train"):
        build(src, out, split="val", overwrite=True)
    divide(train=[1, 2])
    build(src, out, split="val", overwrite=True)
    assert "val shares 1 of its 2 images with train" in manifest(out)["warnings"][-1]


def test_a_limit_leaves_every_person_in_a_scored_image(tmp_path):
    values = document(2)
    values["annotations"] *= 3
    found = reading(listed(tmp_path / "val.json", values), recipe="topdown", limit=2)
    (record,) = found.splits["val"].records
    assert len(record.subjects) == len(json.loads(record.annotations)) == 3


def test_one_file_in_two_splits_counts_with_the_copies(tmp_path):
    train = records(tmp_path, a=b"one", b=b"two")
    val = [train[1], *records(tmp_path, c=b"one", d=b"six")]
    (warning,) = overlap_warnings({"train": train, "val": val})
    assert "2 of its 3 images with train, such as b. " in warning
    assert overlap_warnings({"val": val, "test": val}) == []


def test_files_that_differ_in_one_byte_are_apart_and_few_are_opened(tmp_path, monkeypatch):
    train = records(tmp_path, a=b"a" + bytes(20000), b=bytes(7), gone=bytes(9))
    val = records(tmp_path, c=b"c" + bytes(20000), d=bytes(8), e=bytes(9))
    (tmp_path / "gone").unlink()
    opened, plain = [], open
    with monkeypatch.context() as patch:
        patch.setattr(builtins, "open", lambda f, *a, **k: opened.append(f) or plain(f, *a, **k))
        assert overlap_warnings({"train": train, "val": val}) == []
    assert set(opened) == {str(tmp_path / name) for name in ("a", "c", "e", "gone")}


def test_a_held_out_share_of_train_does_not_overlap_it(tmp_path):
    src = things(tmp_path / "src")
    shutil.rmtree(src / "val")
    manifest = built(src, recipe="yolov2", val_fraction=0.5)
    assert (list(manifest.splits), manifest.warnings) == (["train", "val"], ())


def test_roboflows_copy_of_a_photo_counts_and_other_namesakes_do_not(tmp_path):
    train = records(tmp_path, **{"cat.jpg": b"one", "dog_jpg.rf.0f.jpg": b"two", "1.jpg": b"3"})
    val = records(tmp_path, **{"cat_jpg.rf.9a.jpg": b"four", "dog.png": b"five", "1.png": b"six"})
    (warning,) = overlap_warnings({"train": train, "val": val}, held_out=True)
    assert "2 of its 3 images with train, such as cat_jpg.rf.9a.jpg, a copy of cat.jpg" in warning
    assert "--val-fraction" not in warning
