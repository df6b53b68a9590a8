"""Targets drawn over one sample's pixels. Pictures are `(H, W, 3)` RGB."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from precomp.arrays import Array, Bytes, Floats
from precomp.targets.sides import left_first
from precomp_schemas.recipe import IGNORE

Colour = tuple[int, int, int]

LEFT: Colour = (0, 200, 255)
RIGHT: Colour = (255, 140, 0)
MIDDLE: Colour = (255, 255, 255)
MASKED: Colour = (255, 0, 200)

_FRACTION_BITS = 4


def joint_colours(joints: Sequence[str], flip_pairs: Sequence[tuple[int, int]]) -> list[Colour]:
    colours = [MIDDLE] * len(joints)
    for a, b in flip_pairs:
        colours[a], colours[b] = (
            (LEFT, RIGHT) if left_first(joints[a], joints[b]) else (RIGHT, LEFT)
        )
    return colours


def with_skeletons(
    picture: Bytes, keypoints: Floats, limbs: Sequence[tuple[int, int]], colours: list[Colour]
) -> Bytes:
    drawn = picture.copy()
    thickness = max(2, round(max(picture.shape) / 220))
    for person in keypoints:
        # OpenCV counts from pixel centres.
        at = np.rint((person[:, :2].clip(-1e5, 1e5) - 0.5) * 2**_FRACTION_BITS).astype(int).tolist()
        for a, b in limbs:
            if person[a, 2] > 0 and person[b, 2] > 0:
                sides = {colours[a], colours[b]} - {MIDDLE}
                colour = sides.pop() if len(sides) == 1 else MIDDLE
                cv2.line(drawn, at[a], at[b], colour, thickness, cv2.LINE_AA, _FRACTION_BITS)
        for joint in np.flatnonzero(person[:, 2] > 0):
            for colour, radius in (((0, 0, 0), thickness + 2), (colours[joint], thickness + 1)):
                radius <<= _FRACTION_BITS
                cv2.circle(drawn, at[joint], radius, colour, -1, cv2.LINE_AA, _FRACTION_BITS)
    return drawn


def class_colours() -> Bytes:
    """`(256, 3)`: hues a golden angle apart, so that near numbers differ. Ignore is black."""
    numbers = np.arange(256)
    hsv = np.stack(
        [numbers * 137.508 % 360 / 2, 230 - numbers % 3 * 55, 255 - numbers % 2 * 45], -1
    )
    colours = np.array(cv2.cvtColor(hsv[None].astype(np.uint8), cv2.COLOR_HSV2RGB)[0], np.uint8)
    colours[IGNORE] = 0
    return colours


def with_labels(picture: Bytes, labels: Bytes) -> Bytes:
    return _blend(picture, class_colours()[labels], np.full(labels.shape, 0.55))


def with_boxes(picture: Bytes, boxes: Floats, names: Sequence[str]) -> Bytes:
    image = Image.fromarray(picture)
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(max(9, max(picture.shape) // 26))
    kept = [(box[:4], int(box[4])) for box in boxes.tolist() if box[4] >= 0]
    colours = [tuple(colour) for colour in class_colours().tolist()]
    for corners, number in kept:
        draw.rectangle(corners, outline=colours[number % IGNORE], width=2)
    for (x, y, _, _), number in kept:
        name = " ".join(names[number].split())
        draw.text(
            (x + 3, y + 1), name, colours[number % IGNORE], font, stroke_width=2, stroke_fill=0
        )
    return np.array(image)


def with_grid(picture: Bytes, grid: Floats, anchors: Sequence[tuple[float, float]]) -> Bytes:
    """The cells that hold a box, and the boxes that those cells decode to."""
    stride = len(picture) // grid.shape[2]
    drawn = _blend(picture // 2, np.array(MIDDLE), 0.4 * _enlarged(grid[:, 4].max(axis=0), picture))
    for anchor, row, column in np.argwhere(grid[:, 4]).tolist():
        tx, ty, tw, th, _, number = grid[anchor, :, row, column].tolist()
        centre = np.array([column + tx, row + ty]) * stride
        reach = np.exp([tw, th]) * anchors[anchor] * stride / 2
        corners = (np.rint(centre + way * reach).astype(int).tolist() for way in (-1, 1))
        cv2.rectangle(
            drawn, next(corners), next(corners), class_colours()[int(number) % IGNORE].tolist(), 2
        )
    return drawn


def with_loss_mask(picture: Bytes, loss_mask: Floats) -> Bytes:
    return _blend(picture, np.array(MASKED), 0.6 * _enlarged(1 - loss_mask[0], picture))


def with_heatmaps(picture: Bytes, heatmaps: Floats, colours: list[Colour]) -> Bytes:
    joints = heatmaps[: len(colours)]
    tint = np.array(colours, np.float32)[joints.argmax(axis=0)]
    return _blend(picture // 3, _enlarged(tint, picture), _enlarged(joints.max(axis=0), picture))


def with_pafs(picture: Bytes, pafs: Floats) -> Bytes:
    """Each cell's strongest limb, with its direction as a hue."""
    x, y = pafs[0::2], pafs[1::2]
    strongest = np.hypot(x, y).argmax(axis=0)[None]
    x, y = (np.take_along_axis(part, strongest, axis=0)[0] for part in (x, y))
    tint = direction_colours(x, y)
    return _blend(picture // 3, _enlarged(tint, picture), _enlarged(np.hypot(x, y), picture))


def direction_colours(x: Array, y: Array) -> Array:
    hue = np.degrees(np.arctan2(y, x)) % 360
    hsv = np.dstack([hue, np.ones_like(hue), np.full_like(hue, 255)]).astype(np.float32)
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)


def _enlarged(cells: Array, picture: Bytes) -> Array:
    """Cells stay square, so that the picture shows what the network is given."""
    stride = len(picture) // len(cells)
    return cells.repeat(stride, axis=0).repeat(stride, axis=1)


def _blend(picture: Array, tint: Array, share: Array) -> Bytes:
    share = share.clip(0, 1)[..., None]
    blended: Bytes = np.rint(picture * (1 - share) + tint * share).astype(np.uint8)
    return blended
