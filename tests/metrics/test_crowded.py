import pytest

from tests.datasets import write
from tests.metrics.scoring import build, evaluated

FLY = {"keypoints": ["head", "thorax", "tail"], "skeleton": [[1, 2], [2, 3]]}


def crowd(folder, side, objects, category, **options):
    values = {
        "images": [{"id": 1, "file_name": "a.png", "width": side, "height": side}],
        "annotations": [{"image_id": 1, "category_id": 1} | each for each in objects],
        "categories": [{"id": 1, "name": "thing"} | category],
    }
    return build("coco", write(folder / "data" / "val.json", values), folder / "out", **options)


@pytest.mark.parametrize("recipe", ["openpose", "topdown"])
def test_every_one_of_eighty_animals_counts(tmp_path, recipe):
    flies = [
        {"bbox": [x - 20, y - 5, 40, 90], "keypoints": [x, y, 2, x, y + 40, 2, x, y + 80, 2]}
        for x in range(20, 640, 40)
        for y in range(20, 640, 128)
    ]
    settings = {"size": "64x64"} if recipe == "topdown" else {}
    out = crowd(tmp_path, 640, flies, FLY, recipe=recipe, set=settings)
    figures = evaluated(out, batch_size=80, sigmas=0.05).compute()
    assert (figures["pck"], figures["oks_ap"]) == pytest.approx((100, 1))
    capped = evaluated(out, batch_size=80, sigmas=0.05, max_detections=20).compute()
    assert capped["oks_ar"] == pytest.approx(20 / 80)


def test_every_one_of_169_boxes_counts(tmp_path):
    tins = [{"bbox": [x, y, 32, 32]} for x in range(0, 416, 32) for y in range(0, 416, 32)]
    out = crowd(tmp_path, 416, tins, {})
    assert evaluated(out).compute()["map"] == pytest.approx(1)
    assert evaluated(out, max_detections=100).compute()["mar"] == pytest.approx(100 / 169)
