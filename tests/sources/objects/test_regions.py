import json

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from precomp.sources.objects.regions import region_mask
from precomp.sources.record import Region
from tests import plain
from tests.datasets import build, stock_samples

pytestmark = pytest.mark.filterwarnings("ignore:__array__:DeprecationWarning")


def mask(outline, box=None):
    return region_mask([Region(json.dumps(outline).encode(), box)], (12, 10))


def block(left, top, right, bottom):
    expected = np.zeros((10, 12), np.uint8, order="F")
    expected[top:bottom, left:right] = 1
    return expected


def text_rle(pixels):
    return coco_mask.encode(np.asfortranarray(pixels))["counts"].decode()


@pytest.mark.parametrize(
    "outline",
    [
        [[2, 3, 5, 3, 5, 7, 2, 7]],
        [2, 3, 5, 3, 5, 7, 2, 7],
        [[[2, 3], [5, 3], [5, 7], [2, 7]]],
        [["2", "3", "5", "3", "5", "7", "2", "7"], [1, 1]],
        {"size": [10, 12], "counts": [23, 4, 6, 4, 6, 4, 73]},
        {"size": [10.0, 12.0], "counts": text_rle(block(2, 3, 5, 7))},
    ],
)
def test_outlines_are_decoded_by_their_type(outline):
    np.testing.assert_array_equal(mask(outline, (0, 0, 1, 1)), block(2, 3, 5, 7))


@pytest.mark.parametrize(
    "outline",
    [
        None,
        [],
        [[]],
        [[1, 1, 4, 4]],
        [[1, 1, 4, 4, 1e12, 0]],
        [[1, 1, 4, 4, None, 0]],
        {"size": [12, 10], "counts": [0, 120]},
        {"size": [10, 12], "counts": [0, 5000]},
        {"size": [10, 12], "counts": [-5, 125]},
        {"size": [10, 12], "counts": text_rle(np.ones((3, 3), np.uint8))},
        {"size": [10, 12], "counts": text_rle(np.ones((300, 300), np.uint8))},
        {"size": [10, 12], "counts": "ooo"},
        {"counts": "é"},
    ],
)
def test_the_box_serves_where_the_outline_cannot(outline):
    np.testing.assert_array_equal(mask(outline, (-4, 6.6, 7.2, 99)), block(0, 7, 3, 10))


def test_cocos_loss_masks_are_pycocotools_crowds_and_unlabelled_people(real, tmp_path):
    data = real / "data" / "coco_tiny"
    coco = COCO(data / "annotations" / "person_keypoints_train2017.json")
    masked = 0
    for sample in stock_samples(build(data, tmp_path, split="train", views=2), view=1):
        ignored = np.zeros(sample["source"]["size"][::-1], np.uint8)
        for annotation in coco.imgToAnns[sample["source"]["image_id"]]:
            if annotation["iscrowd"] or not annotation["num_keypoints"]:
                ignored |= coco.annToMask(annotation)
        expected = plain.loss_mask(ignored, sample["to_source"], (96, 80), 8)
        np.testing.assert_allclose(sample["loss_mask"], expected, atol=0.001)
        masked += expected.min() < 1
    assert masked >= 5
