"""Several sources in one build."""

import json

import numpy as np
import pytest

from benchmarks.scenes import write_scenes
from precomp import DataError, Evaluator, UsageError
from tests.building.readings import boxed, files, listed, reading
from tests.datasets import (
    JOINTS,
    blocks,
    build,
    class_names,
    digests,
    document,
    folders_dataset,
    loader,
    person,
    picture,
    plain_batch,
    save,
    source_boxes,
    stock_samples,
    write,
)
from tests.sources.formats import test_voc

SQUARE = {"size": "96x96"}


def scored(out, results=None):
    """The figures of the targets themselves."""
    batches = loader(out, "val")
    evaluator = Evaluator(batches)
    for batch in batches:
        evaluator.update(batch, batch)
    if results:
        evaluator.write_coco(results)
    return evaluator.compute()


def test_classes_are_matched_by_name_and_colliding_ids_do_no_harm(tmp_path, capsys):
    first = boxed({1: "cat", 2: "dog"}, [(1, 1, 8, 8, 30, 30)])
    second = boxed({1: "dog", 2: "fox", 7: "owl"}, [(1, 1, 60, 8, 30, 30), (1, 2, 8, 50, 30, 30)])
    src = [write(tmp_path / n / "val.json", v) for n, v in (("a", first), ("b", second))]
    out = build(src, tmp_path / "out", set=SQUARE)
    batches = loader(out, "val")
    classes = [(each["name"], each["source_id"]) for each in batches.info["classes"]]
    assert classes == [("cat", 1), ("dog", 2), ("fox", 8), ("owl", 7)]
    assert source_boxes(out) == [[[8, 8, 38, 38, 0]], [[60, 8, 90, 38, 1], [8, 50, 38, 80, 2]]]
    origins = [(batches.source(n)["file"], batches.source(n)["image_id"]) for n in range(2)]
    assert origins == [("a/1.png", 1), ("b/1.png", "2:1")]
    assert scored(out, tmp_path / "results.json")["map"] == pytest.approx(1)
    results = json.loads((tmp_path / "results.json").read_text())
    assert {(r["image_id"], r["category_id"]) for r in results} == {(1, 1), ("2:1", 2), ("2:1", 8)}
    warnings = capsys.readouterr().err
    assert "'fox' is 8" in warnings
    assert "a/val.json lacks the classes fox, owl" in warnings


def test_ids_that_do_not_collide_stay_and_namesakes_get_their_own_draws(tmp_path):
    other = document()
    other["images"][0]["id"] = other["annotations"][0]["image_id"] = 5
    src = [
        write(tmp_path / n / "x.json", v)
        for n, v in zip("abc", (document(), other, other), strict=True)
    ]
    out = build(src, tmp_path / "out", views=2)
    samples = stock_samples(out, view=1)
    assert [sample["source"]["image_id"] for sample in samples] == [1, 5, "3:5"]
    assert len({sample["to_source"].tobytes() for sample in samples}) == 3
    alone = stock_samples(build(src[0], tmp_path / "alone", views=2), view=1)
    np.testing.assert_array_equal(samples[0]["image"], alone[0]["image"])


def shuffled(values, order, spell=str):
    """The same people, with their joints in another order."""
    category = values["categories"][0]
    category["keypoints"] = [spell(JOINTS[n]) for n in order]
    category["skeleton"] = [
        [order.index(n - 1) + 1 for n in ab[::-1]] for ab in category["skeleton"]
    ]
    for annotation in values["annotations"]:
        annotation["keypoints"] = (
            np.reshape(annotation["keypoints"], (5, 3))[order].ravel().tolist()
        )
    return values


@pytest.mark.parametrize("recipe", ["openpose", "topdown"])
@pytest.mark.parametrize("spell", [str, lambda name: name.title().replace("_", " ")], ids="ab")
def test_joints_in_another_order_or_spelling_give_the_same_shards(tmp_path, recipe, spell):
    found = []
    for values in (document(), shuffled(document(), [3, 0, 4, 2, 1], spell)):
        src = [write(tmp_path / "a/val.json", document()), write(tmp_path / "b/val.json", values)]
        found.append(digests(build(src, tmp_path / "out", recipe=recipe, overwrite=True), "*.tar"))
    assert found[0] == found[1]
    assert scored(tmp_path / "out")["pck"] == 100


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"keypoints": list("abcde")},
            "left_foot, right_foot. Only the second has: a, b, c, d, e.",
        ),
        (
            {"skeleton": [[1, 2], [1, 3], [2, 4], [5, 3], [2, 3]]},
            "limbs. Only the first has: left_foot to right_foot. Only the second has: left_hand to",
        ),
    ],
)
def test_skeletons_that_do_not_agree_show_the_difference(tmp_path, change, message):
    other = document()
    other["categories"][0] |= change
    src = [listed(tmp_path / "a/x.json", document()), listed(tmp_path / "b/y.json", other)]
    with pytest.raises(DataError, match=r"a/x\.json and .*b/y\.json") as error:
        build(src, tmp_path / "out")
    assert message in str(error.value)
    assert not (tmp_path / "out").exists()
    if "skeleton" in change:
        assert reading(*src, set={"limbs": [[1, 2]]}).targets.setup.skeleton.limbs == ((1, 2),)


def test_each_sources_label_images_are_read_by_its_own_table(tmp_path):
    ids = blocks(0, 2)
    for name, table, label in (
        ("a", "road\ncar", ids),
        ("b", "tree,0,99,0\ncar,99,0,0", np.array([[0, 99, 0], [99, 0, 0]], "u1")[ids]),
        ("c", "sky\nroad", ids * 255),
    ):
        save(tmp_path / name / "val/images/1.png", picture(0))
        save(tmp_path / name / "val/masks/1.png", label)
        (tmp_path / name / "classes.txt").write_text(table)
    out = build([tmp_path / name for name in "abc"], tmp_path / "out", "folders")
    assert class_names(out, "val") == ["road", "car", "tree", "sky"]
    expected = [np.array(pair)[ids] for pair in ([0, 1], [2, 1], [3, 0])]
    np.testing.assert_array_equal([s["source_labels"] for s in stock_samples(out, "val")], expected)


def test_cameras_must_agree(tmp_path):
    src = [write_scenes(tmp_path / name, {"train": 1}, (48, 30)) for name in "ab"]
    out = build(src, tmp_path / "out", "cam2bev", set={"size": "32x16"})
    assert len(plain_batch(out)["inputs"]) == 2
    text = src[1].read_text()
    src[1].write_text(text.replace("front", "\0").replace("rear", "front").replace("\0", "rear"))
    with pytest.raises(DataError, match=r"the cameras front, rear.* has rear, front"):
        reading(*src, source="cam2bev")


def test_splits_are_joined_by_name_and_only_a_source_without_val_is_divided(tmp_path):
    for file in ("a/train/x.json", "a/valid/x.json", "a/test/x.json"):
        listed(tmp_path / file, boxed({1: "cat"}, [(1, 1, 8, 8, 9, 9)], 3))
    listed(tmp_path / "b/x.json", boxed({1: "dog"}, [(1, 1, 8, 8, 9, 9)], 20))
    src = tmp_path / "a", tmp_path / "b"

    def counts(**options):
        found = reading(*src, **options)
        assert [each.name for each in found.source.vocabulary.classes] == ["cat", "dog"]
        return {n: [sum(f[0] == s for f in some) for s in "ab"] for n, some in files(found).items()}

    held = len(files(reading(src[1], val_fraction=0.3))["val"])
    assert counts() == {"train": [3, 20], "val": [3, 0], "test": [3, 0]}
    assert counts(val_fraction=0.3) == {"train": [3, 20 - held], "val": [3, held], "test": [3, 0]}
    assert counts(val_fraction=0.3, split=["val"]) == {"val": [3, held]}
    assert counts(split=["test"]) == {"test": [3, 0]}
    assert [counts(limit=n)["train"] for n in (1, 4, 10)] == [[1, 0], [2, 2], [3, 7]]
    with pytest.raises(UsageError, match="no split 'tset'"):
        counts(split=["tset"])


@pytest.mark.parametrize("changed", ["a", "b"])
def test_a_rerun_notices_a_change_in_any_source(tmp_path, changed):
    src = [write(tmp_path / name / "x.json", document()) for name in "ab"]
    build(src, tmp_path / "out")
    build(src, tmp_path / "out")
    with pytest.raises(DataError, match="holds another build"):
        build(src[:1], tmp_path / "out")

    def check_update(name):
        before = samples_by_file(tmp_path / "out")
        after = samples_by_file(build(src, tmp_path / "out"))
        assert before != after == samples_by_file(build(src, tmp_path / name))

    picture(5).save(tmp_path / changed / "1.png")
    check_update("repainted")
    moved = document() | {"annotations": [person(keypoints=[30, 30, 2] * 5, id=1)]}
    (tmp_path / changed / "x.json").write_text(json.dumps(moved))
    check_update("relabelled")


def samples_by_file(path):
    batch, source = plain_batch(path), loader(path).source
    rows = zip(batch["index"], batch["image"], batch["keypoints"], strict=True)
    return {source(n)["file"]: (image.tobytes(), points.tobytes()) for n, image, points in rows}


def test_a_rerun_notices_a_label_that_was_painted_over_and_kept_its_size(tmp_path):
    root = folders_dataset(tmp_path / "data", counts=[("val", 1)])
    save(root / "val/masks/0.png", blocks(0, 3, (90, 110)), format="BMP")
    before = plain_batch(build(root, tmp_path / "out", "folders"), "val")["labels"]
    save(root / "val/masks/0.png", blocks(1, 3, (90, 110)), format="BMP")
    after, fresh = (
        plain_batch(build(root, tmp_path / name, "folders"), "val")["labels"]
        for name in ("out", "fresh")
    )
    assert (after != before).any()
    np.testing.assert_array_equal(after, fresh)


def test_a_small_source_whose_images_are_gone_stops_the_build(tmp_path):
    src = [listed(tmp_path / n / "x.json", document(count)) for n, count in (("a", 99), ("b", 2))]
    (tmp_path / "b/1.png").unlink()
    assert reading(*src).splits["train"].images.bad[0].file == "b/1.png"
    (tmp_path / "b/2.png").unlink()
    with pytest.raises(DataError, match=r"b/x\.json.*none is left"):
        reading(*src)


def test_sources_that_repeat_or_contradict_each_other_are_told_of(tmp_path):
    first = listed(tmp_path / "a/x.json", boxed({1: "Car"}, [(1, 1, 8, 8, 9, 9)]))
    with pytest.raises(UsageError, match="twice"):
        reading(first, first.parent)
    second = listed(tmp_path / "a/y.json", boxed({1: "car"}, [(1, 1, 8, 8, 9, 9)]))
    with pytest.raises(DataError, match=r"x\.json and train from .*y\.json would both read"):
        reading(first, second)
    assert "share 1 image" in reading(first, second, set=["classes.rename.car=Car"]).warnings[0]
    other = listed(tmp_path / "b/y.json", json.loads(second.read_text()))
    assert "--set classes.rename.car=Car" in " ".join(reading(first, other).warnings)
    with pytest.raises(UsageError, match=r"x\.json has only boxes"):
        reading(listed(tmp_path / "c/z.json", document()), first)


def test_vocs_years_are_joined_for_training_and_a_list_named_test_stays_apart(tmp_path):
    years = [
        test_voc.kit(tmp_path / year, lists=[("trainval", "a b"), ("test", "c")]) / "ImageSets/Main"
        for year in ("old", "new")
    ]
    src = [*(lists / "trainval.txt" for lists in years), years[0] / "test.txt"]
    found = files(reading(*src, source="voc"))
    assert (len(set(found["train"])), found["test"]) == (
        4,
        ["old/VOCdevkit/VOC2007/JPEGImages/c.jpg"],
    )


def test_public_keypoint_sets_of_other_skeletons_join_by_name(real):
    found = reading(*(real / "data" / name for name in ("coco_people4", "crowdpose")))
    assert found.targets.setup.skeleton.joints[16:] == ("right_ankle", "head", "neck")
