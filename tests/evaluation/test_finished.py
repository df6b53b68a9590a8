import json

import numpy as np
import pytest
import torch
from pycocotools import mask as coco_mask

from precomp import Evaluator, Preprocessor, UsageError, instance_masks
from precomp.images.masks import Mask
from precomp.metrics.masks import in_source
from tests.datasets import build, loader, picture, save
from tests.metrics.scoring import evaluated, stock

PARTS = "", "50", "75", "_small", "_medium", "_large"


def noisy(batch):
    """Each object twice, moved a little, with scores and sometimes the wrong class."""
    outputs = {key: [] for key in ("boxes", "masks", "keypoints") if key in batch}
    for row, boxes in enumerate(batch["boxes"]):
        random = np.random.default_rng(batch["index"][row] + 1)
        rows = np.flatnonzero(boxes[:, 4] >= 0).repeat(2)
        found = np.column_stack([boxes[rows], random.random(len(rows)).round(1)])
        found[:, :4] += random.normal(0, 1.5, (len(rows), 4))
        found[:, 4] = (found[:, 4] + (random.random(len(rows)) < 0.2)) % 2
        outputs["boxes"].append(found)
        if "masks" in batch:
            masks = instance_masks(batch, stride=2)[row][rows].astype(np.float32)
            for mask in masks:
                mask[:] = np.roll(mask, random.integers(-1, 2), 1) * 0.9
            outputs["masks"].append(torch.from_numpy(masks)[:, None])
        if "keypoints" in batch:
            people = batch["keypoints"][row][rows, :, :2]
            outputs["keypoints"].append(people + random.normal(0, 1.5, people.shape))
    return outputs


@pytest.mark.parametrize("recipe", ["detect", "instances", "detect-pose"])
def test_metrics_equal_stock_pycocotools_on_the_written_file(shapes, shapes_as, recipe, tmp_path):
    evaluator, file = evaluated(shapes_as(recipe), noisy, sigmas=0.1), tmp_path / "results.json"
    metrics = evaluator.compute()
    evaluator.write_coco(file)
    checks = [("map", "bbox", PARTS)]
    checks += [("mask_map", "segm", PARTS)] * (recipe == "instances")
    checks += [("oks_ap", "keypoints", PARTS[:3] + PARTS[4:])] * (recipe == "detect-pose")
    for name, kind, parts in checks:
        theirs = stock(shapes, file, kind, [0.1] * 5)[: len(parts)]
        assert [metrics.get(name + part, -1) for part in parts] == pytest.approx(theirs)
        assert 0.05 < metrics[name] < 0.95


@pytest.mark.parametrize("options", [{}, {"size": (320, 256), "crop": {"place": "top-left"}}])
@pytest.mark.parametrize(
    ("recipe", "keys"), [("instances", ["map50", "mask_map75"]), ("detect-pose", ["map", "oks_ap"])]
)
def test_a_batchs_own_targets_score_one_at_any_size(shapes_as, recipe, keys, options):
    batches = loader(shapes_as(recipe), "val", 2, tensors="torch", **options)
    evaluator = Evaluator(batches, sigmas=0.1)
    for batch in batches:
        evaluator.update(batch | {"to_source": batch["to_source"].bfloat16()}, batch)
    metrics = evaluator.compute()
    assert [metrics[key] for key in keys] == pytest.approx([1, 1])


def test_chosen_samples_are_scored_against_their_own_labels(shapes_as):
    batches = loader(shapes_as("detect"), "val", 2, samples=[4, 2])
    evaluator = Evaluator(batches)
    for batch in batches:
        evaluator.update(batch, batch["boxes"])
    assert evaluator.compute()["map"] == pytest.approx(1)


def test_the_limit_counts_each_class_as_pycocotools_does(shapes_as):
    def crowded(batch):
        junk = np.tile([0, 60, 2, 62, 0, 2.0], (150, 1))
        return [
            np.vstack([junk, np.column_stack([rows, np.ones(len(rows))])])
            for rows in batch["boxes"]
        ]

    metrics = evaluated(shapes_as("detect"), crowded).compute()
    assert (metrics["ap/cat"], metrics["ap/dog"]) == pytest.approx((0, 1))


def test_a_model_that_finds_nothing_scores_zero(shapes_as, tmp_path):
    def nothing(batch):
        return {
            "boxes": [np.full((1, 6), np.nan)] + [[]] * 4,
            "masks": [np.zeros((1, 8, 8))] + [[]] * 4,
        }

    evaluator = evaluated(shapes_as("instances"), nothing, batch_size=5)
    evaluator.write_coco(tmp_path / "results.json")
    assert evaluator.compute()["map"] == evaluator.compute()["mask_map"] == 0
    assert json.loads((tmp_path / "results.json").read_bytes()) == []


ONE = [[0, 0, 9, 9, 0]]


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ({"boxes": [[[0, 0, 9, 9, 0.7, 1]]]}, "swap the last two columns"),
        ({"boxes": [[[0, 0, 9, 9, 7]]]}, "not the ids of the source"),
        ({"boxes": [[[0, 0, 9, 9]]]}, "rows of x1, y1, x2, y2, class"),
        ({"boxes": [[[50, 50, 9, 9, 0]] * 4]}, "end before they begin"),
        ({"boxes": [ONE, ONE]}, "has 2 entries, and the batch has 1 rows"),
        ({"boxes": [ONE], "masks": [np.zeros((2, 32, 32))]}, "1 boxes and 2 masks"),
        ({"boxes": [ONE], "masks": [np.zeros((1, 28, 28))]}, "no whole stride"),
        ({"boxes": [ONE], "masks": [np.full((1, 32, 32), -3.0)]}, "pass their sigmoid"),
        ({"masks": [np.zeros((1, 32, 32))]}, "a dict with 'boxes'"),
    ],
)
def test_results_in_another_form_are_refused(shapes_as, outputs, message):
    batches = loader(shapes_as("instances"), "val", 1)
    with pytest.raises(UsageError, match=message):
        Evaluator(batches).update(next(iter(batches)), outputs)


def test_mosaics_are_refused(shapes_as):
    batches = loader(shapes_as("detect"), "val", augment=True, crop={"flip_horizontal": 0})
    batch = next(iter(batches))
    with pytest.raises(UsageError, match="has mosaics"):
        Evaluator(batches).update(batch, batch)


@pytest.mark.filterwarnings("ignore:__array__:DeprecationWarning")
@pytest.mark.parametrize("seed", range(6))
def test_masks_are_resized_as_by_torch_and_encoded_as_by_pycocotools(seed):
    random = np.random.default_rng(seed)
    cells, size = random.random((12, 16), np.float32), tuple(random.integers(9, 70, 2).tolist())
    cells[:, : seed * 2], cells[-1, -1] = seed % 2, seed < 3
    matrix = np.column_stack([np.diag(np.divide(size, (16, 12))), (0, 0)])
    resized = torch.nn.functional.interpolate(
        torch.from_numpy(cells)[None, None], size[::-1], mode="bilinear"
    )
    expected = np.asfortranarray(resized[0, 0].numpy() > 0.5)
    assert in_source(cells, matrix, size).rle(size) == coco_mask.encode(expected)
    assert Mask(expected, 0, 0).rle(size) == coco_mask.encode(expected)


@pytest.fixture(scope="module")
def classified(tmp_path_factory):
    root = tmp_path_factory.mktemp("classes")
    for split in ("train", "val"):
        for n in range(9):
            save(root / split / f"class{n % 7}" / f"{n}.png", picture(n, (50 + 9 * n, 90 - 5 * n)))
    settings = {"size": "32x32", "eval.short_side": 37}
    out = tmp_path_factory.mktemp("classify")
    return root, build(root, out, "imagefolder", views=None, image="raw", set=settings)


def test_classes_are_scored_by_top1_and_top5(classified):
    def ranked(batch):
        """The right class of sample `n` comes in place `n % 7`."""
        return -((np.arange(7) - batch["class_id"][:, None] + batch["index"][:, None]) % 7) * 1.0

    metrics = evaluated(classified[1], ranked).compute()
    assert (metrics["top1"], metrics["top5"]) == (2 / 9, 7 / 9)
    labels = next(iter(loader(classified[1], "val")))["class_id"]
    for n in range(7):
        assert metrics[f"top1/class{n}"] == (np.flatnonzero(labels == n) % 7 == 0).mean()
    by_id = evaluated(classified[1]).compute()
    assert by_id["top1"] == 1 and "top5" not in by_id
    with pytest.raises(UsageError, match=r"or \(batch, 7\) scores"):
        evaluated(classified[1], lambda batch: np.zeros((2, 1000)))


def assert_framed_alike(shards, photos, **options):
    batches, preprocessor = loader(shards, "val", **options), Preprocessor(shards, **options)
    preprocessor, theirs = Preprocessor(preprocessor.to_dict()), next(iter(batches))
    files = [photos / batches.source(n)["file"] for n in range(batches.num_samples)]
    ours = preprocessor(map(preprocessor.read, files))
    assert ours["to_source"] == pytest.approx(theirs["to_source"], abs=1e-4)
    errors = abs(ours["image"].astype(int) - theirs["image"]).max(axis=(1, 2, 3))
    return preprocessor, ours, theirs, errors


def test_new_photos_are_framed_as_in_evaluation_and_results_return_to_them(shapes, shapes_as):
    preprocessor, ours, theirs, errors = assert_framed_alike(
        shapes_as("instances"), shapes.parents[1]
    )
    assert errors[[0, 2, 4]].max() == 0 and errors.max() <= 2  # The others are enlarged.
    found = preprocessor.decode(ours, theirs)
    labels = [a for a in json.loads(shapes.read_bytes())["annotations"][:5] if not a["iscrowd"]]
    assert found[0]["classes"].tolist() == [a["category_id"] == 7 for a in labels]
    assert found[0]["masks"].sum(axis=(1, 2)).tolist() == [a["area"] for a in labels]
    assert found[0]["boxes"][:, :2].tolist() == [a["bbox"][:2] for a in labels]
    assert found[1]["masks"].shape == (0, 120, 90)
    rle = preprocessor.decode(ours, theirs, rle=True)[0]["masks"][1]
    assert rle == labels[1]["segmentation"]


def test_the_preprocessor_takes_and_saves_a_loaders_size_and_crop(shapes, shapes_as):
    options = {"size": (96, 64), "crop": {"place": "top-left", "padding": [0, 1, 2]}}
    assert assert_framed_alike(shapes_as("detect"), shapes.parents[1], **options)[3].max() <= 8


def test_a_classifiers_photos_are_cropped_as_in_evaluation(classified):
    root, shards = classified
    preprocessor, ours, _, errors = assert_framed_alike(shards, root)
    assert errors.max() == 0
    found = preprocessor.decode(ours, np.tile([0, 3, 9, 1, 2, 0, 4.0], (9, 1)))[0]
    assert found["class_id"] == 2 and found["classes"].tolist() == [2, 6, 1, 4, 3]
    assert found["scores"].tolist() == [9, 4, 3, 2, 1]
