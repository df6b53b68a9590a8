"""The forms that COCO files come in."""

import copy
import json

import numpy as np
import pytest

from precomp import DataError, UsageError
from tests.datasets import (
    JOINTS,
    SMALL,
    build,
    digests,
    document,
    in_source,
    loader,
    manifest,
    person,
    plain_batch,
    stock_samples,
    write,
)


def clean():
    values = document(2)
    values["annotations"].append(person(1, [0] * 15, id=3, bbox=[10, 10, 30, 30]))
    return values


@pytest.fixture
def make(tmp_path):
    """Build a document, or a file's bytes, over the clean document's images."""
    file = write(tmp_path / "data" / "labels.json", clean())

    def run(values, **options):
        file.write_bytes(values if isinstance(values, bytes) else json.dumps(values).encode())
        return build(file, tmp_path / "out", overwrite=True, **options)

    return run


def each(part, change):
    def apply(values):
        values[part] = [change(entry) for entry in values[part]]
        return values

    return apply


def without(*keys):
    return lambda entry: {key: value for key, value in entry.items() if key not in keys}


def every_number(change):
    def apply(value, key=""):
        if isinstance(value, dict):
            return {k: v if k == "id" else apply(v, k) for k, v in value.items()}
        if isinstance(value, list):
            return [apply(item) for item in value]
        return change(value) if isinstance(value, int) else value

    return apply


SAME = {
    "a byte order mark": lambda v: json.dumps(v).encode("utf-8-sig"),
    "UTF-16": lambda v: json.dumps(v).encode("utf-16"),
    "CRLF and blank lines": lambda v: json.dumps(v, indent=1).replace("\n", " \r\n\r\n").encode(),
    "numbers as text": every_number(str),
    "whole numbers as floats": every_number(float),
    "flags as booleans": each("annotations", lambda a: a | {"iscrowd": False}),
    "flags as words": each("annotations", lambda a: a | {"iscrowd": "false"}),
    "missing keys": each("annotations", without("id", "iscrowd", "category_id")),
    "nulls": each("annotations", lambda a: a | dict.fromkeys(["area", "iscrowd", "segmentation"])),
    "NaN": each("annotations", lambda a: a | {"area": float("nan"), "score": float("-inf")}),
    "extra keys": each("images", lambda i: i | {"meta": {"deep": [1, {"a": None}]}}),
    "repeated annotation ids": each("annotations", lambda a: a | {"id": 1}),
    "a wrong num_keypoints": each("annotations", lambda a: a | {"num_keypoints": 0}),
    "no sizes": each("images", without("width", "height")),
    "sizes of zero": each("images", lambda i: i | {"width": 0, "height": 0}),
    "triples": each(
        "annotations", lambda a: a | {"keypoints": np.reshape(a["keypoints"], (5, 3)).tolist()}
    ),
    "empty keypoints": each(
        "annotations", lambda a: a if any(a["keypoints"]) else a | {"keypoints": []}
    ),
    "unlabelled joints at NaN": each(
        "annotations", lambda a: a | {"keypoints": [*a["keypoints"][:12], float("nan"), None, 0]}
    ),
    "empty outlines": each("annotations", lambda a: a | {"segmentation": [[]]}),
    "a 0-based skeleton": each(
        "categories", lambda c: c | {"skeleton": (np.array(c["skeleton"]) - 1).tolist()}
    ),
    "a skeleton of names": each(
        "categories",
        lambda c: c | {"skeleton": [[JOINTS[n - 1] for n in s] for s in c["skeleton"]]},
    ),
    "other objects": lambda v: {
        "images": v["images"],
        "annotations": [*v["annotations"], without("keypoints")(person(2, category_id=0))],
        "categories": [{"id": 0, "name": "chair"}, *v["categories"]],
    },
    "an unused category with other joints": lambda v: (
        v | {"categories": [{"id": 9, "name": "fish", "keypoints": ["fin"]}, *v["categories"]]}
    ),
}


@pytest.mark.parametrize("form", SAME)
def test_a_form_gives_the_same_shards_as_the_clean_file(make, form):
    expected = digests(make(clean()), "*.tar")
    out = make(SAME[form](clean()))
    assert digests(out, "*.tar") == expected
    assert manifest(out)["splits"]["train"]["dropped_annotations"] == {}


def test_keypoints_are_pixel_indices_and_keep_their_flags(make):
    batch = plain_batch(make(clean()))
    expected = [[60.5, 20.5], [80.5, 40.5], [40.5, 40.5], [70.5, 80.5]]
    np.testing.assert_allclose(in_source(batch)[0, 0, :4], expected, atol=0.002)
    assert batch["keypoints"][0, :, :, 2].tolist() == [[2, 2, 1, 2, 0]]


@pytest.mark.parametrize("image_id", ["a/7", 2**70, 0])
def test_ids_are_kept_as_given(make, image_id):
    values = document()
    values["images"][0]["id"], values["annotations"][0]["image_id"] = image_id, str(image_id)
    assert loader(make(values)).source(0)["image_id"] == image_id


def masked_source_area(sample):
    return (1 - sample["loss_mask"]).sum() * 64 * abs(np.linalg.det(sample["to_source"][:, :2]))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"keypoints": [0] * 15}, None),
        ({"iscrowd": 1}, None),
        ({"keypoints": [1, 2, 2]}, "wrong number of keypoints"),
        ({"keypoints": "1,2,2"}, "wrong number of keypoints"),
        ({"keypoints": [float("nan"), 2, 2] * 5}, "keypoint not a number"),
        ({"keypoints": [1e30, 2, 2] * 5}, "keypoint not a number"),
        ({"keypoints": [5, 5, None] * 5}, "keypoint not a number"),
        ({"category_id": 8}, "unknown category"),
    ],
)
def test_an_unusable_person_is_masked_and_the_image_stays(make, change, reason):
    values = document()
    values["annotations"].append(person(bbox=[50, 30, 20, 30]) | change)
    out = make(values)
    (sample,) = stock_samples(out)
    assert len(sample["keypoints"]) == 1
    assert masked_source_area(sample) == pytest.approx(600, rel=0.08)
    assert manifest(out)["splits"]["train"]["dropped_annotations"] == (
        {reason: 1} if reason else {}
    )
    if reason:
        with pytest.raises(DataError, match=r"annotations\[1\] of labels\.json"):
            make(values, on_error="fail")


def test_an_annotation_of_an_unknown_image_is_a_counted_warning(make, capsys):
    values = clean()
    values["annotations"].append(person(99))
    out = make(values, on_error="fail")
    assert manifest(out)["splits"]["train"]["dropped_annotations"] == {"unknown image": 1}
    assert "image 99, which is not listed" in capsys.readouterr().err


def test_categories_with_different_joints_need_one_picked(make):
    values = clean()
    values["categories"].append({"id": 2, "name": "big fish", "keypoints": ["nose", "fin"]})
    values["annotations"].append(person(2, [5, 5, 2, 9, 9, 2], category_id=2))
    with pytest.raises(DataError, match="--set category=person"):
        make(values)
    with pytest.raises(UsageError, match="Did you mean big fish"):
        make(values, set={"category": "bigfish"})
    batches = loader(make(values, set=SMALL | {"category": "big fish"}))
    assert (batches.num_samples, batches.info["joints"]) == (1, ["nose", "fin"])
    assert "pafs" not in batches.info["fields"]


def test_classes_are_sorted_by_their_ids(make):
    values = clean()
    first = values["categories"][0]
    values["categories"] = [
        first | {"id": 10, "name": "c"},
        first | {"id": "2", "name": "b"},
        first,
    ]
    classes = loader(make(values)).info["classes"]
    assert [(c["name"], c["source_id"]) for c in classes] == [("person", 1), ("b", "2"), ("c", 10)]


def test_someone_elses_skeleton_gives_no_limbs_and_a_warning(make, capsys):
    values = each("categories", lambda c: c | {"skeleton": [[1, 2], [5, 6]]})(clean())
    assert loader(make(values)).info["limbs"] == []
    assert "names joint 6, and there are only 5" in capsys.readouterr().err
    limbs = loader(make(values, set=SMALL | {"limbs": "[[left_hand, right_hand]]"})).info["limbs"]
    assert limbs == [(1, 2)]


@pytest.mark.parametrize("skeleton", [[], None])
def test_an_empty_skeleton_gives_no_limbs(make, skeleton):
    info = loader(make(each("categories", lambda c: c | {"skeleton": skeleton})(clean()))).info
    assert (info["joints"], info["limbs"], "pafs" in info["fields"]) == (JOINTS, [], False)


def test_joints_with_no_names_are_never_flipped(make, capsys):
    batches = loader(make(without("categories")(clean())))
    assert batches.info["joints"] == [f"joint_{n}" for n in range(5)]
    assert not any(batch["flipped"].any() for _ in range(10) for batch in batches)
    assert "Flipping is off" in capsys.readouterr().err


def test_evaluation_splits_keep_every_image_and_the_sources_labels(tmp_path):
    values = document(2) | {"annotations": [without("bbox")(person(2, id=5))]}
    out = build(write(tmp_path / "data" / "val.json", values), tmp_path / "out")
    empty, labelled = stock_samples(out, "val")
    assert empty["annotations"] == {"size": [120, 90], "annotations": []}
    assert empty["heatmaps"][-1].min() == 1
    assert labelled["annotations"]["annotations"] == [
        {
            **without("image_id")(person(id=5)),
            "bbox": [40, 20, 40, 60],
            "area": 2400,
            "area_given": False,
            "num_keypoints": 4,
        }
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "it is empty"),
        (json.dumps(clean()).encode()[:200], "cut short"),
        (b'{"images": [],\n "annotations": [,]}', "line 2, column 18"),
        (b'{"images": [{"file_name": "\xe9.png"}]}', "Save it as UTF-8"),
        (b'{"images": {}}', "$.images"),
        (b'{"images": [], "x": ' + b"[" * 100_000, "nested too deeply"),
        (b'<?xml version="1.0"?><annotations></annotations>', "export as COCO"),
        (b'{"shapes": [], "imagePath": "a.png"}', "labelme"),
        (b'[{"annotations": [{"from_name": "a"}]}]', "In Label Studio, export as COCO"),
        (b"[]", 'with a list of "images"'),
        (each("images", lambda i: i | {"id": 1})(clean()), "to both 1.png and 2.png"),
        (clean() | {"annotations": []}, "no image with a labelled keypoint"),
        (clean() | {"images": []}, "lists no images"),
        ({"images": [], "categories": [{"id": 1}]}, "has no keypoints, boxes or polygons"),
        (document() | {"annotations": [person(1, [1, 1, 2])]}, "has 3 keypoint values"),
    ],
    ids=range(15),
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(make, tmp_path, text, message):
    before = digests(make(clean()))
    with pytest.raises(DataError) as error:
        make(text)
    assert "labels.json" in str(error.value)
    assert message in str(error.value)
    assert digests(tmp_path / "out") == before


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


@pytest.mark.slow
def test_mutated_files_build_or_give_a_clear_error(make):
    start = clean()
    start["annotations"][2]["segmentation"] = [[10, 10, 40, 10, 40, 40]]
    rle = {"size": [90, 120], "counts": [100, 700, 10000]}
    start["annotations"].append(person(2, iscrowd=1, segmentation=rle))
    odd = [None, True, -1, 0, 2.5, 1e308, 10**400, "", "x", "\0", [], [[]], [None], {}, {"a": 1}]
    targets, random, outcomes = list(places(start))[1:], np.random.default_rng(0), set()
    for _ in range(300):
        inner = values = copy.deepcopy(start)
        *path, last = targets[random.integers(len(targets))]
        for key in path:
            inner = inner[key]
        inner[last] = odd[random.integers(len(odd))]
        try:
            batch = plain_batch(make(values))
        except DataError as error:
            assert "labels.json" in str(error)
            outcomes.add("error")
        else:
            assert all(np.isfinite(value).all() for value in batch.values())
            outcomes.add("built")
    assert outcomes == {"built", "error"}


def test_images_that_bad_annotations_leave_empty_count_as_bad_samples(tmp_path):
    values = document(20)
    for annotation in values["annotations"][2:]:
        annotation["keypoints"] = [1, 1, 2]
    with pytest.raises(DataError, match=r"18 are bad.*wrong number of keypoints"):
        build(write(tmp_path / "a.json", values), tmp_path / "out")
