import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from precomp import DataError, Evaluator, Preprocessor, UsageError
from precomp.skeletons.known import SKELETONS
from tests.datasets import build, in_source, loader, write
from tests.pose import reference
from tests.pose.people import SIZE, SMALL, labels, people_dataset

SIGMAS = np.array(list(SKELETONS["coco"].sigmas.values()))
VAL = "annotations/person_keypoints_val.json"


def coco_stats(values, results, sigmas=SIGMAS):
    truth = COCO()
    truth.dataset = values | {"info": {}}
    truth.createIndex()
    run = COCOeval(truth, truth.loadRes(results), "keypoints")
    run.params.kpt_oks_sigmas = sigmas
    run.evaluate(), run.accumulate(), run.summarize()
    return run.stats


def with_boxes(src, out, boxes, **options):
    file = out.with_name("boxes.json")
    file.write_text(json.dumps(boxes))
    settings = {"recipe": "rtmpose", "set": SMALL, "split": "val"} | options
    return build(src, out, person_boxes=file, **settings)


@pytest.fixture(scope="module")
def detected(tmp_path_factory):
    """Image 1 has no box, image 2 has no person, and image 3 has over 20 boxes."""
    root, random = tmp_path_factory.mktemp("detected"), np.random.default_rng(1)
    values = labels(people_dataset(root / "source", [("val", 6)]))
    boxes = [
        {"image_id": one["image_id"], "category_id": 1, "score": random.uniform(0.1, 1)}
        | {"bbox": (one["bbox"] + random.uniform(-3, 3, 4)).tolist()}
        for one in values["annotations"][2:]
        for _ in range(25 if one["image_id"] == 3 else 4)
    ]
    values["annotations"] = [one for one in values["annotations"] if one["image_id"] != 2]
    write(root / "source" / VAL, values, root / "source" / "val")
    others = [boxes[0] | {"category_id": 18}, boxes[0] | {"bbox": [5, 5, 0, 9]}]
    return with_boxes(root / "source", root / "out", boxes + others), values, boxes


def test_ap_is_that_of_pycocotools_after_rescoring_and_nms(detected, tmp_path):
    path, values, boxes = detected
    val, random, by_image = loader(path, "val", 16), np.random.default_rng(2), {}
    assert val.num_samples == len(boxes) + 1
    evaluator, given = Evaluator(val), iter(boxes)
    for batch in val:
        points = batch["keypoints"]
        points[..., :2] += random.normal(size=(len(points), 1, 17, 2)) * random.uniform(
            0, 4, (len(points), 1, 1, 1)
        )
        points[..., 2] = random.uniform(0.05, 1, points.shape[:3])
        evaluator.update(batch, {"keypoints": points})
        found = np.dstack([in_source(batch)[:, 0] - 0.5, points[:, 0, :, 2]])
        for index, person in zip(batch["index"], found, strict=True):
            if val.source(index)["image_id"] != 1:
                box = next(given)
                entry = box | {"box_score": box["score"], "keypoints": person.ravel().tolist()}
                by_image.setdefault(box["image_id"], []).append(entry)
    kept = [
        {key: one[key] for key in ("image_id", "category_id", "keypoints", "score")}
        for people in by_image.values()
        for one in reference.rescored_and_suppressed(people, SIGMAS, SIZE[0] / SIZE[1])
    ]
    assert 20 < sum(one["image_id"] == 3 for one in kept) < 50

    metrics, expected = evaluator.compute(), coco_stats(values, kept)
    found = [metrics[key] for key in ("oks_ap", "oks_ap50", "oks_ap75", "oks_ar")]
    np.testing.assert_allclose(found, expected[[0, 1, 2, 5]], atol=1e-12)
    assert 0.1 < metrics["oks_ap"] < metrics["oks_ar"] <= 0.8
    assert "pck" not in metrics
    evaluator.write_coco(tmp_path / "results.json")
    written = json.loads((tmp_path / "results.json").read_bytes())
    np.testing.assert_allclose([r["score"] for r in written], [r["score"] for r in kept], 1e-6)


def test_the_preprocessor_rescores_and_suppresses_boxes_that_have_scores(detected):
    preprocessor, photo = Preprocessor(detected[0]), np.zeros((90, 120, 3), np.uint8)
    boxes = [[10, 10, 40, 60, 0.5], [70, 10, 100, 60, 0.3], [10, 11, 40, 61, 0.9]]
    batch = preprocessor([photo, photo], boxes=[boxes, []])
    outputs = {"keypoints": np.tile([24, 32, 0.5], (3, 17, 1))}
    first, second = preprocessor.decode(batch, outputs)
    assert first["box_index"].tolist() == [2, 1]
    np.testing.assert_allclose(first["scores"], [0.45, 0.15], 1e-6)
    np.testing.assert_allclose(first["keypoints"][:, 0], [[25, 36, 0.5], [85, 35, 0.5]], 1e-5)
    assert second["keypoints"].shape == (0, 17, 3)
    assert len(preprocessor.decode(batch, outputs, oks_nms=1)[0]["scores"]) == 3
    with pytest.raises(UsageError, match="scores"):
        preprocessor([photo, photo], boxes=[boxes, [1, 1, 9, 9]])


def test_other_boxes_replace_those_of_an_earlier_build(people, tmp_path):
    box = {"image_id": 1, "category_id": 1, "bbox": [5, 5, 30, 40], "score": 0.5}
    for score in (0.5, 0.7):
        path = with_boxes(people, tmp_path / "out", [box | {"score": score}])
        assert loader(path, "val").source(0)["person_box"]["score"] == score


@pytest.mark.parametrize(
    ("change", "options", "error", "words"),
    [
        ({"image_id": 99}, {}, DataError, "no image of an evaluation split"),
        ({"category_id": 0}, {}, DataError, "no usable box with the category_id 1"),
        ({"bbox": [1, 2]}, {}, DataError, "not a COCO results file"),
        ({}, {"recipe": "openpose", "set": {}}, UsageError, "one person a sample"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(people, tmp_path, change, options, error, words):
    box = {"image_id": 1, "category_id": 1, "bbox": [5, 5, 30, 40], "score": 0.5}
    with pytest.raises(error, match=words):
        with_boxes(people, tmp_path / "out", [box | change], **options)


def test_ids_that_two_splits_share_are_not_guessed(tmp_path):
    source = people_dataset(tmp_path / "source", [("val", 1), ("test", 1)])
    box = {"image_id": 1, "bbox": [5, 5, 30, 40], "score": 0.5}
    with pytest.raises(UsageError, match="with --split"):
        with_boxes(source, tmp_path / "out", [box], split=None)


def test_wholebody_is_scored_by_part(tmp_path):
    known, random = SKELETONS["wholebody"], np.random.default_rng(3)
    source = people_dataset(tmp_path / "source", [("val", 4)], "wholebody")
    values = labels(source)
    values["annotations"][0]["keypoints"][3 * 23 : 3 * 91] = [0] * (3 * 68)
    write(source / VAL, values, source / "val")
    val = loader(build(source, tmp_path / "out", recipe="rtmpose", set=SMALL), "val")
    (batch,), evaluator = val, Evaluator(val)
    noise = random.normal(size=(8, 133, 2)) * random.uniform(0.2, 2, (8, 1, 1))
    points = np.dstack([batch["keypoints"][:, 0, :, :2] + noise, random.uniform(0.3, 1, (8, 133))])
    evaluator.update(batch, {"keypoints": points})
    metrics = evaluator.compute()
    evaluator.write_coco(tmp_path / "results.json")
    results = json.loads((tmp_path / "results.json").read_bytes())

    edges, sigmas = (0, 17, 23, 91, 112, 133), np.array(list(known.sigmas.values()))
    names = "body", "foot", "face", "lefthand", "righthand"
    for name, start, end in zip(names, edges, edges[1:], strict=False):

        def part(one, start=start, end=end):
            own = one["keypoints"][3 * start : 3 * end]
            return one | {"keypoints": own, "num_keypoints": np.count_nonzero(own[2::3])}

        truth = values | {"annotations": list(map(part, values["annotations"]))}
        expected = coco_stats(truth, list(map(part, results)), sigmas[start:end])
        assert [metrics[f"oks_ap/{name}"], metrics[f"oks_ar/{name}"]] == pytest.approx(
            expected[[0, 5]]
        )
    assert metrics["oks_ap/face"] < metrics["oks_ap/body"]
