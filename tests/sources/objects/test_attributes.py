"""Fields beside a box that change its meaning, and fields that are not read."""

import json

import numpy as np
import pytest

from precomp import DataError
from tests.building.readings import boxed, listed, reading

CVAT = {"attributes": {"occluded": False}}
RLE = {"size": [90, 120], "counts": [900, 900, 9000]}
MASK = {"bbox": [10, 0, 10, 90], "segmentation": RLE, "iscrowd": 1}
PLAIN = {"bbox": [50, 40, 40, 10]}


def read(root, val, train=(), categories=None, **options):
    for name, annotations in {"val": val, "train": train}.items():
        values = boxed({1: "leaf"}, [])
        values["annotations"] = [{"image_id": 1, "category_id": 1} | a for a in annotations]
        values["categories"] = categories or values["categories"]
        if annotations:
            listed(root / name / "labels.json", values)
    return reading(root, **options)


def boxes(found):
    return found.splits["val"].records[0].boxes[:, :4].tolist()


def scored(found, key):
    return [each[key] for each in json.loads(found.splits["val"].records[0].annotations)]


@pytest.mark.parametrize(
    ("val", "train", "crowds"),
    [
        ([MASK | CVAT, PLAIN | CVAT], [], [0, 0]),
        ([MASK | CVAT | {"iscrowd": True}], [], [0]),
        ([MASK], [PLAIN | CVAT, MASK | CVAT], [0]),
        ([MASK], [MASK] * 5, [0]),
        ([MASK, PLAIN], [], [1, 0]),
        ([MASK] * 6, [PLAIN], [1] * 6),
        ([MASK, PLAIN, MASK | CVAT], [], [1, 0, 0]),
        ([MASK | CVAT | {"ignore": 1}, MASK | CVAT], [], [1, 0]),
        ([PLAIN | {"ignore": "1"}, PLAIN | {"ignore": 0}], [], [1, 0]),
    ],
)
def test_painted_masks_are_objects_and_crowds_are_not_in_every_target(tmp_path, val, train, crowds):
    found = read(tmp_path, val, train)
    assert scored(found, "iscrowd") == crowds
    assert len(boxes(found)) == crowds.count(0)
    if "segmentation" in val[0]:
        regions = reading(tmp_path, recipe="segmentation").splits["val"].records[0].regions
        assert [region.label for region in regions[1:]] == [255 if c else 1 for c in crowds]


def test_many_crowds_and_masks_made_objects_are_warned_of(tmp_path):
    assert (
        "6 of 7 annotations are crowds"
        in read(tmp_path, [PLAIN] + [MASK] * 6).targets.setup.warnings[0]
    )
    assert "is trained on" in read(tmp_path, [MASK | CVAT]).targets.setup.warnings[0]


@pytest.mark.parametrize("degrees", [0, 30, 90, "135.5", 318.3, -20])
def test_a_rotated_box_becomes_the_box_around_its_corners(tmp_path, degrees):
    found = read(tmp_path, [PLAIN | {"area": 400, "attributes": {"rotation": degrees}}])
    turn = np.exp(1j * np.radians(float(degrees)))
    corners = 70 + 45j + np.array([20 + 5j, 20 - 5j, -20 + 5j, -20 - 5j]) * turn
    x, y = corners.real, corners.imag
    assert boxes(found) == [pytest.approx([x.min(), y.min(), x.max(), y.max()])]
    assert scored(found, "bbox") == [pytest.approx([x.min(), y.min(), np.ptp(x), np.ptp(y)])]
    assert any("rotation of 1 object" in s for s in found.unused) == (degrees not in (0, 90))


def test_the_box_of_a_rotated_ellipses_mask_is_not_turned_twice(tmp_path):
    found = read(tmp_path, [MASK | {"attributes": {"occluded": False, "rotation": 40}}])
    assert boxes(found) == [[10, 0, 20, 90]]


def test_fields_with_values_are_named_and_empty_ones_are_not(tmp_path):
    empty = {"foot_kpts": [0.0] * 18, "face_valid": False, "note": "", "color": "#fff"} | CVAT
    assert read(tmp_path, [PLAIN | empty]).unused == ()
    more = {"face_kpts": [1, 2, 1], "attributes": {"ripe": "yes", "occluded": False}}
    (sentence,) = read(tmp_path, [PLAIN | empty | more] * 2, [PLAIN | {"face_kpts": [3]}]).unused
    assert sentence.endswith(": face_kpts (3), ripe (2)")


def test_objects_that_a_keypoint_recipe_passes_over_are_named(tmp_path):
    categories = [{"id": 1, "name": "leaf", "keypoints": ["tip"]}, {"id": 2, "name": "pot"}]
    val = [{"keypoints": [5, 5, 2]}, PLAIN | {"category_id": 2}]
    assert read(tmp_path, val, categories=categories).unused[0].endswith("keypoints: pot")
    assert reading(tmp_path, set={"category": "leaf"}).unused == ()


@pytest.mark.parametrize(("in_train", "flags"), [(1, [2, 0]), (2, [1, 0])])
def test_a_flag_of_1_is_hidden_only_in_a_dataset_that_has_2(tmp_path, in_train, flags):
    categories = [{"id": 1, "name": "leaf", "keypoints": ["tip", "stem"]}]
    val, train = ([{"keypoints": [5, 5, v, 0, 0, 0]}] for v in (1, in_train))
    found = read(tmp_path, val, train, categories)
    assert found.splits["val"].records[0].people[0, :, 2].tolist() == flags
    assert scored(found, "keypoints")[0][2::3] == flags


def test_panoptic_coco_is_recognised(tmp_path):
    with pytest.raises(DataError, match=r"panoptic COCO.*instances_"):
        read(tmp_path, [{"file_name": "1.png", "segments_info": [{"id": 5, "category_id": 1}]}])


def test_nan_is_null_only_outside_strings(tmp_path):
    name = "reading: NaN, [Infinity]"
    found = read(tmp_path, [PLAIN | {"area": float("nan")}], categories=[{"id": 1, "name": name}])
    assert [each.name for each in found.source.vocabulary.classes] == [name]
    assert scored(found, "area") == [400]


def read_voc(root, objects):
    (root / "val").mkdir(exist_ok=True)
    (root / "val" / "a.jpg").touch()
    body = "".join(f"<object><name>{name}</name>{rest}</object>" for name, rest in objects)
    (root / "val" / "a.xml").write_text(f"<annotation>{body}</annotation>", "utf-8")
    return reading(root, source="voc")


BOX = "<bndbox><xmin>51</xmin><ymin>41</ymin><xmax>90</xmax><ymax>50</ymax></bndbox>"


def test_vocs_rotations_are_applied_and_its_other_tags_are_named(tmp_path):
    angle = (
        "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    )
    turned = (
        f"<robndbox><cx>70</cx><cy>45</cy><w>40</w><h>10</h><angle>{np.pi / 2}</angle></robndbox>"
    )
    found = read_voc(tmp_path, [("pen", BOX + angle), ("pen", f"{turned}<part>{BOX}</part>")])
    assert boxes(found) == [pytest.approx([65, 25, 75, 65])] * 2
    assert [s for s in found.unused if s.endswith(": part (1)")]


def test_vocs_names_differ_by_case_and_not_by_invisible_characters(tmp_path):
    found = read_voc(tmp_path, [(name, BOX) for name in ("a", "A", "b c", "b\xa0c\u200b")])
    assert [each.name for each in found.source.vocabulary.classes] == ["A", "a", "b c"]
    assert found.splits["val"].records[0].boxes[:, 4].tolist() == [1, 0, 2, 2]


def test_official_coco_has_its_crowds_and_no_unused_field(real):
    for recipe in ("yolov2", "openpose"):
        found = reading(real / "data" / "coco_tiny", recipe=recipe)
        records = found.splits["val"].records
        assert sum(a["iscrowd"] for r in records for a in json.loads(r.annotations)) in (4, 5)
        assert not [s for s in found.unused if "annotations," in s or "categories" in s]
