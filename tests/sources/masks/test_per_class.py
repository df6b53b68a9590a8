"""Binary masks whose folders or endings name their classes."""

from collections import Counter

import numpy as np
import pytest

from precomp import DataError
from precomp.sources.masks.decoding import read_label
from tests.building.readings import reading
from tests.datasets import picture, save

ROWS, COLUMNS = np.indices((90, 120))
SHAPES = {"cat": COLUMNS < 60, "dog": np.hypot(ROWS - 40, COLUMNS - 55) < 20}
CAT, DOG = SHAPES["cat"] * 1, SHAPES["dog"] * 2


def lay_out(root, image, mask, animals, white=255):
    for n, names in enumerate(animals):
        for name in names:
            save(root / image.format(n=n, name=name), picture(n))
            shape = SHAPES.get(name, SHAPES["cat"] & (name != "normal"))
            save(root / mask.format(n=n, name=name), shape * np.uint8(white))
    return root


def read(root, **options):
    found = reading(root, source="folders", **options)
    records = [record for split in found.splits.values() for record in split.records]
    records.sort(key=lambda record: record.file[::-1])
    names = [each.name for each in found.source.vocabulary.classes]
    return names, [read_label(record.label, 3, Counter()) for record in records]


@pytest.mark.parametrize("white", [1, 255])
@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{name}/{n}.jpg", "masks/{name}/{n}.png"),
        ("{name}/images/{n}.jpg", "{name}/masks/{n}.png"),
        ("{name}/{n}.jpg", "{name}/{n}_mask.png"),
        ("images/{n}.jpg", "masks/{name}/{n}.png"),
        ("images/{n}.jpg", "masks/{n}_{name}.png"),
    ],
)
def test_the_folder_or_ending_of_a_binary_mask_is_its_class(tmp_path, image, mask, white):
    animals = [["cat"], ["dog"], ["cat"], ["normal"]]
    names, labels = read(lay_out(tmp_path, image, mask, animals, white))
    assert names == ["background", "cat", "dog"]
    np.testing.assert_array_equal(labels, [CAT, DOG, CAT, CAT * 0])


@pytest.mark.parametrize("animals", [[["cat", "dog"]] * 2, [["cat", "dog"], ["cat"]]])
@pytest.mark.parametrize(
    "mask",
    [
        "masks/{n}_{name}.png",
        "masks/{n}_{name}_mask.png",
        "masks/{n}_mask_{name}.png",
        "masks/{name}/{n}.png",
        "{name}_masks/{n}.png",
        "{name}Mask/{n}.png",
    ],
)
def test_an_image_gets_the_mask_of_each_class_and_the_smaller_lies_on_top(tmp_path, mask, animals):
    names, labels = read(lay_out(tmp_path, "images/{n}.jpg", mask, animals))
    both = np.maximum(CAT, DOG)
    assert names == ["background", "cat", "dog"]
    np.testing.assert_array_equal(labels, [both, both if len(animals[1]) == 2 else CAT])


def test_a_table_orders_the_classes_or_says_that_the_folders_are_none(tmp_path):
    lay_out(tmp_path, "images/{n}.jpg", "masks/{name}/{n}.png", [["cat"], ["dog"]])
    for table, names, cat in (
        ("Dog\nCat", ["background", "Dog", "Cat"], 2),
        ("background\npet", ["background", "pet"], 1),
    ):
        (tmp_path / "classes.txt").write_text(table)
        found, labels = read(tmp_path)
        assert found == names
        np.testing.assert_array_equal(labels, [CAT * cat, DOG // 2])
    (tmp_path / "classes.txt").write_text("cat\nbird")
    with pytest.raises(DataError, match="class 'dog', which the class table lacks"):
        read(tmp_path)


def test_the_merge_that_the_warning_suggests_gives_one_foreground(tmp_path):
    lay_out(tmp_path, "images/{n}.jpg", "masks/{name}/{n}.png", [["cat"], ["dog"]])
    (note,) = reading(tmp_path, source="folders").targets.setup.warnings
    names, labels = read(tmp_path, set=[str(note).split()[-1].rstrip(".")])
    assert names == ["background", "foreground"]
    np.testing.assert_array_equal(labels, [CAT, DOG // 2])


@pytest.mark.parametrize("folders", [["clip1", "clip2"], ["train/bear", "train/bus", "val/swan"]])
def test_the_folders_of_clips_are_no_classes(tmp_path, folders):
    lay_out(tmp_path, "images/{name}/{n}.jpg", "masks/{name}/{n}.png", [[f] for f in folders * 2])
    assert read(tmp_path)[0] == ["background", "foreground"]


def test_two_annotators_masks_are_no_classes(tmp_path):
    lay_out(tmp_path, "images/{n}.jpg", "masks/{n}_{name}.png", [["anna", "ben"]])
    with pytest.raises(DataError, match="outline the same objects"):
        read(tmp_path)
