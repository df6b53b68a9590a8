"""Affine matrices, the draw of a view, and the warp.

Coordinates are continuous: pixel `i` covers `[i, i + 1)`. Matrices are 3×3, and sizes are
(width, height).
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import cv2
import numpy as np

from precomp.arrays import Array, Bytes, Doubles, Floats
from precomp_schemas.recipe import ViewSettings

Size = tuple[int, int]

GREY = (128, 128, 128)
VIEW_DRAWS = 5
"""How many random numbers a training view takes."""

_SUBPIXELS = 1024


def affine(scale_x: float, scale_y: float, shift_x: float = 0.0, shift_y: float = 0.0) -> Doubles:
    return np.array([[scale_x, 0.0, shift_x], [0.0, scale_y, shift_y], [0.0, 0.0, 1.0]])


def inverse(matrix: Doubles) -> Doubles:
    (a, b, x), (c, d, y) = matrix[:2].tolist()
    det = a * d - b * c
    a, b, c, d = d / det, -b / det, -c / det, a / det
    return np.array([[a, b, -a * x - b * y], [c, d, -c * x - d * y], [0.0, 0.0, 1.0]])


def move_keypoints(keypoints: Array, matrix: Doubles) -> Floats:
    """`(..., 3)` rows of `x, y, v` through `matrix`. Unlabelled rows become zero.

    Results lie on a grid of 1/1024 pixel, where cropping and mirroring are exact in float32.
    """
    moved = np.empty(keypoints.shape, np.float32)
    points = keypoints[..., :2] @ matrix[:2, :2].T + matrix[:2, 2]
    moved[..., :2] = np.rint(points * _SUBPIXELS) / _SUBPIXELS
    moved[..., 2] = keypoints[..., 2]
    moved[keypoints[..., 2] <= 0] = 0
    return moved


def whole_view(image: Size, canvas: Size) -> Doubles:
    """The whole image, centred in padding."""
    scale = min(canvas[0] / image[0], canvas[1] / image[1])
    return affine(
        scale, scale, (canvas[0] - scale * image[0]) / 2, (canvas[1] - scale * image[1]) / 2
    )


def training_view(
    image: Size,
    output: Size,
    canvas: Size,
    settings: ViewSettings,
    anchors: Sequence[tuple[float, float]],
    draws: Sequence[float],
    plain: bool,
) -> Doubles:
    """A scaled and rotated window on one of `anchors`, from `VIEW_DRAWS` numbers in [0, 1).

    The window leaves its anchor's centre to show less padding, but never so far that a crop could
    lose the anchor. A plain view has the middle scale, and neither stretch nor rotation.
    """
    anchor = anchors[int(draws[0] * len(anchors))]
    scale = _between(settings.scale, 0.5 if plain else draws[1]) * min(output) / min(image)
    scales = [scale * (1.0 if plain else _between(settings.stretch, d)) for d in draws[2:4]]
    angle = 0.0 if plain else math.radians(settings.rotation * (2 * draws[4] - 1))

    offset = []  # Of the anchor from the window's centre, before the rotation.
    for axis in (0, 1):
        middle = image[axis] * scales[axis] / 2
        from_middle = anchor[axis] * scales[axis] - middle
        offset.append(from_middle - _within(from_middle, middle - output[axis] / 2))

    cos, sin = math.cos(angle), math.sin(angle)
    matrix = np.eye(3)
    for axis, (p, q) in enumerate(((cos, -sin), (sin, cos))):
        in_every_crop = output[axis] - canvas[axis] / 2 - 1
        place = canvas[axis] / 2 + _within(p * offset[0] + q * offset[1], in_every_crop)
        a, b = p * scales[0], q * scales[1]
        matrix[axis] = a, b, place - a * anchor[0] - b * anchor[1]
    return matrix


def _between(bounds: tuple[float, float], share: float) -> float:
    return bounds[0] + share * (bounds[1] - bounds[0])


def _within(value: float, reach: float) -> float:
    reach = max(reach, 0.0)
    return min(max(value, -reach), reach)


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep OpenCV to the calling thread. Whole tasks share the cores better than its threads do."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(0)
    try:
        yield
    finally:
        cv2.setNumThreads(before)


def warp(image: Bytes, matrix: Doubles, canvas: Size) -> Bytes:
    """An `(H, W, 3)` image through `matrix` onto a grey canvas."""
    height, width = image.shape[:2]
    scales = [math.hypot(matrix[0, axis], matrix[1, axis]) for axis in (0, 1)]
    source: Array = image
    if min(scales) < 0.5:  # A linear warp would skip source pixels.
        small = [
            max(1, round(side * min(scale, 1.0)))
            for side, scale in zip((width, height), scales, strict=True)
        ]
        source = cv2.resize(image, small, interpolation=cv2.INTER_AREA)
        matrix = matrix @ affine(width / small[0], height / small[1])
    # OpenCV counts from pixel centres.
    centred = matrix[:2].copy()
    centred[:, 2] += (centred[:, 0] + centred[:, 1] - 1) / 2
    warped: Array = cv2.warpAffine(
        source, centred, canvas, flags=cv2.INTER_LINEAR, borderValue=GREY
    )
    return warped


def resize_nearest(image: Bytes, size: Size) -> Bytes:
    """By an index map, because OpenCV's nearest pixel differs between its versions."""
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for new, old in zip(size[::-1], image.shape, strict=False)
    )
    resized: Bytes = image[rows[:, None], columns]
    return np.ascontiguousarray(resized)
