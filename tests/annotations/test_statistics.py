"""The statistics equal a plain recount of the source's files and the stored pixels."""

import json
import math
from collections import Counter

import msgspec
import numpy as np
import pytest
from PIL import Image

from precomp.annotations.statistics import Totals
from precomp.images.class_ids import count_ids
from precomp.store.manifest import pretty_json, read_manifest
from precomp.summary.statistics import split_statistics
from tests.datasets import (
    SMALL,
    build,
    folders_dataset,
    loader,
    plain_batch,
    save,
)
from tests.labelled import built, people, things


def histogram(values):
    counts = Counter(values)
    return [counts[n] for n in range(max(counts) + 1)]


def labelled(file):
    values = json.loads(file.read_bytes())
    return [
        [a for a in values["annotations"] if a["image_id"] == image["id"] and not a.get("iscrowd")]
        for image in values["images"]
    ], values["images"]


@pytest.mark.parametrize("recipe", ["openpose", "topdown"])
def test_joints_and_people_are_counted_once_over_shards_and_views(source, tmp_path, recipe):
    root = build(source, tmp_path, recipe=recipe, views=2, set=SMALL, split="train")
    found, split = loader(root).info["statistics"], read_manifest(root).splits["train"]
    everyone, images = labelled(source / "annotations" / "person_keypoints_train.json")
    points = [np.reshape([a["keypoints"] for a in some], (-1, 5, 3)) for some in everyone]
    assert len(split.shards) > 2
    assert found["joint_counts"] == sum((p[..., 2] > 0).sum(axis=0) for p in points).tolist()
    assert found["objects_per_image"] == histogram(map(len, everyone))
    outside = sum(
        v > 0
        and not (
            -0.02 <= (x + 0.5) / i["width"] <= 1.02 and -0.02 <= (y + 0.5) / i["height"] <= 1.02
        )
        for some, i in zip(points, images, strict=True)
        for x, y, v in some.reshape(-1, 3)
    )
    assert Totals(read_manifest(root), "train").count("outside") == outside > 0
    stored = [p[p[:, 2] > 0, :2] for rows in plain_batch(root)["keypoints"] for p in rows]
    sides = [int(np.ptp(p, axis=0).max()).bit_length() for p in stored if len(p) > 1]
    assert found["object_sizes"] == histogram(sides)


@pytest.mark.parametrize("recipe", ["openpose", "topdown"])
def test_the_pixels_mean_and_deviation_leave_out_the_padding(source, tmp_path, recipe):
    root = build(source, tmp_path, recipe=recipe, limit=9, set=SMALL | {"margin": 0})
    for split in ("train", "val"):
        batches, batch, pixels = loader(root, split), plain_batch(root, split), []
        for n, (image, matrix) in enumerate(zip(batch["image"], batch["to_source"], strict=True)):
            y, x = np.indices(image.shape[1:]) + 0.5
            at = np.dstack([x, y, np.ones_like(x)]) @ matrix.T
            inside = (at >= 0.5 - 1e-4) & (at <= np.array(batches.source(n)["size"]) - 0.5 + 1e-4)
            pixels.append(image[:, inside.all(axis=2)] / 255)
        pixels, found = np.hstack(pixels), batches.info["statistics"]
        assert pixels.size < batch["image"].size
        np.testing.assert_allclose(found["pixel_mean"], pixels.mean(axis=1), atol=1e-9)
        np.testing.assert_allclose(found["pixel_std"], pixels.std(axis=1), atol=1e-9)


def test_boxes_are_counted_by_class_image_and_size(tmp_path):
    manifest = built(things(tmp_path / "src"), recipe="yolov2", changes={"flip": False})
    found = split_statistics(manifest, "val")
    everything, _ = labelled(tmp_path / "src" / "val" / "labels.json")
    boxes = [a for some in everything for a in some]
    counts = histogram(a["category_id"] - 1 for a in boxes)
    assert found["class_counts"] == counts
    assert found["class_weights"] == pytest.approx([sorted(counts)[1] / n for n in counts])
    assert found["objects_per_image"] == histogram(map(len, everything))
    sides = (max(a["bbox"][2:]) * 128 / 120 for a in boxes)
    assert found["object_sizes"] == histogram(int(side).bit_length() for side in sides)
    grid = plain_batch(tmp_path / "out", "val")["grid"]
    assert Totals(manifest, "val").count("crowded") == len(boxes) - grid[:, :, 4].sum()


def test_label_pixels_are_counted_in_the_source_and_flipped_classes_share_a_weight(tmp_path):
    src = folders_dataset(tmp_path / "src", names=("sky", "left arm", "right arm"))
    (src / "classes.txt").write_text("sky\nleft arm\nright arm\nnothing")
    save(src / "train" / "masks" / "0.png", np.full((110, 90), 255, np.uint8))
    found = split_statistics(built(src, "folders"), "train")
    ids = np.concatenate([np.ravel(Image.open(f)) for f in (src / "train" / "masks").iterdir()])
    sky, left, right, nothing = counts = [int((ids == n).sum()) for n in range(4)]
    assert (found["class_counts"], found["ignored_pixels"], nothing) == (counts, 110 * 90, 0)
    assert found["class_weights"] == pytest.approx([(left + right) / 2 / sky, 1, 1, 0])


def test_limbs_and_sides_equal_a_count_person_by_person(tmp_path):
    random = np.random.default_rng(0)

    def shaken(points):
        return points + random.normal(0, (6, 6, 0), points.shape)

    manifest = built(people(tmp_path / "src", shaken), recipe="topdown")
    skeleton, expected = manifest.skeleton, Counter()
    partner = dict(skeleton.flip_pairs) | {b: a for a, b in skeleton.flip_pairs}
    for (person,) in plain_batch(tmp_path / "out")["keypoints"].tolist():
        at = {n: joint[:2] for n, joint in enumerate(person) if joint[2]}
        spread = math.sqrt(np.mean([math.dist(at[a], at[b]) ** 2 for a in at for b in at if a < b]))
        for n, (a, b) in enumerate(skeleton.limbs):
            c, d = partner.get(a, a), partner.get(b, b)
            if {a, b} <= at.keys() and len(at) > 8:
                expected["limbs", n] += 1
                expected["limb_lengths", n] += round(1000 * math.dist(at[a], at[b]) / spread)
            if len({a, b, c, d} & at.keys()) == 4:
                expected["limb_pairs", n] += 1
                given = math.dist(at[a], at[b]) + math.dist(at[c], at[d])
                expected["crossed", n] += math.dist(at[a], at[d]) + math.dist(at[c], at[b]) < given
        if {0, 1, 2} <= at.keys():
            eyes, nose = np.subtract(at[1], at[2]), np.subtract(at[0], at[2])
            expected["fronts" if eyes[0] * nose[1] > eyes[1] * nose[0] else "backs"] += 1
    totals, numbers = Totals(manifest, "train"), range(len(skeleton.limbs))
    for field in ("limbs", "limb_lengths", "limb_pairs", "crossed"):
        assert totals.counts(field, len(numbers)).tolist() == [expected[field, n] for n in numbers]
    assert (totals.count("fronts"), totals.count("backs")) == (
        expected["fronts"],
        expected["backs"],
    )
    assert expected["backs"] > 0 < totals.counts("crossed").sum()


def test_a_class_costs_a_shard_a_few_bytes_of_the_manifest(tmp_path):
    def many(boxes, split):
        return np.column_stack([np.tile((5, 5, 40, 40), (100, 1)), np.arange(12, 1201, 12)])

    src = things(tmp_path / "src", many, [f"class {n}" for n in range(1200)])
    (shard,) = built(src, recipe="yolov2", split="train").splits["train"].shards
    bare = msgspec.structs.replace(shard, statistics=None)
    assert len(pretty_json(shard)) - len(pretty_json(bare)) < 3500


@pytest.mark.parametrize("seed", range(20))
def test_ids_are_counted_at_any_size_and_length_of_runs(seed):
    random = np.random.default_rng(seed)
    ids = random.choice([0, 1, 254, 255], 40).repeat(random.integers(1, 40, 40))
    ids = ids[None, : seed**2].astype(np.uint8)
    assert count_ids(ids).tolist() == np.bincount(ids[0], minlength=256).tolist()
