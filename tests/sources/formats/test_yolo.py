import pytest

from precomp import DataError
from tests.datasets import (
    build,
    class_names,
    loader,
    manifest,
    picture,
    save,
    source_boxes,
    stock_samples,
)

ROW, BOX = "1 0.25 0.5 0.25 0.4", [15, 27, 45, 63, 1]
YAML = "train: images/train\nval: images/val\nnames: [cat, no]\n"


def make(root, files, **options):
    for name, text in files.items():
        (root / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            save(root / "data" / name, picture(0))
        else:
            (root / "data" / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return build(
        root / "data",
        root / "out",
        "yolo",
        **{"recipe": "yolov2", "set": {"size": "96x96"}} | options,
    )


def usual(val=ROW, config=YAML):
    files = {"images/train/a.png": None, "images/val/a.png": None, "data.yaml": config}
    return (
        files
        | {"labels/train/a.txt": "0 .5 .5 1 1"}
        | ({} if val is None else {"labels/val/a.txt": val})
    )


@pytest.mark.parametrize(
    ("text", "boxes"),
    [
        (ROW, [BOX]),
        (f"\r\n{ROW.replace(' ', chr(9))}  \r\n\r\n".encode("utf-16"), [BOX]),
        (f"1.0{ROW[1:]}", [BOX]),
        (f"{ROW}\n1 .125 .3 .375 .5 .2 .7", [BOX, BOX]),
        ("0 0.9 0.5 0.3 1.02", [[90, 0, 120, 90, 0]]),
        ("", []),
        (None, []),
    ],
)
def test_rows_become_boxes(tmp_path, text, boxes):
    out = make(tmp_path, usual(text))
    assert source_boxes(out) == [boxes]
    assert class_names(out) == ["cat", "no"]
    scored = stock_samples(out, "val")[0]["annotations"]["annotations"]
    assert [a["bbox"] for a in scored] == [
        pytest.approx([a, b, c - a, d - b]) for a, b, c, d, _ in boxes
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1 30 45 30 36", "pixels"),
        ("1,0.2,0.5,0.2,0.4", "commas"),
        ("cat .2 .5 .2 .4", "words"),
        ("1 .2 .5", "neither"),
        ("1 .2 .5 .2 .4 .2 .5 2", "kpt_shape"),
    ],
)
def test_a_row_of_another_format_is_an_error_with_file_and_line(tmp_path, row, cause):
    with pytest.raises(DataError, match=rf"val/a\.txt, line 3 .*{cause}"):
        make(tmp_path, usual(f"{ROW}\n\n{row}"))


def test_a_bad_row_costs_only_itself(tmp_path):
    out = make(tmp_path, usual(f"{ROW}\n5 .5 .5 .1 .1\n0 .5 .5 0 .1\n0 nan .5 .1 .1"))
    assert source_boxes(out) == [[BOX]]
    details = [
        problem["detail"][:26] for problem in manifest(out)["splits"]["val"]["bad_annotations"]
    ]
    assert details == [f"line {n} of labels/val/a.txt" for n in (2, 3, 4)]


LAYOUTS = {
    "names as a map": usual(config=YAML.replace("[cat, no]", "\n  1: no\n  0: cat")),
    "another machine's path": usual(config=f"path: /home/me/datasets/pets\n{YAML}"),
    "keypoints after the box": usual(f"{ROW} .2 .5 2", f"kpt_shape: [1, 3]\n{YAML}"),
    "no config": {k: v for k, v in usual().items() if k != "data.yaml"}
    | {"classes.txt": "cat\nno\n"},
    "a config of names alone": usual(config="nc: 2\nnames: [cat, no]"),
    "old Macintosh line ends": usual(config=f"# Pets\n{YAML}".replace("\n", "\r")),
    "Roboflow": {
        "data.yaml": "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
        "names: ['cat', 'no']",
        "train/images/a.png": None,
        "train/labels/a.txt": ROW,
        "../train/images/other.png": None,
        "valid/images/a.png": None,
        "valid/labels/a.txt": ROW,
    },
    "CVAT": usual(config="Train: Train.txt\nValidation: images/val\ntest: []\nnames: [cat, no]")
    | {"Train.txt": "data/images/train/a.png"},
    "Darknet": {
        "obj.data": "classes = 2\ntrain = data/train.txt\nvalid = data/test.txt\n"
        "names = data/obj.names",
        "obj.names": "cat\nno\n",
        "train.txt": "data/obj/a.png\n",
        "test.txt": "C:\\darknet\\data\\obj\\b.png\n",
        "obj/a.png": None,
        "obj/a.txt": ROW,
        "obj/b.png": None,
        "obj/b.txt": ROW,
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_are_found_without_flags(tmp_path, layout):
    out = make(tmp_path, LAYOUTS[layout])
    assert source_boxes(out) == [[BOX]]
    assert (class_names(out), loader(out).num_samples) == (["cat", "no"], 1)


def test_labels_that_are_nowhere_are_an_error_and_not_a_dataset_of_backgrounds(tmp_path):
    with pytest.raises(DataError, match="has a label"):
        make(
            tmp_path, {k.replace("labels/train", "labels/train2017"): v for k, v in usual().items()}
        )


def test_a_split_whose_folder_is_gone_does_not_become_all_images(tmp_path):
    with pytest.raises(DataError, match="gives images/val as val, which is not there"):
        make(tmp_path, {k: v for k, v in usual().items() if "val/" not in k})


def test_coco128_has_its_boxes_its_backgrounds_and_its_stray_labels(real, tmp_path):
    out = build(
        real / "data" / "yolo_coco128", tmp_path, "yolo", split="val", set={"size": "96x96"}
    )
    counts = [len(boxes) for boxes in source_boxes(out)]
    labels = real / "data" / "yolo_coco128" / "labels" / "train2017"
    files = [labels / f"{loader(out, 'val').source(n)['image_id']}.txt" for n in range(20)]
    assert counts == [len(file.read_text().splitlines()) if file.exists() else 0 for file in files]
    assert counts.count(0) == 2
    assert manifest(out)["splits"]["val"]["dropped_annotations"] == {"unknown image": 2}


def test_rows_that_all_look_like_keypoints_are_not_taken_for_polygons(tmp_path):
    with pytest.raises(DataError, match="kpt_shape"):
        row = f"{ROW} .2 .5 1 .3 .5 1"
        make(tmp_path, usual(row) | {"labels/train/a.txt": row})


def test_without_names_the_count_of_classes_serves(tmp_path):
    out = make(tmp_path, usual(config=YAML.replace("names: [cat, no]", "nc: 3")))
    assert class_names(out) == ["class_0", "class_1", "class_2"]


def test_classes_with_no_names_are_warned_of(tmp_path, capsys):
    out = make(tmp_path, LAYOUTS["Darknet"] | {"obj.names": "", "obj.data": "train=train.txt"})
    assert class_names(out) == ["class_0", "class_1"]
    assert "gives no class names" in capsys.readouterr().err
