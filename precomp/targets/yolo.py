"""Boxes are encoded into YOLOv2's grid of anchors, and a network's output is decoded to boxes."""

import math
from typing import Any

import numpy as np

from precomp.arrays import Doubles, Floats, Ints
from precomp.errors import UsageError, check_choice, whole_number
from precomp.fields.grid import is_target
from precomp.kernels.grid import fill_grid
from precomp.kernels.jit import kernel
from precomp.targets.checks import checked_maps, checked_numbers, map_shape

__all__ = ["decode", "encode"]

_CLIPS = "edges", "centre", "none"
_CENTRE, _NONE = 1, 2


def encode(boxes: Any, anchors: Any, size: tuple[int, int], *, stride: int = 32) -> Floats:
    """Fill the grid from `(N, 5)` rows of `x1, y1, x2, y2, class` in an image of (width, height).

    `anchors` is `(A, 2)`: width and height in cells. Returns `(A, 6, height / stride,
    width / stride)`: `tx, ty, tw, th, 1, class` where a box has its centre. Rows of class -1, and
    boxes that have no area or whose centre is outside the image, are left out.
    """
    rows = checked_numbers("boxes", boxes, np.float32)
    if rows.shape != (0,) and (rows.ndim != 2 or rows.shape[1] != 5):
        raise UsageError(f"boxes must be (N, 5): x1, y1, x2, y2, class. They are {rows.shape}.")
    if not np.isfinite(rows).all():
        raise UsageError("boxes must be finite. Give unused rows the class -1.")
    shapes, stride = _checked_anchors(anchors), whole_number("stride", stride, 1)
    grid = np.zeros((len(shapes), 6, *map_shape(size, stride)), np.float32)
    fill_grid(rows.reshape(1, -1, 5), shapes, stride, grid[None])
    return grid


def decode(
    output: Any,
    anchors: Any,
    conf: float = 0.14,
    nms: float = 0.5,
    per_class: bool = True,
    clip: str = "edges",
) -> list[Floats]:
    """Decode a network's raw `(B, A * (5 + classes), H, W)`, with `(A, 2)` anchors in cells.

    The output may also be `(B, A, 5 + classes, H, W)`, as netharn's network gives it.

    Returns, for each image, rows of `cx, cy, w, h, score, class` in 0..1 by falling score. Equal
    scores keep the order of anchor, row and column. A box needs a score above `conf`, and goes when
    its IoU with a kept one is above `nms`. `clip="edges"` then cuts what sticks out of the image,
    and `clip="centre"` trims both sides, so that the centre stays. `clip="none"` cuts nothing.
    """
    check_choice("clip", clip, _CLIPS)
    if not (0 <= conf <= 1 and 0 <= nms <= 1):
        raise UsageError(f"conf and nms must be from 0 to 1, not {conf} and {nms}.")
    shapes, given = _checked_anchors(anchors), checked_numbers("output", output, np.float32)
    if given.ndim == 5 and given.shape[1] == len(shapes):
        if is_target(given) and given[:, :, 4].any():
            raise UsageError("output is a batch's target. decode takes a network's raw output.")
        given = given.reshape(len(given), len(shapes) * given.shape[2], *given.shape[3:])
    elif given.ndim == 5:
        raise UsageError(
            f"output with five axes must be (B, A, 5 + classes, H, W) with A = {len(shapes)} "
            f"anchors, not {given.shape}."
        )
    raw = checked_maps("output", given)
    images, channels, height, width = raw.shape
    depth, spare = divmod(channels, len(shapes))
    if spare or depth < 6:
        raise UsageError(
            f"output must be (B, A * (5 + classes), H, W) with A = {len(shapes)} anchors and at "
            f"least one class, not {raw.shape}."
        )
    rows = np.empty((images * len(shapes) * height * width, 6), np.float32)
    starts = np.zeros(images + 1, np.int64)
    slots = raw.reshape(images, len(shapes), depth, height * width)
    rules = float(conf), float(nms), bool(per_class), _CLIPS.index(clip)
    _decode(slots, width, shapes, *rules, rows, starts)
    kept, bounds = rows[: starts[-1]].copy(), starts.tolist()
    return [kept[bounds[n] : bounds[n + 1]] for n in range(images)]


def _checked_anchors(anchors: Any) -> Doubles:
    shapes = checked_numbers("anchors", anchors, np.float64)
    if shapes.ndim != 2 or shapes.shape[1] != 2 or not len(shapes):
        raise UsageError(f"anchors must be (A, 2): width and height in cells, not {shapes.shape}.")
    if not ((shapes > 0) & np.isfinite(shapes)).all():
        raise UsageError(f"anchors must be finite and above 0, not {shapes.tolist()}.")
    return shapes


@kernel
def _decode(
    slots: Floats,
    width: int,
    anchors: Doubles,
    conf: float,
    nms: float,
    per_class: bool,
    clip: int,
    rows: Floats,
    starts: Ints,
) -> None:
    """Greedy NMS takes the best box that is left, so the boxes need no sorting."""
    boxes = np.empty((slots.shape[1] * slots.shape[3], 6), np.float64)
    alive = np.empty(len(boxes), np.int64)
    kept = 0
    for image in range(len(slots)):
        left = _candidates(slots[image], width, anchors, conf, boxes)
        best = 0
        for n in range(left):
            alive[n] = n
            if boxes[n, 4] > boxes[best, 4]:
                best = n
        while left:
            _clip(boxes[best], clip, rows[kept])
            kept += 1
            survivors, following = 0, -1
            for at in range(left):
                n = alive[at]
                rivals = not per_class or boxes[n, 5] == boxes[best, 5]
                if n == best or (rivals and _iou(boxes, n, best) > nms):
                    continue
                alive[survivors] = n
                survivors += 1
                if following < 0 or boxes[n, 4] > boxes[following, 4]:
                    following = n
            left, best = survivors, following
        starts[image + 1] = kept


@kernel
def _candidates(slots: Floats, width: int, anchors: Doubles, conf: float, boxes: Doubles) -> int:
    """Write the boxes of one image's `(A, 5 + classes, cells)` that pass `conf`, and count them."""
    count, depth, cells = slots.shape
    height = cells // width
    tops, least = np.empty(cells, np.float32), np.empty(cells, np.float32)
    found = 0
    for a in range(count):
        _bound_softmax(slots[a], tops, least)
        for cell in range(cells):
            score = _sigmoid(slots[a, 4, cell])
            if score < conf * least[cell]:
                continue
            label, total = -1, 0.0
            for channel in range(5, depth):
                total += math.exp(np.float64(slots[a, channel, cell]) - tops[cell])
                if label < 0 and slots[a, channel, cell] == tops[cell]:
                    label = channel - 5
            box = boxes[found]
            box[0] = (_sigmoid(slots[a, 0, cell]) + cell % width) / width
            box[1] = (_sigmoid(slots[a, 1, cell]) + cell // width) / height
            box[2] = math.exp(np.float64(slots[a, 2, cell])) * anchors[a, 0] / width
            box[3] = math.exp(np.float64(slots[a, 3, cell])) * anchors[a, 1] / height
            box[4], box[5] = score / total, label
            if box[4] > conf and not math.isnan(box[0] + box[1] + box[2] + box[3]):
                found += 1
    return found


@kernel
def _bound_softmax(slot: Floats, tops: Floats, least: Floats) -> None:
    """Write each cell's highest class value, and a lower bound on its softmax's denominator.

    `exp(x) >= (1 + x / 32) ** 32` is vectorised, and spares most cells their exponentials.
    """
    depth, cells = slot.shape
    for cell in range(cells):
        tops[cell], least[cell] = slot[5, cell], -1e-5 * depth  # Room for rounding.
    for channel in range(6, depth):
        for cell in range(cells):
            tops[cell] = max(tops[cell], slot[channel, cell])
    for channel in range(5, depth):
        for cell in range(cells):
            term = np.float32(1) + (slot[channel, cell] - tops[cell]) * np.float32(1 / 32)
            term = max(term, np.float32(0.5))  # Lower, and its power is a slow subnormal number.
            for _ in range(5):
                term *= term
            least[cell] += term


@kernel
def _sigmoid(value: float) -> float:
    return 1 / (1 + math.exp(-np.float64(value)))


@kernel
def _iou(boxes: Doubles, a: int, b: int) -> float:
    shared = 1.0
    for axis in range(2):
        reach_a, reach_b = boxes[a, axis + 2] / 2, boxes[b, axis + 2] / 2
        low = max(boxes[a, axis] - reach_a, boxes[b, axis] - reach_b)
        high = min(boxes[a, axis] + reach_a, boxes[b, axis] + reach_b)
        shared *= max(high - low, 0.0)
    iou: float = shared / (boxes[a, 2] * boxes[a, 3] + boxes[b, 2] * boxes[b, 3] - shared)
    return iou


@kernel
def _clip(box: Doubles, clip: int, row: Floats) -> None:
    for axis in range(2):
        centre, reach = box[axis], box[axis + 2] / 2
        if clip == _NONE:
            row[axis], row[axis + 2] = centre, 2 * reach
        elif clip == _CENTRE:
            row[axis], row[axis + 2] = centre, 2 * min(reach, centre, 1 - centre)
        else:
            low, high = max(centre - reach, 0.0), min(centre + reach, 1.0)
            row[axis], row[axis + 2] = (low + high) / 2, high - low
    row[4], row[5] = box[4], box[5]
