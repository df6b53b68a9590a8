"""A batch equals its sources, moved by the batch's own matrices."""

import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

import precomp
from precomp import DataError, UsageError
from tests.datasets import blocks, build, loader, manifest, picture, save

CROPS = [
    {"flip_vertical": 0.5},
    {"mosaic": 0, "scale": [0.3, 2], "aspect": [0.7, 1.4], "place": "top-left"},
    {"mosaic": 0.5, "fit": "none"},
]


def tiles(batch):
    """Yield each tile's row, number, sample, slices, and matrix from the output to the source."""
    for n, t in np.argwhere(batch["tile_index"] >= 0):
        left, top, right, bottom = batch["tile_content"][n, t]
        matrix = batch["tile_to_source"][n, t].astype(float)
        yield n, t, batch["tile_index"][n, t], np.s_[top:bottom, left:right], matrix


def warped(image, matrix, size, how=cv2.INTER_LINEAR):
    centres = matrix + np.c_[np.zeros((2, 2)), matrix[:, :2].sum(axis=1) / 2 - 0.5]
    flags = how | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, centres, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def in_output(points, matrix):
    return (np.reshape(points, (-1, 2)) - matrix[:, 2]) / matrix.diagonal()


def annotations(objects):
    values = json.loads((objects / "train/labels.json").read_text())["annotations"]
    return {each["id"]: each for each in values}


def traced(batches, batch, objects):
    """Yield each object's place in the batch, its annotation, its matrix and its tile's corners."""
    known = annotations(objects)
    for n, row in np.argwhere(batch["boxes"][..., 4] >= 0):
        t, stored = batch["box_origins"][n, row]
        annotation = known[batches.source(batch["tile_index"][n, t])["annotation_ids"][stored]]
        corners = batch["tile_content"][n, t].reshape(2, 2)
        yield (n, row), annotation, batch["tile_to_source"][n, t].astype(float), corners


def moved_box(annotation, matrix):
    x, y, width, height = annotation["bbox"]
    return np.sort(in_output([x, y, x + width, y + height], matrix), axis=0)


@pytest.mark.parametrize("crop", CROPS)
@pytest.mark.parametrize(
    ("image", "format"), [("raw", "wds"), ("packed", "zarr"), ("jpeg", "wds"), ("jpeg", "zarr")]
)
def test_pixels_are_the_sources_through_each_tiles_matrix(once, objects, image, format, crop):
    batches = loader(once("detect", image, format), size=(70, 50), crop=crop | {"padding": 7})
    batch = next(iter(batches))
    expected = np.full((len(batch["image"]), 50, 70, 3), 7.0)
    for n, _, index, place, matrix in tiles(batch):
        photo = np.array(
            Image.open(objects / "train" / batches.source(index)["file"].split("/")[-1])
        )
        expected[n, *place] = warped(photo, matrix, (70, 50))[place]
    errors = abs(batch["image"].transpose(0, 2, 3, 1) - expected)
    assert errors.mean() < (1.5 if image == "raw" else 4)
    assert (batch["flipped"] == (np.linalg.det(batch["to_source"][..., :2]) < 0)).all()
    first = batch["tile_index"][:, 0] >= 0
    assert (batch["index"] == batch["tile_index"][:, 0])[first].all()
    assert (batch["to_source"] == batch["tile_to_source"][:, 0])[first].all()


@pytest.mark.parametrize("crop", CROPS)
def test_every_box_is_its_annotations_and_none_is_lost(once, objects, crop):
    batches = loader(once(), crop=crop)
    batch, found = next(iter(batches)), set()
    for place, annotation, matrix, corners in traced(batches, batch, objects):
        box, kind = moved_box(annotation, matrix).clip(*corners), annotation["category_id"] - 1
        kind = [0, 2, 1][kind] if batch["flipped"][place[0]] else kind
        assert np.allclose(batch["boxes"][place], [*box.ravel(), kind], atol=0.05)
        found.add((place[0], batch["box_origins"][place][0], annotation["id"]))
    crowds = np.zeros(len(batch["index"]), int)
    for n, t, index, _, matrix in tiles(batch):
        for each in annotations(objects).values():
            if each["image_id"] == batches.source(index)["image_id"]:
                whole = moved_box(each, matrix)
                sides = np.diff(whole.clip(*batch["tile_content"][n, t].reshape(2, 2)), axis=0)
                stays = sides.min() >= 2 and sides.prod() >= 0.1 * np.diff(whole, axis=0).prod()
                assert ((n, t, each["id"]) in found) == (stays and not each["iscrowd"])
                crowds[n] += each["iscrowd"] and sides.min() > 0
    assert len(found) > 30
    assert crowds.any()
    assert ((batch["ignore_boxes"][..., 4] >= 0).sum(axis=1) == crowds).all()


def test_keypoints_stay_in_the_row_of_their_box(once, objects):
    batches = loader(once("detect-pose"), crop=CROPS[0])
    batch = next(iter(batches))
    for place, annotation, matrix, corners in traced(batches, batch, objects):
        points = np.reshape(annotation["keypoints"], (5, 3))
        points[:, :2] = in_output(points[:, :2] + 0.5, matrix)  # COCO counts from pixel centres.
        points[(points[:, :2].clip(*corners) != points[:, :2]).any(axis=1)] = 0
        points = points[[0, 2, 1, 4, 3]] if batch["flipped"][place[0]] else points
        np.testing.assert_allclose(batch["keypoints"][place], points, atol=0.05)
    assert batch["keypoints"].any()
    assert not batch["keypoints"][batch["boxes"][..., 4] < 0].any()


@pytest.mark.parametrize("crop", CROPS)
def test_masks_are_their_polygons_and_give_the_boxes(once, objects, crop):
    batches = loader(once("instances"), crop=crop)
    batch = next(iter(batches))
    masks = precomp.instance_masks(batch)
    assert [len(each) for each in masks] == (batch["boxes"][..., 4] >= 0).sum(axis=1).tolist()
    centres = np.stack(np.meshgrid(np.arange(96), np.arange(64)), axis=-1) + 0.5
    for (n, row), annotation, matrix, corners in traced(batches, batch, objects):
        outline, mask = np.reshape(annotation["segmentation"], (3, 2)), masks[n][row]
        sides = np.roll(outline, -1, axis=0) - outline
        inwards = sides[:, ::-1] * (-1, 1) / np.hypot(*sides.T)[:, None]
        points = centres * matrix.diagonal() + matrix[:, 2]
        depth = ((points[..., None, :] - outline) * inwards).sum(axis=-1).min(axis=-1)
        shown = ((centres > corners[0]) & (centres < corners[1])).all(axis=-1)
        # One pixel, and half the diagonal of one in which the polygon was drawn.
        assert mask[shown & (depth > 1.7)].all()
        assert not mask[~shown | (depth < -1.7)].any()
        ys, xs = np.nonzero(mask)
        assert batch["boxes"][n, row, :4].tolist() == [min(xs), min(ys), max(xs) + 1, max(ys) + 1]
    (alone,) = loader(once("instances"), crop=crop, fields=["boxes"])
    assert np.array_equal(alone["boxes"], batch["boxes"])


def test_label_maps_are_the_sources_and_ignore_the_padding(once):
    batches = loader(once("segmentation"), crop={"mosaic": 0.5, "scale": [0.5, 1]})
    for batch in (next(iter(batches)) for _ in range(3)):
        expected = np.full(batch["labels"].shape, 255)
        for n, _, index, place, matrix in tiles(batch):
            labels = blocks(index, 3, tuple(batches.source(index)["size"]))
            labels = np.uint8([0, 2, 1])[labels] if batch["flipped"][n] else labels
            expected[n, *place] = warped(labels, matrix, (96, 64), cv2.INTER_NEAREST)[place]
        assert ((batch["labels"] == 255) == (expected == 255)).all()
        assert (batch["labels"] == expected).mean() > 0.98


def test_the_grid_follows_the_boxes_at_any_size(once):
    path = once("yolov2", **{"crop.mosaic": 0.0})
    (batch,) = loader(path, size=(160, 96))
    assert batch["grid"].shape[-2:] == (3, 5)
    for grid, boxes in zip(batch["grid"], batch["boxes"], strict=True):
        cells = {(int(b[1] + b[3]) // 64, int(b[0] + b[2]) // 64) for b in boxes if b[4] >= 0}
        assert cells == set(map(tuple, np.argwhere(grid[:, 4].any(axis=0)).tolist()))
    with pytest.raises(UsageError, match="multiple of 32"):
        loader(path, size=(100, 96))


def test_evaluation_takes_a_short_side_at_the_top_left_of_any_size(once):
    batches = loader(once(), "val", size=133, crop={"place": "top-left", "short_side": 80})
    (batch,), sizes = batches, batches.source_sizes()
    scales = np.minimum(80 / sizes.min(axis=1), 133 / sizes.max(axis=1))
    assert (batch["content"] == np.c_[0 * sizes, np.rint(sizes * scales[:, None])]).all()
    for n, (boxes, matrix) in enumerate(zip(batch["boxes"], batch["to_source"], strict=True)):
        assert batches.source(n)["size"] == sizes[n].tolist()
        moved = boxes[boxes[:, 4] >= 0] * [*matrix.diagonal(), *matrix.diagonal(), 1]
        assert np.allclose(moved, batches.source_boxes(n), atol=0.05)


def test_padding_rows_are_empty_and_info_has_every_shape(once):
    batches = loader(once("instances"), batch_size=4, rank=1, world_size=2, layout="nhwc")
    *_, batch = batches
    assert batch["valid"].tolist() == [True, True, False]
    assert not batch["image"][-1].any()
    assert (batch["boxes"][-1, :, 4] == -1).all()
    assert (batch["tile_index"][-1] == -1).all()
    assert precomp.instance_masks(batch, 4)[-1].shape == (0, 16, 24)
    for key, field in batches.info["fields"].items():
        assert batch[key].dtype == field["dtype"]
        assert batch[key].shape[1:] == field["shape"] or key == "masks"
    *_, planar = loader(once("instances"), batch_size=4, rank=1, world_size=2)
    assert np.array_equal(planar["image"].transpose(0, 2, 3, 1), batch["image"])


@pytest.mark.parametrize("storage", ["raw", "jpeg", "views"])
def test_colour_changes_only_the_image_whatever_the_batch(once, built, storage):
    path = built["packed"] if storage == "views" else once("detect", storage)
    colour = {"hue": 0.015, "saturation": 0.7, "value": 0.4, "erase": 0.5}
    (plain,), (changed,) = loader(path), loader(path, colour=colour)
    assert [key for key in plain if not np.array_equal(plain[key], changed[key])] == ["image"]
    parts = [batch["image"] for batch in loader(path, batch_size=7, colour=colour)]
    assert np.array_equal(np.concatenate(parts), changed["image"])


def overwrite(root, member, sample, offset, data):
    column = manifest(root)["splits"]["train"]["layout"]["members"].index(member)
    start = np.load(root / "train/view00-00000.index.npy")[sample, column, 0]
    with (root / "train/view00-00000.tar").open("r+b") as file:
        file.seek(int(start) + offset)
        file.write(data)


@pytest.mark.parametrize(
    ("recipe", "image", "member", "offset", "blamed"),
    [
        ("instances", "raw", "masks.runs.npy", 2, "masks.runs.npy"),
        ("instances", "raw", "masks.objects.npy", 16, "masks.runs.npy"),
        ("detect", "raw", "boxes.npy", 16, "boxes.npy"),
        ("detect", "raw", "source.sizes.npy", 0, "source.sizes.npy"),
        ("detect", "jpeg", "image.jpg", 0, "image.jpg"),
        ("segmentation", "raw", "labels.rows.npy", 8, "labels.runs.npy"),
    ],
)
def test_bad_members_raise_without_checksums(once, tmp_path, recipe, image, member, offset, blamed):
    root = shutil.copytree(once(recipe, image), tmp_path / "copy")
    overwrite(root, member, 2, offset, b"\xff" * 4)
    with pytest.raises(DataError, match=f"00000.tar is damaged: {blamed} of its sample 2 "):
        list(loader(root, augment=False, verify=False))


@pytest.fixture
def large(tmp_path):
    """One image of 2100x700, whose cells have three strips, and a small one."""
    for n, size in enumerate([(2100, 700), (90, 50)]):
        save(tmp_path / f"src/train/images/{n}.png", picture(n, size), compress_level=0)
        save(tmp_path / f"src/train/masks/{n}.png", blocks(n, 2, size))
    (tmp_path / "src/classes.txt").write_text("sea\nland")
    settings = {"size": "128x128", "crop.fit": "none", "crop.scale": 1}
    return build(
        tmp_path / "src", tmp_path / "out", "folders", set=settings, image="raw", views=None
    )


def test_windows_cover_a_large_image_and_verify_only_what_they_read(large):
    assert np.bincount(loader(large).samples).tolist() == [90, 1]
    (batch,) = loader(large, shuffle=False, augment=False)
    whole, seen = np.zeros((700, 2100, 3), np.uint8), np.zeros((700, 2100), int)
    for image, matrix in zip(batch["image"][:-1], batch["to_source"][:-1].astype(int), strict=True):
        place = np.s_[matrix[1, 2] : matrix[1, 2] + 128, matrix[0, 2] : matrix[0, 2] + 128]
        whole[place] = image.transpose(1, 2, 0)
        seen[place] += 1
    assert np.array_equal(whole, picture(0, (2100, 700)))
    assert (seen[:, 103:128] > 1).all()

    overwrite(large, "image.cells.npy", 0, 3_000_000, b"\1\2\3\4")
    read = iter(loader(large, batch_size=1, shuffle=False, augment=False))
    assert np.array_equal(next(read)["image"][0], batch["image"][0])
    with pytest.raises(DataError, match=r"image.cells.npy of its sample 0 fails its checksum"):
        list(read)


def test_a_class_follows_the_mirror_and_has_no_mosaic(tmp_path):
    names = ["cup", "left hand", "right hand"]
    for n in range(20):
        save(tmp_path / f"src/train/{names[n % 3]}/{n}.png", picture(n))
    options = {"recipe": "classify", "views": None, "set": {"size": "32x32"}}
    path = build(tmp_path / "src", tmp_path / "out", "imagefolder", **options)
    batches = loader(path, rank=2, world_size=3)
    (batch,) = batches
    files = [batches.source(index)["file"] for index in batch["index"][:-1]]
    own = np.array([names.index(file.split("/")[-2]) for file in files])
    expected = np.where(batch["flipped"][:-1], np.take([0, 2, 1], own), own)
    assert batch["class_id"].tolist() == [*expected, -1]
    assert (expected != own).any()
    with pytest.raises(UsageError, match="has no one class_id"):
        loader(path, crop={"area": None, "mosaic": 1})
