import numpy as np
import pytest
from PIL import Image

from precomp.sources.classes.table import voc_colour
from tests.datasets import manifest, picture, save
from tests.stored import build_once, names, stored

SIZE = 40, 30


def painted(*values, dtype=np.uint8):
    """Each value fills a stripe of five columns, below a row of zeros."""
    ids = np.zeros(SIZE[::-1], dtype)
    for n, value in enumerate(values):
        ids[1:, 5 * n : 5 * n + 5] = value
    return ids


def with_palette(ids):
    image = Image.fromarray(ids)
    image.putpalette([part for n in range(256) for part in voc_colour(n)])
    return image


def objects(out, split="train"):
    """Each object's class, and the stripes that its mask fills."""
    (sample,) = stored(out, split).values()
    assert not sample["masks"][:, 0].any()
    stripes = [np.flatnonzero(mask[1:, ::5].all(axis=0)).tolist() for mask in sample["masks"]]
    return [(names(out)[int(box[4])], at) for box, at in zip(sample["boxes"], stripes, strict=True)]


@pytest.mark.parametrize("source", ["voc", "folders"])
def test_vocs_objects_take_their_classes_from_the_label_image(tmp_path, source):
    src = tmp_path / "src"
    save(src / "JPEGImages/a.jpg", picture(0, SIZE))
    save(src / "SegmentationObject/a.png", with_palette(painted(1, 255, 2, 3, 1)))
    save(src / "SegmentationClass/a.png", with_palette(painted(15, 255, 15, 8, 15)))
    out = build_once(src, tmp_path / "out", source, recipe="instances", classes="voc")
    assert objects(out) == [("person", [0, 4]), ("person", [2]), ("cat", [3])]
    assert len(names(out)) == 20
    assert not manifest(out)["unused"]


@pytest.mark.parametrize("with_labels", [False, True])
def test_cityscapes_has_eight_classes_and_its_groups_are_crowds(tmp_path, with_labels):
    src, ids = tmp_path / "src", painted(7, 26000, 26001, 24, 29000, 33002, dtype=np.uint16)
    save(src / "leftImg8bit/train/ulm/ulm_1_leftImg8bit.png", picture(0, SIZE))
    save(src / "gtFine/train/ulm/ulm_1_gtFine_instanceIds.png", ids)
    if with_labels:
        save(src / "gtFine/train/ulm/ulm_1_gtFine_labelIds.png", painted(7, 26, 26, 24, 29, 33))
    out = build_once(src, tmp_path / "out", "folders", recipe="instances" if with_labels else None)
    assert objects(out) == [("car", [1]), ("car", [2]), ("bicycle", [5])]
    (sample,) = stored(out).values()
    assert sample["ignore_boxes"].tolist() == [[15, 1, 20, 30, 0]]
    assert sample["source"]["annotation_ids"] == [26000, 26001, 33002]
    assert len(names(out)) == 8


@pytest.mark.parametrize(
    ("file", "ids"),
    [
        ("masks/a_mask.png", painted(1, 0, 255)),
        ("instances/a.png", painted(300, 0, 4000, dtype=np.uint16)),
        ("labels/a.tif", painted(1, 0, 2, dtype=np.int32)),
        ("masks/a.png", np.dstack([painted(9, 0, 0), painted(0, 0, 9), painted()])),
    ],
)
def test_each_value_of_a_plain_id_image_is_an_object(tmp_path, capsys, file, ids):
    save(tmp_path / "src/images/a.png", picture(0, SIZE))
    save(tmp_path / "src" / file, ids)
    out = build_once(tmp_path / "src", tmp_path / "out", "folders", recipe="instances")
    assert objects(out) == [("object", [0]), ("object", [2])]
    assert "choose --recipe segmentation" in capsys.readouterr().err


def test_an_id_image_that_cannot_be_used_costs_only_its_sample(tmp_path):
    for name in "abcd":
        save(tmp_path / f"src/images/{name}.png", picture(0, SIZE))
    save(tmp_path / "src/masks/a.png", painted(1))
    save(tmp_path / "src/masks/b.jpg", painted(1))
    save(tmp_path / "src/masks/c.png", painted(1)[:20])
    out = build_once(tmp_path / "src", tmp_path / "out", "folders", recipe="detect")
    skipped = {"no label image": 1, "lossy label": 1, "wrong image size": 1}
    assert manifest(out)["splits"]["train"]["skipped"] == skipped
    assert stored(out)["images/a.png"]["boxes"].tolist() == [[0, 1, 5, 30, 0]]
