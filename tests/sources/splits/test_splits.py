"""A dataset's own splits, each image's own labels, and the files that are left unused."""

import json

import numpy as np
import pytest
from PIL import Image

from precomp import DataError, UsageError
from precomp.sources.files import path_index
from tests.building.readings import boxed, files, reading
from tests.datasets import build, manifest, picture, save

ROW = "0 0.5 0.5 0.2 0.2\n"
SOURCES = ["yolo", "voc", "voc masks", "folders", "coco"]


def xml(left=0):
    box = f"<xmin>{left + 1}</xmin><ymin>1</ymin><xmax>99</xmax><ymax>50</ymax>"
    return f"<annotation><object><name>cat</name><bndbox>{box}</bndbox></object></annotation>"


def lay_out(root, contents):
    """Write texts, and a tiny image for each None."""
    for name, text in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            Image.fromarray(np.eye(4, dtype=np.uint8)).save(root / name)
        else:
            (root / name).write_text(text)
    return root


def coco(names):
    values = boxed({1: "cat"}, [(n, 1, n, 1, 20, 20) for n in range(1, len(names) + 1)], len(names))
    for image, name in zip(values["images"], names, strict=True):
        image["file_name"] = name
    return json.dumps(values)


def dataset(root, source, stems, more=(), **options):
    """Read a dataset of these images, which has the files `more` as well."""
    contents = {f"images/{stem}.jpg": None for stem in stems}
    if source == "coco":
        contents["result.json"] = coco([f"{stem}.jpg" for stem in stems])
    else:
        pattern, label = {
            "yolo": ("labels/{}.txt", ROW),
            "voc": ("Annotations/{}.xml", xml()),
            "voc masks": ("SegmentationClass/{}.png", None),
            "folders": ("masks/{}.png", None),
        }[source]
        contents |= {pattern.format(stem): label for stem in stems}
    return reading(lay_out(root, contents | dict(more)), source=source.split()[0], **options)


def stems(found):
    return {
        split: " ".join(sorted(file.removeprefix("images/")[:-4] for file in names))
        for split, names in files(found).items()
    }


LISTS = {
    "stems": {"train.txt": "a\nb 1\n", "val.txt": "c\n"},
    "paths": {"train.txt": "./images/a.jpg\nimages/b 1.jpg", "valid.txt": "D:\\x\\images\\C.JPG"},
    "pairs": {"train_list.txt": "a.jpg m/a.png\nb 1.jpg m/b 1.png", "val_list.txt": "c.jpg c.png"},
    "a year": {"ImageSets/Main/train2024.txt": "a\nb%201", "ImageSets/Main/val2024.txt": "c"},
    "flags": {"splits/train.lst": "a  1\nb 1 -1", "splits/val.lst": "c  1"},
    "only val": {"ImageSets/Segmentation/val.txt": "c"},
    "trainval": {"ImageSets/trainval.txt": "a\nb 1\nc", "ImageSets/val.txt": "c"},
    "classes' lists": {"train.txt": "a\nb 1", "val.txt": "c", "cat_train.txt": "a  1"},
    "tables": {"train.csv": "n;image\n0;a\n1;b 1", "val.csv": "n;image\n0;c"},
    "one table": {"metadata.csv": "file,split\na.jpg,train\nb 1.jpg,train\nc.jpg,valid"},
    "a title": {"split.csv": "sep=;\nPets\n\n;fold;id\n;train;a\n;Train;b 1\n;val;c"},
    "fastai": {"labels.csv": "fname,is_valid\na.jpg,False\nb 1.jpg,False\nc.jpg,True\nc.jpg,True"},
    "pandas": {"x.csv": ",id,is_valid\n0,a,False\n1,b 1,False\n2,c,True"},
    "flags of train": {"train.csv": "is_train;id\n1;a\n1;b 1\n0;c"},
    "any table": {"images.csv": "file,subset\na.jpg,train\nb 1.jpg,train\nc.jpg,val"},
    "a fold": {"splits/fold0/train.txt": "a\nb 1", "splits/fold0/val.txt": "c"},
    "a fold at the top": {"fold_1/train.txt": "a\nb 1", "fold_1/val.txt": "c"},
    "in data/": {"data/train.txt": "a\nb 1", "data/val.txt": "c"},
    "a text table": {"train_val_split.txt": "a.jpg train\nb 1.jpg train\nc.jpg val"},
    "folds in JSON": {"splits_final.json": '[{"train": ["a", "b 1"], "val": ["c"]}, {}]'},
    "each name's split": {"split.json": '{"a": "train", "b 1": "train", "c": "val"}'},
    "one word": {"trainlist.txt": "a\nb 1", "vallist.txt": "c"},
    "JSON": {"splits.json": '{"train": ["a", "b 1"], "val": ["c"]}'},
    "YAML": {"splits.yaml": "train: [a, b 1]\nval: [c]"},
}


@pytest.mark.parametrize("lists", LISTS)
@pytest.mark.parametrize("source", SOURCES)
def test_lists_give_the_splits_of_every_source(tmp_path, source, lists):
    found = dataset(tmp_path, source, ["a", "b 1", "c"], LISTS[lists])
    assert stems(found) == {"train": "a b 1", "val": "c"}
    assert found.unused == ()


@pytest.mark.parametrize("source", SOURCES)
def test_one_listed_split_can_be_chosen(tmp_path, source):
    lists = {"train.txt": "a", "test.txt": "b"}
    assert stems(dataset(tmp_path, source, "ab", lists, split=["test"])) == {"test": "b"}
    with pytest.raises(UsageError, match="no split 'val'"):
        dataset(tmp_path, source, "ab", lists, split=["val"])


@pytest.mark.parametrize("held_out", ["val", "vali", "eval", "holdout"])
@pytest.mark.parametrize("source", SOURCES)
def test_folders_give_the_splits_of_every_source(tmp_path, source, held_out):
    found = dataset(tmp_path, source, ["train/1", f"{held_out}/1"])
    assert stems(found) == {"train": "train/1", held_out.removesuffix("i"): f"{held_out}/1"}
    assert found.unused == ()


def test_one_coco_file_is_divided_by_the_folders_that_its_images_lie_in(tmp_path):
    contents = {"all.json": coco(["a.jpg", "b.jpg"]), "train/a.jpg": None, "val/b.jpg": None}
    found = reading(lay_out(tmp_path, contents))
    assert files(found) == {"train": ["train/a.jpg"], "val": ["val/b.jpg"]}
    assert found.splits["val"].records[0].boxes.tolist() == [[2, 1, 22, 21, 0]]


@pytest.mark.parametrize("source", SOURCES)
def test_an_empty_list_never_sends_its_images_to_train(tmp_path, source):
    with pytest.raises(DataError, match=r"val\.txt lists no images"):
        dataset(tmp_path, source, "ab", {"val.txt": ""})
    found = dataset(tmp_path, source, "ab", {"train.txt": "a"})
    assert stems(found) == {"train": "a"}
    assert {"val.txt, which lists no images.", "images/b.jpg."} <= set(found.unused)


@pytest.mark.parametrize("source", ["yolo", "folders"])
def test_an_old_list_of_all_images_does_not_undo_the_folders(tmp_path, source):
    found = dataset(tmp_path, source, ["train/a", "val/b"], {"train.csv": "id\na\nb"})
    assert stems(found) == {"train": "train/a", "val": "val/b"}
    assert found.unused == ("1 of the 2 names in train.csv, such as b.",)


@pytest.mark.parametrize("val", ['"images\\val"', "val.txt"])
def test_a_configs_train_folder_is_read_without_the_val_images_in_it(tmp_path, val):
    config = {"data.yaml": f"train: images\nval: {val}\nnames: [cat]", "val.txt": "val/b"}
    assert stems(dataset(tmp_path, "yolo", ["a", "val/b"], config)) == {
        "train": "a",
        "val": "val/b",
    }


@pytest.mark.parametrize("source", SOURCES)
def test_a_listed_image_that_is_gone_is_not_replaced_by_a_namesake(tmp_path, source):
    lists = {"train.txt": "x/1\nx/2", "val.txt": "x/3\ngone/1"}
    assert stems(dataset(tmp_path, source, ["x/1", "x/2", "x/3"], lists))["val"] == "x/3"


@pytest.mark.parametrize("names", [("train/1", "val/1"), ("A", "a"), ("x/v/1", "y/v/1")], ids=str)
@pytest.mark.parametrize("source", SOURCES)
def test_images_of_like_names_keep_their_own_labels(tmp_path, source, names):
    more = {"train.txt": names[0], "val.txt": names[1]}
    for n, name in enumerate(names, 1):
        more[f"labels/{name}.txt"] = f"0 {n + 0.5:g}e-1 .5 .1 .1"
        more |= {f"Annotations/{name}.xml": xml(n)} if source == "voc" else {}
    found = dataset(tmp_path, source, names, more)
    for n, (name, split) in enumerate(zip(names, found.splits.values(), strict=True), 1):
        (record,) = split.records
        assert record.file == f"images/{name}.jpg"
        if record.label:
            assert record.label.file.partition("/")[2] == f"{name}.png"
        else:
            assert record.boxes[0, 0] == pytest.approx(n / 10 if source == "yolo" else n)


@pytest.mark.parametrize(
    ("image", "label"),
    [
        ("images/train/north/images/a.jpg", "labels/train/north/images/a.txt"),
        ("Images/a.jpg", "Annotations/a.txt"),
        ("train_images/a.jpg", "train_labels/a.txt"),
        ("images/a b.jpg", "labels/A%20b.txt"),
        ("images/a.jpg", "labels/a.jpg.txt"),
    ],
)
def test_a_yolo_label_is_found(tmp_path, image, label):
    found = reading(lay_out(tmp_path, {image: None, label: ROW}), source="yolo")
    assert len(found.splits["train"].records[0].boxes) == 1
    assert found.unused == ()


def test_a_yolo_label_serves_one_image_only(tmp_path):
    more = {"images/A.jpg": None, "images/b.png": None}
    split = dataset(tmp_path, "yolo", "ab", more).splits["train"]
    assert {r.file: len(r.boxes) for r in split.records} == {"images/A.jpg": 0, "images/a.jpg": 1}
    assert [problem.reason for problem in split.images.bad] == ["label file of two images"] * 2


@pytest.mark.parametrize(
    "pairs",
    [
        {"images/image_7.png": ["masks/mask_7.png"], "images/image_17.png": ["masks/mask_17.png"]},
        {"img1.png": ["mask1.png"], "img2.png": ["mask2.png"]},
        {"case1/image.png": ["case1/mask.png"], "case2/image.png": ["case2/mask.png"]},
        {"a.png": ["a_mask.png", "a_mask_1.png", "a_mask_2.png"], "b.png": ["b_mask.png"]},
        {"images/a.png": ["masks/a_mask_0.png", "masks/a_mask_1.png"]},
        {"images/a b.png": ["masks/a%20b.png"]},
        {"imagesTr/a.png": ["labelsTr/a.png"]},
    ],
    ids=lambda pairs: next(iter(pairs)),
)
def test_an_image_gets_all_of_its_masks(tmp_path, pairs):
    lay_out(tmp_path, dict.fromkeys([*pairs, *(mask for own in pairs.values() for mask in own)]))
    found = reading(tmp_path, source="folders")
    assert {r.file: [r.label.path, *r.label.others] for r in found.splits["train"].records} == {
        image: [str(tmp_path / mask) for mask in own] for image, own in pairs.items()
    }
    assert found.unused == ()


@pytest.mark.parametrize("source", SOURCES)
def test_files_that_no_reader_knows_are_named(tmp_path, source):
    more = {"extra/x.webp": None, "extra/y.webp": None, "old/boxes.csv": "1", "README.txt": "Hi"}
    found = dataset(tmp_path, source, ["a", "b"], more, limit=1)
    if source == "folders":  # It searches every folder, and counts the images that have no label.
        assert found.splits["train"].skipped == {"no label image": 2}
    images = ["2 images in extra/, such as extra/x.webp."] * (source != "folders")
    assert found.unused == (*images, "old/boxes.csv.")


def test_the_summary_names_a_bounded_number_of_folders_and_never_the_output(tmp_path, capsys):
    save(tmp_path / "a.png", picture(0))
    (tmp_path / "train.json").write_text(coco(["a.png"]))
    for out in ("first", "second"):
        build(tmp_path, tmp_path / out, set={"size": "96x96"}, quiet=False)
        assert "Nothing was skipped" in capsys.readouterr().out
    lay_out(tmp_path, {f"more{n}/a.txt": "" for n in range(30)})
    out = build(tmp_path, tmp_path / "third", set={"size": "96x96"}, quiet=False)
    assert "Nothing was skipped" not in capsys.readouterr().out
    assert manifest(out)["unused"][10:] == ["more18/a.txt.", "Files in 19 more places."]


def test_each_moved_path_is_compared_with_few_files(tmp_path, monkeypatch):
    names = [f"case{n}/image.png" for n in range(200)]
    contents = {"train.json": coco([f"D:/export/{name}" for name in names])}
    lay_out(tmp_path, contents | {f"images/{name}": "" for name in names})
    calls = []
    monkeypatch.setattr(
        "precomp.sources.files.locate.common_end",
        lambda *paths: calls.append(paths) or path_index.common_end(*paths),
    )
    assert files(reading(tmp_path)) == {"train": [f"images/{name}" for name in names]}
    assert len(calls) <= len(names)


def test_a_name_with_a_urls_escapes_finds_its_image(tmp_path):
    contents = {"result.json": coco(["a%20b.png", "/data/local-files/?d=x/c%C3%A9.png"])}
    lay_out(tmp_path, contents | {"images/a b.png": "", "images/cé.png": ""})
    assert files(reading(tmp_path)) == {"train": ["images/a b.png", "images/cé.png"]}


@pytest.mark.parametrize(
    ("more", "names"),
    [
        ({"data.yaml": "train: images\nnames:\n  0:cat\n  1:big dog"}, ["cat", "big dog"]),
        ({"data.yaml": "train: images\nnc: 2\nnames: [cat, dog]"}, ["cat", "dog"]),
        ({"classes.txt": "#\n$\n"}, ["#", "$"]),
    ],
)
def test_yolos_class_names_are_kept(tmp_path, more, names):
    found = dataset(tmp_path, "yolo", "a", more)
    assert [each.name for each in found.source.vocabulary.classes] == names


@pytest.mark.parametrize("start", ["train: images\n", ""])
def test_a_count_of_classes_that_disagrees_with_the_names_is_refused(tmp_path, start):
    with pytest.raises(DataError, match=r"nc as 3 and has 2 class names \('cat dog', 'bird'\)"):
        dataset(tmp_path, "yolo", "a", {"data.yaml": f"{start}nc: 3\nnames: [cat dog, bird]"})


@pytest.mark.parametrize(
    ("label", "text"), [("Annotations/{}.xml", xml()), ("SegmentationClass/{}.png", None)]
)
def test_vocs_labels_in_one_folder_follow_the_folders_of_their_images(tmp_path, label, text):
    contents = {"images/train/a.jpg": None, "images/val/b.jpg": None}
    lay_out(tmp_path, contents | {label.format(stem): text for stem in "ab"})
    assert stems(reading(tmp_path, source="voc")) == {"train": "train/a", "val": "val/b"}


@pytest.mark.parametrize(
    "paths",
    [
        ["a", "val/b"],
        ["train/a", "vali/b"],
        ["train/day/a", "val/night/b"],
        ["car/train/a", "train/val/b"],
    ],
    ids=str,
)
@pytest.mark.parametrize("bare", [False, True])
def test_one_coco_file_keeps_held_out_folders_out_of_train(tmp_path, paths, bare):
    names = [f"{path.rpartition('/')[2] if bare else path}.jpg" for path in paths]
    contents = {f"images/{path}.jpg": None for path in paths}
    found = reading(lay_out(tmp_path, contents | {"result.json": coco([*names, "gone.jpg"])}))
    assert stems(found) == {"train": paths[0], "val": paths[1]}


@pytest.mark.parametrize("source", SOURCES)
def test_the_first_fold_is_read_and_the_others_are_named(tmp_path, source):
    lists = {"0/train": "a", "0/val": "b", "1/train": "b", "1/val": "a"}
    found = dataset(tmp_path, source, "ab", {f"splits/fold{k}.txt": v for k, v in lists.items()})
    assert stems(found) == {"train": "a", "val": "b"}
    assert "splits/fold1/" in found.unused[0]


@pytest.mark.parametrize(
    ("folder", "split"),
    [
        ("validation_study", "train"),
        ("clinical-validation", "train"),
        ("validation_set", "val"),
        ("VisDrone2019-DET-val", "val"),
    ],
)
@pytest.mark.parametrize("source", SOURCES)
def test_a_word_in_the_datasets_own_name_makes_no_split(tmp_path, source, folder, split):
    assert stems(dataset(tmp_path / folder, source, "ab")) == {split: "a b"}
    if source != "coco":
        assert list(dataset(tmp_path / "x", source, [f"{folder}/a"]).splits) == [split]


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    "expected",
    [
        {"train": "car/a train/b"},
        {"train": "cat/a dog/b train/c"},
        {"train": "beaker/a flask/b test_tube/c"},
        {"train": "train/car/a train/train/b", "val": "val/car/c val/train/d"},
        {"train": "car/train/a train/train/b", "val": "car/val/c train/val/d"},
    ],
    ids=str,
)
def test_a_folder_of_a_class_is_no_split(tmp_path, source, expected):
    found = dataset(tmp_path, source, " ".join(expected.values()).split())
    assert (stems(found), found.unused) == (expected, ())


@pytest.mark.parametrize(("source", "label"), [("voc", xml()), ("yolo", ROW)], ids=["voc", "yolo"])
@pytest.mark.parametrize(
    "expected",
    [
        {"train": "images/a images/b"},
        {"train": "images/train/a", "val": "images/val/a"},
        {"train": "images/a", "val": "images/val/b"},
        {"train": "train/images/a", "val": "val/images/a"},
        {"train": "train/day/a", "val": "val/day/a"},
        {"train": "bus/a car/a train/a"},
    ],
    ids=str,
)
def test_labels_may_lie_beside_their_images(tmp_path, source, label, expected):
    for path in " ".join(expected.values()).split():
        lay_out(
            tmp_path, {f"{path}.jpg": None, f"{path}.{'xml' if source == 'voc' else 'txt'}": label}
        )
    found = reading(tmp_path, source=source)
    assert files(found) == {k: [f"{p}.jpg" for p in v.split()] for k, v in expected.items()}
    assert all(len(r.boxes) == 1 for split in found.splits.values() for r in split.records)
    assert found.unused == ()


@pytest.mark.parametrize("start", ["", "train/", "val/"])
def test_a_folder_of_one_class_masks_may_be_called_train(tmp_path, start):
    masks = [f"{start}masks/{name}/a.png" for name in ("bus", "car", "train")]
    lay_out(tmp_path, dict.fromkeys([f"{start}images/a.png", *masks]))
    for n, mask in enumerate(masks):
        Image.fromarray(np.roll(np.eye(4, dtype=np.uint8), n, 0)).save(tmp_path / mask)
    found = reading(tmp_path, source="folders")
    assert [each.name for each in found.source.vocabulary.classes][1:] == ["bus", "car", "train"]


def test_a_coco_image_may_state_its_split(tmp_path):
    values = json.loads(coco(["a.jpg", "b.jpg"]))
    values["images"][1]["split"] = "valid"
    found = dataset(tmp_path, "coco", "ab", {"result.json": json.dumps(values)})
    assert stems(found) == {"train": "a", "val": "b"}


def test_cocos_files_for_other_tasks_are_not_listed_as_unused(tmp_path):
    others = "captions_val2017", "stuff_val2017", "image_info_test2017"
    contents = {f"annotations/{name}.json": "{}" for name in others}
    contents["annotations/instances_val2017.json"] = coco(["a.jpg"])
    images = "val2017/a.jpg", "val2017/b.jpg", "test2017/c.jpg", "annotations/stuff_val2017/a.png"
    found = reading(lay_out(tmp_path, contents | dict.fromkeys(images)))
    assert found.unused == ("val2017/b.jpg.",)


@pytest.mark.parametrize("recipe", ["yolov2", "segmentation"])
def test_vocs_files_for_other_tasks_are_not_listed_as_unused(tmp_path, recipe):
    lists = {"Main/val": "a", "Main/cat_trainval": "a 1", "Main/trainval": "a"}
    lists |= {"Segmentation/val": "b", "Action/test": "c", "Layout/val": "a 1"}
    contents = {f"ImageSets/{name}.txt": text for name, text in lists.items()}
    contents |= {f"Annotations/{stem}.xml": xml() for stem in "abc"}
    contents |= {f"JPEGImages/{stem}.jpg": None for stem in "abcd"}
    contents |= {f"Segmentation{kind}/b.png": None for kind in ("Class", "Object")}
    found = reading(lay_out(tmp_path, contents), source="voc", recipe=recipe)
    assert found.unused == ("JPEGImages/d.jpg.",)


@pytest.mark.parametrize("source", SOURCES)
def test_one_chosen_split_names_stray_files_and_not_those_of_other_splits(tmp_path, source):
    lists = {"train.txt": "a", "val.txt": "b", "trainval.txt": "a\nb"}
    assert dataset(tmp_path, source, "ab", lists, split=["val"]).unused == ()
    found = dataset(tmp_path, source, "ab", {"images/c.jpg": None}, split=["val"])
    assert found.unused == ("images/c.jpg.",)


def test_one_chosen_file_names_stray_images_and_not_those_of_other_files(tmp_path):
    contents = {"train.json": coco(["a.jpg"]), "val.json": coco(["b.jpg"]), "other/x.jpg": None}
    lay_out(tmp_path, contents | {"images/a.jpg": None, "images/b.jpg": None})
    assert reading(tmp_path / "val.json").unused == ()
    lay_out(tmp_path, {"images/c.jpg": None})
    assert reading(tmp_path / "val.json").unused == ("images/c.jpg.",)


def test_paths_may_start_from_the_folder_above_the_dataset(tmp_path):
    lay_out(tmp_path, {"pets/train.json": coco(["pets/x/a.jpg"]), "pets/x/a.jpg": None})
    found = reading(tmp_path / "pets")
    assert (files(found), found.warnings) == ({"train": ["x/a.jpg"]}, [])


def test_a_moved_yolo_list_finds_images_that_lay_in_a_folder_named_like_a_split(tmp_path):
    more = {"data.yaml": "train: t.txt\nnames: [cat]", "t.txt": "/x/validation_study/images/a.jpg"}
    assert stems(dataset(tmp_path, "yolo", "a", more)) == {"train": "a"}


def test_the_label_of_an_image_called_test_is_no_list(tmp_path):
    lay_out(tmp_path, {"a.jpg": None, "a.txt": ROW, "test.jpg": None, "test.txt": ""})
    assert files(reading(tmp_path, source="yolo")) == {"train": ["a.jpg", "test.jpg"]}
