"""One image file that a COCO file lists under several ids."""

import pytest

from tests.building.readings import boxed, listed, reading
from tests.datasets import document, person

CAT, DOG = (1, 10, 10, 20, 20), (2, 50, 50, 30, 30)


def records(folder, values, second_name="1.png", **options):
    values["images"][1]["file_name"] = second_name
    found = reading(listed(folder / "val.json", values), **options)
    return found.splits["val"].records, found.targets.setup.warnings


@pytest.mark.parametrize("name", ["1.png", "./1.png"])
def test_the_file_is_one_sample_with_each_object_once(tmp_path, name):
    values = boxed({1: "cat", 2: "dog"}, [(1, *CAT), (2, *DOG), (2, *CAT)], count=2)
    (record,), (warning,) = records(tmp_path, values, name)
    assert (record.image_id, record.boxes[:, 4].tolist()) == (1, [0, 1])
    assert "1 image again under another id" in str(warning)


def test_it_has_the_people_of_both_ids(tmp_path):
    values = document(2)
    values["annotations"][1] = person(2, [9, 9, 2] * 5)
    (record,), _ = records(tmp_path, values)
    assert record.people[:, 0, 0].tolist() == [60.5, 9.5]


def test_an_image_that_is_repeated_with_the_same_labels_stays_repeated(tmp_path):
    found, warnings = records(tmp_path, boxed({1: "cat"}, [(1, *CAT), (2, *CAT)], count=2))
    assert ([len(record.boxes) for record in found], warnings) == ([1, 1], ())
