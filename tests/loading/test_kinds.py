"""The invariant for label maps, boxes, the grid and weights, and both layouts of every kind."""

import numpy as np
import pytest
from PIL import Image

from benchmarks.scenes import write_scenes
from precomp.loading.order.sampler import view_of
from precomp.targets import yolo
from tests import plain
from tests.datasets import (
    SMALL,
    boxes_dataset,
    build,
    digests,
    document,
    folders_dataset,
    in_source,
    loader,
    person,
    stock_samples,
    write,
)
from tests.loading.test_invariant import crop_corner

BOXES = {"size": "96x64", "margin": 28, "stride": 16}


def rows(path, epochs=6, **options):
    """Each sample of a few epochs, with the stored canvas that it comes from."""
    batches = loader(path, **options)
    canvases = [stock_samples(path, view=view) for view in range(batches.info["views"])]
    for epoch in range(epochs):
        (batch,) = batches
        for row, index in enumerate(batch["index"]):
            stored = canvases[view_of(epoch, len(canvases))][index]
            sample = {key: value[row] for key, value in batch.items()}
            yield sample, stored, crop_corner(batch, row, stored, batches.info["size"][0])


@pytest.mark.parametrize("seed", range(3))
def test_a_label_is_that_of_the_source_pixel_under_its_centre_with_sides_swapped(tmp_path, seed):
    data = folders_dataset(tmp_path / "data")
    settings = {"size": (40 + 36 * seed, 48), "margin": 12, "view.rotation": 20 * seed}
    out = build(data, tmp_path / "out", "folders", views=2, seed=seed, set=settings)
    assert loader(out).info["class_flip_pairs"] == [(1, 2)]
    flips, padded = set(), 0
    for sample, stored, (x, y) in rows(out):
        height, width = sample["labels"].shape
        window = stored["labels"][y : y + height, x : x + width]
        swap = np.array([0, 2, 1, *range(3, 256)]) if sample["flipped"] else np.arange(256)
        np.testing.assert_array_equal(
            sample["labels"], swap[window[:, :: -1 if sample["flipped"] else 1]]
        )

        source = np.array(Image.open(data / stored["source"]["file"].replace("images", "masks")))
        centres = np.stack([*np.meshgrid(np.arange(width) + x + 0.5, np.arange(height) + y + 0.5)])
        u, v = (
            np.tensordot(stored["to_source"][:, :2], centres, 1) + stored["to_source"][:, 2:, None]
        )
        u, v = (np.floor(at + 1e-6).astype(int) for at in (u, v))
        inside = (u >= 0) & (u < source.shape[1]) & (v >= 0) & (v < source.shape[0])
        np.testing.assert_array_equal(window, np.where(inside, source[v * inside, u * inside], 255))
        flips.add(sample["flipped"])
        padded += not inside.all()
    assert flips == {False, True}
    assert padded


@pytest.mark.parametrize("seed", range(4))
def test_boxes_are_clipped_to_each_crop_and_the_grid_is_theirs(tmp_path, seed):
    out = build(boxes_dataset(tmp_path / "data", seed=seed), tmp_path / "out", views=3, set=BOXES)
    anchors, dropped, corners = loader(out).info["anchors"], 0, set()
    for sample, stored, (x, y) in rows(out, epochs=12):
        expected = []
        for *box, number in stored["boxes"].tolist():
            x1, y1, x2, y2 = np.subtract(box, (x, y, x, y)).clip(0, (96, 64, 96, 64))
            if (x2 - x1) * (y2 - y1) >= 0.25 * (box[2] - box[0]) * (box[3] - box[1]):
                mirrored = 96 - x2, y1, 96 - x1, y2, (0, 2, 1)[int(number)]
                expected.append(mirrored if sample["flipped"] else (x1, y1, x2, y2, number))
        dropped += len(stored["boxes"]) - len(expected)
        expected += [(0, 0, 0, 0, -1)] * (6 - len(expected))
        np.testing.assert_array_equal(sample["boxes"], expected)
        np.testing.assert_array_equal(
            sample["grid"], yolo.encode(expected, anchors, (96, 64), stride=16)
        )
        corners.add(x)
    assert dropped
    assert corners == set(range(0, 32, 4))


def test_the_grid_can_be_asked_for_without_its_boxes(tmp_path):
    out = build(boxes_dataset(tmp_path / "data"), tmp_path / "out", set=BOXES)
    (some,), (whole,) = loader(out, fields=["grid"]), loader(out)
    assert "boxes" not in some
    assert whole["grid"].any()
    np.testing.assert_array_equal(some["grid"], whole["grid"])


@pytest.mark.parametrize("occluded", [1, 0])
def test_one_person_samples_have_exact_heatmaps_and_weights(source, tmp_path, occluded):
    settings = {"size": "48x64", "margin": 16, "person.occluded_weight": occluded}
    settings |= {"heatmaps.cutoff": 0.001}
    out = build(source, tmp_path, recipe="topdown", split="train", limit=20, views=2, set=settings)
    kinds = set()
    for sample, _, _ in rows(out, epochs=2):
        (joints,) = sample["keypoints"]
        fresh = plain.heatmaps(joints[None], (48, 64), 4, 8, 0.001, "centre")
        assert abs(sample["heatmaps"] - fresh).max() <= 0.002
        for (x, y, v), weight in zip(joints, sample["keypoint_weights"], strict=True):
            inside = 0 <= x < 48 and 0 <= y < 64
            assert weight == {0: 0, 1: occluded, 2: 1}[v] * inside
            kinds.add((v, inside))
    assert kinds >= {(1, True), (2, True), (2, False)}


def test_each_labelled_person_is_a_sample_with_a_view_of_their_own(tmp_path):
    values = document(2)
    values["annotations"] += [
        person(1, [0] * 15, id=7),
        person(1, id=8),
        person(1, id=9, iscrowd=1),
    ]
    out = build(write(tmp_path / "a.json", values), tmp_path / "out", recipe="topdown", views=2)
    batches = loader(out, shuffle=False, augment=False)
    found = [batches.source(n) for n in range(batches.num_samples)]
    assert [(s["image_id"], s["annotation_id"]) for s in found] == [(1, 1), (1, 8), (2, 2)]
    (first,), (second,) = batches, batches
    np.testing.assert_array_equal(first["to_source"][0], first["to_source"][1])
    assert (second["to_source"][0] != second["to_source"][1]).any()
    np.testing.assert_allclose(in_source(second)[:, 0, 0], [[60.5, 20.5]] * 3, atol=0.01)


@pytest.fixture(scope="module")
def every_kind(built, source, tmp_path_factory):
    root = tmp_path_factory.mktemp("kinds")
    scenes = write_scenes(root / "scenes", {"train": 5}, (96, 60))
    return built | {
        "topdown": build(source, root / "topdown", recipe="topdown", limit=5),
        "yolov2": build(boxes_dataset(root / "boxes", [("train", 5)]), root / "yolov2", set=BOXES),
        "labels": build(
            folders_dataset(root / "masks", counts=[("train", 5)]), root / "labels", "folders"
        ),
        "cam2bev": build(scenes, root / "cam2bev", "cam2bev", set={"size": "72x36", "flip": True}),
    }


@pytest.mark.parametrize(
    "name", ["raw", "packed", "jpeg", "topdown", "yolov2", "labels", "cam2bev"]
)
def test_nhwc_moves_channels_last_and_changes_nothing_else(every_kind, name):
    first, last = (loader(every_kind[name], batch_size=4, layout=way) for way in ("nchw", "nhwc"))
    for planar, moved in zip(first, last, strict=True):
        for key, value in planar.items():
            if key in ("image", "heatmaps", "pafs", "loss_mask", "inputs", "grid"):
                value = np.moveaxis(value, (-2, -1), (1, 2))
            np.testing.assert_array_equal(moved[key], value, strict=True)
            assert moved[key].flags.c_contiguous
            assert moved[key].shape[1:] == last.info["fields"][key]["shape"]


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_a_padding_row_is_empty_in_every_field(every_kind, built, layout):
    empty = {"labels": 255, "inputs": 255, "boxes": [0, 0, 0, 0, -1]}
    for path in (*every_kind.values(), *built.values()):
        alone = loader(path, layout=layout)
        (whole,) = alone
        (batch,) = loader(path, rank=1, world_size=alone.num_samples - 1, layout=layout)
        assert batch["valid"].tolist() == [True, False]
        for key in batch.keys() - {"index", "valid", "flipped", "to_source"}:
            np.testing.assert_array_equal(batch[key][0], whole[key][1])
            nothing = empty.get(key, 0)
            if key == "heatmaps":  # An empty image is all background.
                fill = alone.info["fields"][key]["fill"]
                nothing = fill if layout == "nhwc" else np.reshape(fill, (-1, 1, 1))
            assert (batch[key][1] == nothing).all(), (path, key)


def test_tasks_of_one_person_samples_give_the_same_bytes_on_two_workers(source, tmp_path):
    one, two = (
        build(source, tmp_path / str(n), recipe="hourglass", workers=n, set=SMALL) for n in (1, 2)
    )
    assert digests(one) == digests(two)
    people = {(s["source"]["image_id"], s["source"]["annotation"]) for s in stock_samples(one)}
    assert len(people) == loader(one).num_samples > 100
