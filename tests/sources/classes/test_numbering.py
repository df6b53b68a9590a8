"""Keeping, dropping, renaming and merging classes."""

import json

import numpy as np
import pytest

from precomp import DataError, UsageError
from precomp.recipes import load_recipe
from tests.building.inputs.test_selection import scored
from tests.building.readings import boxed, listed, reading
from tests.datasets import (
    blocks,
    build,
    class_names,
    digests,
    document,
    loader,
    manifest,
    person,
    source_boxes,
    stock_samples,
    write,
)
from tests.sources.formats import test_folders

NAMES = {3: "car", 5: "pick up", 8: "bus", 9: "tree"}
FOUR = boxed(NAMES, [(1, n, 30 * at, 10, 25, 60) for at, n in enumerate(NAMES)])


def settings(*changes):
    return ["size=128x128", *(f"classes.{change}" for change in changes)]


@pytest.mark.parametrize(
    ("changes", "classes", "numbers"),
    [
        (["keep=tree, car"], {"tree": 9, "car": 3}, [1, None, None, 0]),
        (["drop=pick up"], {"car": 3, "bus": 8, "tree": 9}, [0, None, 1, 2]),
        (
            ["rename.bus=car", "rename.car=bus", "drop=car"],
            {"bus": 3, "pick up": 5, "tree": 9},
            [0, 1, None, 2],
        ),
        (["rename.car=bus"], {"bus": 8, "pick up": 5, "tree": 9}, [0, 1, 0, 2]),
        (["merge.v1.5=[bus, pick up]"], {"car": 3, "v1.5": 8, "tree": 9}, [0, 1, 1, 2]),
        (["merge.big=bus,pick up", "keep=tree,big"], {"tree": 9, "big": 8}, [None, 1, 1, 0]),
        (["rename.car=007", "keep=bus,car"], {"bus": 8, "007": 3}, [1, None, 0, None]),
    ],
)
def test_chosen_boxes_are_built_scored_and_exported_with_the_sources_ids(
    tmp_path, changes, classes, numbers
):
    out = build(write(tmp_path / "val.json", FOUR), tmp_path / "out", set=settings(*changes))
    assert [(c["name"], c["source_id"]) for c in manifest(out)["classes"]] == list(classes.items())
    expected = {30 * at: n for at, n in enumerate(numbers) if n is not None}
    assert {box[0]: box[4] for box in source_boxes(out)[0]} == expected
    figures = scored(out, tmp_path / "results.json")
    assert [figures[f"ap/{name}"] for name in classes] == pytest.approx([1] * len(classes))
    results = json.loads((tmp_path / "results.json").read_text())
    ids = list(classes.values())
    assert {round(r["bbox"][0]): r["category_id"] for r in results} == {
        x: ids[n] for x, n in expected.items()
    }


def test_a_merged_class_keeps_all_its_ids_and_a_changed_choice_is_noticed(tmp_path):
    file = write(tmp_path / "val.json", FOUR)
    out = build(file, tmp_path / "out", set=settings("merge.any=bus,car,tree"))
    assert manifest(out)["classes"][0] == {"name": "any", "source_id": 8, "merged_ids": [3, 9]}
    build(file, tmp_path / "out", set=settings("merge.any=bus,car,tree"))
    with pytest.raises(DataError, match=r"classes\.merge"):
        build(file, tmp_path / "out", set=settings("merge.any=bus,car"))


@pytest.mark.parametrize("recipe", ["yolov2", "segmentation"])
def test_dropping_a_class_is_as_if_it_had_never_been_labelled(tmp_path, recipe):
    many = {n: f"c{n}" for n in range(10, 400)}
    rows = [
        (1, 3, 5, 5, 90, 70),
        (1, 10, 20, 20, 9, 9),
        (1, 11, 50, 50, 20, 20),
        (1, 12, 1, 1, 0, 0),
    ]
    values = boxed({3: "car"} | many, rows)
    values["annotations"][2]["iscrowd"] = 1
    options = {"recipe": recipe, "on_error": "fail"}
    kept = build(
        write(tmp_path / "val.json", values), tmp_path / "a", set=settings("keep=car"), **options
    )
    plain = write(tmp_path / "val.json", boxed({3: "car"}, rows[:1]))
    assert digests(kept, "*.tar") == digests(
        build(plain, tmp_path / "b", set=settings(), **options), "*.tar"
    )


@pytest.mark.parametrize(
    ("first", "changes", "names", "labels"),
    [
        ("_background_", ["classes.keep=tree"], ["_background_", "tree"], [0, 0, 1]),
        ("background", ["classes.keep=tree,background"], ["tree", "background"], [1, 1, 0]),
        ("background", ["classes.drop=tree", "labels.ignore=0"], ["car"], [255, 0, 255]),
        (
            "background",
            ["classes.keep=tree", "labels.ignore=car"],
            ["background", "tree"],
            [0, 255, 1],
        ),
        ("sky", ["classes.drop=car"], ["sky", "tree"], [0, 255, 1]),
        ("sky", ["classes.merge.rest=sky,tree"], ["rest", "car"], [0, 1, 0]),
        (
            "sky",
            ["classes.rename.sky=background", "classes.drop=car"],
            ["background", "tree"],
            [0, 0, 1],
        ),
    ],
)
def test_chosen_label_images(tmp_path, first, changes, names, labels):
    ids, table = blocks(0, 3), test_folders.TABLE.replace("sky", first)
    out = test_folders.make(
        tmp_path, [ids, test_folders.COLOURS[ids]], table, set=["size=120x92", *changes]
    )
    assert class_names(out, "val") == names
    for sample in stock_samples(out, "val"):
        np.testing.assert_array_equal(sample["source_labels"], np.array(labels)[ids])
    assert scored(out)["miou"] == 1


def test_chosen_keypoint_categories(tmp_path):
    values = document()
    first = values["categories"][0]
    values["categories"] += [
        first | {"id": 2, "name": "child"},
        first | {"id": 3, "name": "doll"},
        {"id": 4, "name": "fish", "keypoints": ["nose", "fin"]},
    ]
    moved = (np.reshape(person()["keypoints"], (5, 3)) - (30, 0, 0)).ravel().tolist()
    values["annotations"] = [
        person(1, [5, 5, 2, 9, 9, 2], id=1, category_id=4),
        person(id=2, category_id=3),
        person(id=3),
        person(1, moved, id=4, category_id=2, bbox=[10, 20, 40, 60]),
    ]
    changes = settings("drop=fish,doll", "merge.human=child,person")
    out = build(
        write(tmp_path / "val.json", values), tmp_path / "out", recipe="topdown", set=changes
    )
    assert class_names(out, "val") == ["human"]
    assert [loader(out, "val").source(n)["annotation_id"] for n in range(2)] == [3, 4]
    assert scored(out, tmp_path / "results.json")["oks_ap"] == pytest.approx(1)
    assert [r["category_id"] for r in json.loads((tmp_path / "results.json").read_text())] == [2, 2]
    with pytest.raises(UsageError, match="Did you mean fish"):
        reading(tmp_path / "val.json", set=settings("keep=fisch"))


def test_a_parent_with_its_childs_name_is_one_class_with_the_childs_id(tmp_path):
    roboflow = listed(tmp_path / "a/x.json", boxed({0: "dog", 1: "dog"}, [(1, 1, 5, 5, 9, 9)]))
    other = listed(tmp_path / "b/x.json", boxed({4: "dog"}, [(1, 4, 5, 5, 9, 9)]))
    assert len(reading(roboflow).source.vocabulary.classes) == 2
    found = reading(roboflow, other)
    assert [(c.name, c.source_id) for c in found.source.vocabulary.classes] == [("dog", 1)]
    assert [record.boxes[0, 4] for record in found.splits["train"].records] == [0, 0]


@pytest.mark.parametrize(
    ("changes", "partners"),
    [
        (["drop=cup"], (1, 0)),
        (["merge.hand=left hand,right hand"], (0, 1)),
        (["drop=left hand"], None),
        (["rename.left hand=a", "rename.right hand=b"], None),
        (["merge.thing=cup,left hand", "drop=right hand"], None),
    ],
)
def test_new_names_never_make_a_flip_wrong(tmp_path, changes, partners):
    values = boxed(
        {1: "cup", 2: "left hand", 3: "right hand"}, [(1, n, 5, 5, 9, 9) for n in (1, 2, 3)]
    )
    setup = reading(listed(tmp_path / "x.json", values), set=settings(*changes)).targets.setup
    assert (setup.class_partners if setup.flip else None) == partners


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (["keep=car,tre"], "classes.keep: there is no class 'tre'. Did you mean tree?"),
        (["drop=Bus"], "classes.drop: there is no class 'Bus'. Did you mean bus?"),
        (["rename.pickup=van"], "Did you mean pick up?"),
        (["merge.big=bus,lorry"], "classes.merge.big: there is no class 'lorry'"),
        (["merge.big=bus,car", "rename.car=auto"], "name 'car' twice"),
        (["keep=car", "drop=car"], "both name 'car'"),
        (["keep=car", "merge.big=bus,tree"], "makes the class 'big'"),
        (["drop=car,pick up,bus,tree"], "leaves no class"),
        (["rename=car"], "--set classes.rename.automobile=car"),
        (["merge.big=[]"], "--set classes.merge.vehicle=car,truck"),
        (["keep=car,"], "takes the names of classes"),
        (["kep=car"], "Did you mean classes.keep?"),
    ],
)
def test_a_wrong_choice_is_refused_and_nothing_is_written(tmp_path, changes, message):
    with pytest.raises(UsageError) as error:
        build(listed(tmp_path / "x.json", FOUR), tmp_path / "out", set=settings(*changes))
    assert message in str(error.value)
    assert not (tmp_path / "out").exists()


def test_a_choice_that_leaves_no_training_box_is_refused(tmp_path):
    file = listed(tmp_path / "x.json", boxed({0: "pieces", 1: "pawn"}, [(1, 1, 5, 5, 9, 9)]))
    with pytest.raises(DataError, match="No training image has a box"):
        reading(file, set=settings("keep=pieces"))


def test_a_choice_reads_alike_from_a_file_a_mapping_and_the_command_line(tmp_path):
    (tmp_path / "mine.toml").write_text(
        'size = "64x64"\n[labels]\n[classes]\nkeep = ["a, b", "7"]\n'
        'rename = { "St. Bernard" = "true" }\nmerge = { x = ["1.50", "y z"] }'
    )
    mapping = {
        "rename": {"St. Bernard": "true"},
        "merge": {"x": ("1.50", "y z")},
        "keep": ["a, b", 7],
    }
    line = settings('keep="a, b",7', "rename.St. Bernard=true", "merge.x=1.50,y z")
    expected = load_recipe(tmp_path / "mine.toml").classes
    assert load_recipe("yolov2", {"classes": mapping}).classes == expected
    assert load_recipe("yolov2", line).classes == expected


def test_names_that_differ_in_case_stay_apart_and_words_are_pointed_out(tmp_path):
    names = {1: "A", 2: "a", 3: "Dog", 4: "dog"}
    found = reading(listed(tmp_path / "x.json", boxed(names, [(1, n, 5, 5, 9, 9) for n in names])))
    assert [c.name for c in found.source.vocabulary.classes] == list(names.values())
    (warning,) = [w for w in found.warnings if "two classes" in w]
    assert "classes.rename.dog=Dog" in warning
