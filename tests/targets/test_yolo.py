import itertools
import math

import numpy as np
import pytest
import torch

from benchmarks import yolo_decode
from precomp import UsageError
from precomp.targets import yolo

ANCHORS = [(1.3, 1.7), (3.2, 4.0), (5.0, 2.1)]


def iou(a, b):
    """Of two boxes that start with cx, cy, w, h."""
    w = min(a[0] + a[2] / 2, b[0] + b[2] / 2) - max(a[0] - a[2] / 2, b[0] - b[2] / 2)
    h = min(a[1] + a[3] / 2, b[1] + b[3] / 2) - max(a[1] - a[3] / 2, b[1] - b[3] / 2)
    shared = max(w, 0) * max(h, 0)
    return shared / (a[2] * a[3] + b[2] * b[3] - shared)


def plain_encode(boxes, size, stride):
    grid = np.zeros((len(ANCHORS), 6, size[1] // stride, size[0] // stride))
    # The last to be written wins: the largest, and of equal ones the first.
    by_area = sorted(boxes, key=lambda b: -(b[2] - b[0]) * (b[3] - b[1]))
    for x1, y1, x2, y2, label in reversed(by_area):
        x, y, w, h = np.array([(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1]) / stride
        inside = 0 <= x < grid.shape[3] and 0 <= y < grid.shape[2]
        if label >= 0 and w > 0 and h > 0 and inside:
            a = np.argmax([iou((0, 0, w, h), (0, 0, *anchor)) for anchor in ANCHORS])
            tw, th = np.log(np.divide((w, h), ANCHORS[a]))
            grid[a, :, int(y), int(x)] = x % 1, y % 1, tw, th, 1, label
    return grid


def plain_decode(image, conf, nms, per_class, clip):
    _, height, width = image.shape
    slots, boxes = image.reshape(len(ANCHORS), -1, height, width), []
    for a, row, column in itertools.product(range(len(ANCHORS)), range(height), range(width)):
        tx, ty, tw, th, to, *logits = slots[a, :, row, column].tolist()
        x, y, sure = (1 / (1 + math.exp(-t)) for t in (tx, ty, to))
        score = sure / sum(math.exp(logit - max(logits)) for logit in logits)
        w, h = math.exp(tw) * ANCHORS[a][0] / width, math.exp(th) * ANCHORS[a][1] / height
        if score > conf:
            label = logits.index(max(logits))
            boxes.append([(x + column) / width, (y + row) / height, w, h, score, label])
    kept = []
    for box in sorted(boxes, key=lambda box: -box[4]):
        if all(iou(box, k) <= nms for k in kept if k[5] == box[5] or not per_class):
            kept.append(box)
    rows = np.array(kept).reshape(-1, 6)
    low, high = rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2
    if clip == "edges":
        low, high = low.clip(0, 1), high.clip(0, 1)
    else:
        excess = np.maximum(-low, high - 1).clip(0)
        low, high = low + excess, high - excess
    return np.column_stack([(low + high) / 2, high - low, rows[:, 4:]])


@pytest.mark.parametrize("seed", range(20))
def test_the_grid_equals_its_definition(seed):
    random = np.random.default_rng(seed)
    corners = random.uniform(-40, 130, (60, 2))
    boxes = np.column_stack([corners, corners + random.uniform(-5, 120, (60, 2))])
    if seed % 2:  # Equal areas, and centres where cells meet.
        boxes = boxes // 32 * 32
    boxes = np.column_stack([boxes, random.integers(-1, 20, 60)]).astype(np.float32)
    stride = int(random.choice([16, 32]))
    grid = yolo.encode(boxes, ANCHORS, (128, 96), stride=stride)
    assert grid[:, 4].any()
    np.testing.assert_allclose(grid, plain_encode(boxes.tolist(), (128, 96), stride), atol=1e-6)


def test_no_boxes_give_an_empty_grid():
    assert (yolo.encode([], ANCHORS, (64, 32)) == np.zeros((3, 6, 1, 2))).all()


def test_no_value_makes_the_kernel_write_outside_its_grid():
    values = [np.nan, np.inf, -np.inf, 3e38, -3e38, -1e-30, 0, 20, 64, 100]
    boxes = np.array([[(*box, 1) for box in itertools.product(values, repeat=4)]], np.float32)
    memory = np.zeros((3, 3, 6, 2, 2), np.float32)
    yolo.fill_grid(boxes, np.array(ANCHORS), 32, memory[1:2])
    assert memory[1].any()
    assert np.isfinite(memory).all()
    assert not memory[::2].any()


@pytest.mark.parametrize("clip", ["edges", "centre"])
@pytest.mark.parametrize("per_class", [True, False])
@pytest.mark.parametrize("seed", range(6))
def test_decoding_equals_a_plain_loop(seed, per_class, clip):
    random = np.random.default_rng(seed)
    slots = random.normal(0, 1, (4, 3, 5 + [1, 3, 20][seed % 3], 5, 7)).astype(np.float32)
    slots[:, :, 5:] *= 2
    slots[1, :, 4] = -20  # An empty image.
    # Ties between boxes and between classes, with sums that are exact in any order.
    slots[2, :, 4], slots[2, :, 5:] = slots[2, :, 4] > 0, 900 * (slots[2, :, 5:] > 1)
    slots[3] = 0
    output = slots.reshape(4, -1, 5, 7)
    conf, nms = [(0.14, 0.5), (0.02, 0.3)][seed // 3]
    found = yolo.decode(output, ANCHORS, conf, nms, per_class, clip)
    assert len(found[0]) > 0 == len(found[1])
    for rows, image in zip(found, output, strict=True):
        assert rows.dtype == np.float32
        np.testing.assert_allclose(rows, plain_decode(image, conf, nms, per_class, clip), atol=1e-6)


def test_unclipped_boxes_keep_the_size_that_the_network_gave():
    output = np.zeros((1, 6, 1, 2))
    (rows,) = yolo.decode(output, [(3, 5)], nms=1, clip="none")
    np.testing.assert_allclose(rows[:, :4], [[0.25, 0.5, 1.5, 5], [0.75, 0.5, 1.5, 5]])


def test_a_score_at_conf_goes_and_an_overlap_at_nms_stays():
    output, anchors = np.zeros((1, 12, 1, 1)), [(1, 1), (1, 0.5)]
    assert len(yolo.decode(output, anchors, conf=0.5)[0]) == 0
    assert len(yolo.decode(output, anchors, nms=0.5)[0]) == 2
    assert len(yolo.decode(output, anchors, nms=0.49)[0]) == 1


def test_boxes_come_back_from_their_grid():
    grid = yolo.encode([[10, 20, 70, 90, 1], [100, 3, 127, 40, 0]], ANCHORS, (128, 96))
    offsets = grid[:, :2].clip(1e-6)
    logits = [np.log(offsets / (1 - offsets)), grid[:, 2:4], grid[:, 4:5] * 40 - 20]
    output = np.concatenate([*logits, (0.5 - grid[:, 5:]) * 9, grid[:, 5:] * 30], axis=1)
    (rows,) = yolo.decode(torch.tensor(output, requires_grad=True).reshape(1, -1, 3, 4), ANCHORS)
    expected = [[40, 55, 60, 70, 1, 1], [113.5, 21.5, 27, 37, 0.989, 0]]
    np.testing.assert_allclose(rows * (128, 96, 128, 96, 1, 1), expected, atol=1e-3)


def test_a_diverged_networks_boxes_are_finite():
    output = np.random.default_rng(0).choice([np.nan, np.inf, -np.inf, 1e30, 0, 3], (8, 21, 9, 9))
    rows = np.concatenate(yolo.decode(output, ANCHORS))
    assert len(rows)
    assert ((rows >= 0) & (rows <= 1)).all()


def test_an_empty_batch_gives_an_empty_list():
    assert yolo.decode(np.zeros((0, 18, 2, 2)), ANCHORS) == []


def test_the_benchmarks_torch_version_finds_the_same_boxes():
    output = yolo_decode.random_output()[:2]
    ours = yolo.decode(output, yolo_decode.ANCHORS)
    for rows, theirs in zip(ours, yolo_decode.torch_decode(output), strict=True):
        assert len(rows)
        np.testing.assert_allclose(rows, theirs, atol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"output": np.zeros((1, 19, 2, 2))}, "A = 3"),
        ({"output": np.zeros((1, 15, 2, 2))}, "at least one class"),
        ({"output": np.zeros((18, 2, 2))}, "batch, channels"),
        ({"anchors": [1, 2, 3, 4]}, r"\(A, 2\)"),
        ({"anchors": [(1, 0)]}, "above 0"),
        ({"conf": 14}, "from 0 to 1"),
        ({"clip": "center"}, "Did you mean centre"),
    ],
)
def test_decoding_refuses_wrong_arguments(change, message):
    with pytest.raises(UsageError, match=message):
        yolo.decode(**{"output": np.zeros((1, 18, 2, 2)), "anchors": ANCHORS} | change)


@pytest.mark.parametrize(
    "change",
    [{"boxes": [[1, 2, 3, 4]]}, {"boxes": [[np.nan] * 5]}, {"size": (65, 64)}, {"anchors": []}],
)
def test_encoding_refuses_wrong_arguments(change):
    with pytest.raises(UsageError):
        yolo.encode(**{"boxes": [[1, 2, 3, 4, 0]], "anchors": ANCHORS, "size": (64, 64)} | change)


@pytest.mark.parametrize("classes", [1, 3])
def test_five_axes_decode_as_four_do_unless_they_are_a_target(classes):
    anchors = [[1.0, 1.5], [3.0, 2.0]]
    output = np.random.default_rng(0).normal(size=(2, 2, 5 + classes, 3, 4))
    expected = yolo.decode(output.reshape(2, -1, 3, 4), anchors)
    assert len(expected[0]) > 3
    assert [a.tolist() for a in yolo.decode(output, anchors)] == [a.tolist() for a in expected]
    target = yolo.encode([[10, 10, 50, 50, classes - 1]], anchors, (128, 96))
    with pytest.raises(UsageError, match="a batch's target"):
        yolo.decode(target[None], anchors)
