import numpy as np
import pytest

from precomp.geometry import resize_nearest
from precomp.kernels.mask_runs import instance_masks, scatter_runs
from precomp.tiles.label_maps import place_labels
from precomp.tiles.masks import place_masks
from precomp.tiles.objects import Keep, place_boxes, place_points
from precomp.tiles.placement import frame_tiles
from precomp.tiles.stored import BadTileError, encode_labels, encode_masks
from precomp_schemas.recipe import CropSettings as Crop
from tests.tiles.scenes import CROPS, SHAPES, SIZE, buffers, drawn, each_tile, nearest

PARTNERS = np.array([0, 2, 1, 3])


def expand_masks(runs, stride=1):
    return instance_masks({"masks": runs}, stride)


def annotated(width, height):
    """Return a label map, and overlapping masks with holes, their boxes and three points each."""
    rng = np.random.default_rng(width)
    labels = resize_nearest(rng.choice(np.uint8([0, 1, 2, 3, 255]), (9, 31)), (width, height))
    count = 0 if width == 5 else 8
    corners = np.sort(rng.random((count, 2, 2)), axis=1) * (width, height)
    boxes = np.hstack([corners.reshape(-1, 4), rng.integers(4, size=(count, 1))]).astype("f4")
    masks = np.zeros((count, height, width), bool)
    for mask, (x1, y1, x2, y2, _) in zip(masks[1:], np.ceil(boxes[1:]).astype(int), strict=True):
        mask[y1:y2, x1:x2] = np.roll(labels, x1)[y1:y2, x1:x2] > 0
    points = rng.random((count, 4, 3)) * (width, height, 3)
    points[..., 2] //= 1
    return labels, masks, boxes, points.astype("f4")


LABELS, MASKS, BOXES, POINTS = zip(*(annotated(*shape) for shape in SHAPES), strict=True)


def label_members():
    return list(zip(*map(encode_labels, LABELS), strict=True))


def mask_members():
    return list(zip(*(encode_masks((m, 0, 0) for m in each) for each in MASKS), strict=True))


def painted(tiles, index, members):
    out = np.zeros((len(index), *tiles.size[::-1]), np.uint8)
    place_labels(tiles, *(buffers(each, index) for each in members), 4, PARTNERS, out)
    return out


def masked(tiles, index, members, keep):
    return place_masks(tiles, *(buffers(each, index) for each in (BOXES, *members)), PARTNERS, keep)


def bounds(mask):
    ys, xs = np.nonzero(mask)
    return np.array([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])


def to_output(tiles, n, t, points):
    """Move stored points by the inverse of the matrix that a batch would hold."""
    matrix = tiles.to_source(np.tile(np.eye(2, 3), (*tiles.shown.shape, 1, 1)))[n, t]
    return (points - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T


def seen_class(tiles, n, box):
    return PARTNERS[int(box[4])] if tiles.flips[n].sum() == 1 else box[4]


@pytest.mark.parametrize("name", CROPS)
def test_label_maps_take_the_nearest_pixel(name):
    tiles, index = drawn(name)
    expected = np.full((len(index), *SIZE[::-1]), 255)
    for n, t, place, xs, ys in each_tile(tiles):
        table = np.r_[PARTNERS, 4:256] if tiles.flips[n].sum() == 1 else np.arange(256)
        expected[n, *place] = table[nearest(LABELS[index[n, t]], xs, ys)]
    assert (painted(tiles, index, label_members()) == expected).all()


def test_a_framed_label_map_equals_a_nearest_resize():
    shapes = SHAPES[:, None]
    tiles = frame_tiles(Crop(), (64, 48), shapes, shapes)
    out = painted(tiles, np.arange(len(shapes))[:, None], label_members())
    for found, labels, (x1, y1, x2, y2) in zip(out, LABELS, tiles.content, strict=True):
        assert (found[y1:y2, x1:x2] == resize_nearest(labels, (x2 - x1, y2 - y1))).all()


@pytest.mark.parametrize("name", CROPS)
def test_boxes_and_their_points_move_together(name):
    tiles, index = drawn(name)
    stored = buffers(BOXES, index)
    boxes, origins = place_boxes(tiles, stored, PARTNERS, Keep(2, 0.1), rows=40)
    points = place_points(tiles, buffers(POINTS, index), stored, origins, PARTNERS)
    counts = np.zeros(len(index), int)
    for n, t, *_ in each_tile(tiles):
        low, high = tiles.rects[n, t].reshape(2, 2)
        for row, (box, joints) in enumerate(
            zip(BOXES[index[n, t]], POINTS[index[n, t]], strict=True)
        ):
            whole = np.sort(to_output(tiles, n, t, box[:4].reshape(2, 2)), axis=0)
            left = whole.clip(low, high)
            sides = left[1] - left[0]
            if sides.min() < 2 or sides.prod() < 0.1 * (whole[1] - whole[0]).prod():
                continue
            at, counts[n] = counts[n], counts[n] + 1
            assert origins[n, at].tolist() == [t, row]
            assert np.allclose(boxes[n, at], [*left.ravel(), seen_class(tiles, n, box)], atol=1e-4)
            moved = np.hstack([to_output(tiles, n, t, joints[:, :2]), joints[:, 2:]])
            moved[(joints[:, 2] == 0) | (moved[:, :2].clip(low, high) != moved[:, :2]).any(1)] = 0
            moved = moved[PARTNERS] if tiles.flips[n].sum() == 1 else moved
            assert np.allclose(points[n, at], moved, atol=1e-4)
    unused = np.arange(40) >= counts[:, None]
    assert counts.sum() > 20
    assert (boxes[unused] == [0, 0, 0, 0, -1]).all()
    assert (origins[unused] == -1).all()
    assert not points[unused].any()


@pytest.mark.parametrize("name", CROPS)
def test_masks_keep_overlaps_and_give_the_boxes(name):
    tiles, index = drawn(name)
    (boxes, origins), runs = masked(tiles, index, mask_members(), Keep(2, 0.05))
    counts = (boxes[..., 4] >= 0).sum(axis=1).tolist()
    masks, seen = expand_masks(runs), [0] * len(index)
    for n, t, place, xs, ys in each_tile(tiles):
        for row, (box, mask) in enumerate(zip(BOXES[index[n, t]], MASKS[index[n, t]], strict=True)):
            expected = np.zeros(SIZE[::-1], bool)
            expected[place] = nearest(mask, xs, ys)
            if not expected.any():
                continue
            whole = np.diff(to_output(tiles, n, t, bounds(mask).reshape(2, 2)), axis=0)
            sides = bounds(expected)[2:] - bounds(expected)[:2]
            if sides.min() >= 2 and sides.prod() >= 0.05 * abs(whole.prod()) - 1e-6:
                at, seen[n] = seen[n], seen[n] + 1
                assert origins[n, at].tolist() == [t, row]
                assert boxes[n, at].tolist() == [*bounds(expected), seen_class(tiles, n, box)]
                assert (masks[n][at] == expected).all()
    assert seen == counts
    assert any((each.sum(axis=0) > 1).any() for each in masks)


@pytest.mark.parametrize("stride", [1, 2, 5, 10])
def test_numpy_and_torch_expand_masks_alike_at_a_stride(stride):
    torch = pytest.importorskip("torch")
    (boxes, _), runs = masked(*drawn("mosaic"), mask_members(), Keep())
    counts = (boxes[..., 4] >= 0).sum(axis=1).tolist()
    whole = np.concatenate(expand_masks(runs))
    expected = whole[:, stride // 2 :: stride, stride // 2 :: stride]
    assert np.array_equal(np.concatenate(expand_masks(runs, stride)), expected)
    runs, firsts = torch.from_numpy(runs), np.cumsum(counts) - counts
    assert np.array_equal(torch.cat(expand_masks(runs, stride)), expected)
    assert np.array_equal(scatter_runs(runs[:, 1:], firsts, stride, expected.shape), expected)


def test_a_mask_may_be_encoded_from_its_own_window():
    mask = MASKS[0][3]
    x1, y1, x2, y2 = bounds(mask)
    whole, part = encode_masks([(mask, 0, 0)]), encode_masks([(mask[y1:y2, x1:x2], x1, y1)])
    assert all(map(np.array_equal, whole, part))


def test_a_batch_without_objects_is_empty():
    shapes, index = SHAPES[3][None, None], np.array([[3]])
    (boxes, _), runs = masked(
        frame_tiles(Crop(), SIZE, shapes, shapes), index, mask_members(), Keep()
    )
    assert boxes.shape == (1, 0, 5)
    assert expand_masks(runs)[0].shape == (0, 70, 100)


def whole_first_image():
    return frame_tiles(Crop(), SIZE, SHAPES[:1, None], SHAPES[:1, None]), np.zeros((1, 1), int)


@pytest.mark.parametrize(
    ("member", "at", "value"),
    [
        (0, 5, 2**31),
        (0, 5, 0),
        (0, -1, 2**20),
        (1, 3, 0),
        (1, 0, 2**30),
        (1, -1, 98 << 8),
        (1, -1, 97 << 8 | 4),
    ],
)
def test_bad_label_runs_are_refused(member, at, value):
    members = label_members()
    members[member][0][at] = value
    with pytest.raises(BadTileError, match="bad offset, run or class"):
        painted(*whole_first_image(), members)


@pytest.mark.parametrize(
    ("member", "at", "value"),
    [
        (0, (3, 4), 2**31),
        (0, (3, 4), 0),
        (0, (-1, 4), 2**20),
        (0, (3, 2), 98),
        (1, (4, 0), 61),
        (1, (4, 1), 500),
        (1, (4, 2), 0),
    ],
)
def test_bad_mask_runs_are_refused(member, at, value):
    members = mask_members()
    members[member][0][at] = value
    with pytest.raises(BadTileError, match="bad offset, run or bound"):
        masked(*whole_first_image(), members, Keep())


@pytest.mark.parametrize(("column", "value"), [(0, np.nan), (3, np.inf), (4, 4), (4, -1)])
def test_bad_boxes_are_refused(column, value):
    tiles, index = whole_first_image()
    stored = [BOXES[0].copy()]
    stored[0][2, column] = value
    with pytest.raises(BadTileError, match="coordinate or class"):
        place_boxes(tiles, buffers(stored, index), PARTNERS, Keep())
