"""A view is an affine matrix, which is drawn here and moves an image with its labels.

Coordinates are continuous: pixel `i` covers `[i, i + 1)`. Matrices are 3×3, and sizes are
(width, height).
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import NormalDist

import cv2
import numpy as np

from precomp.arrays import Array, Bytes, Doubles, Floats
from precomp_schemas.recipe import Recipe, ViewSettings

Size = tuple[int, int]
Box = tuple[float, float, float, float]
"""A box is x, y, width and height."""

GREY = (128, 128, 128)
VIEW_DRAWS = 8
"""A training view takes this many random numbers."""

_SUBPIXELS = 1024


def affine(scale_x: float, scale_y: float, shift_x: float = 0.0, shift_y: float = 0.0) -> Doubles:
    return np.array([[scale_x, 0.0, shift_x], [0.0, scale_y, shift_y], [0.0, 0.0, 1.0]])


def inverse(matrix: Doubles) -> Doubles:
    (a, b, x), (c, d, y) = matrix[:2].tolist()
    det = a * d - b * c
    a, b, c, d = d / det, -b / det, -c / det, a / det
    return np.array([[a, b, -a * x - b * y], [c, d, -c * x - d * y], [0.0, 0.0, 1.0]])


def move_keypoints(keypoints: Array, matrix: Doubles) -> Floats:
    """Move `(..., 3)` rows of `x, y, v` through `matrix`. Unlabelled rows become zero.

    Results lie on a grid of 1/1024 pixel, where cropping and mirroring are exact in float32.
    """
    moved = np.empty(keypoints.shape, np.float32)
    points = keypoints[..., :2] @ matrix[:2, :2].T + matrix[:2, 2]
    moved[..., :2] = np.rint(points * _SUBPIXELS) / _SUBPIXELS
    moved[..., 2] = keypoints[..., 2]
    moved[keypoints[..., 2] <= 0] = 0
    return moved


def whole_view(image: Size, canvas: Size, short_side: int | None = None) -> Doubles:
    """Return the matrix that centres the whole image in padding, with its edges on whole pixels.

    The image is as large as fits, but with a short side of at most `short_side`.
    """
    scale = min(canvas[0] / image[0], canvas[1] / image[1], (short_side or math.inf) / min(image))
    width, height = (max(1, round(side * scale)) for side in image)
    left, top = (canvas[0] - width) // 2, (canvas[1] - height) // 2
    return affine(width / image[0], height / image[1], left, top)


def centre_crop(image: Size, canvas: Size) -> Doubles:
    """Return the matrix that fills the canvas with the image's middle, cut on whole pixels."""
    scale = max(canvas[0] / image[0], canvas[1] / image[1])
    kept = [max(1, round(side / scale)) for side in canvas]
    left, top = ((side - part) // 2 for side, part in zip(image, kept, strict=True))
    return affine(canvas[0] / kept[0], canvas[1] / kept[1]) @ affine(1, 1, -left, -top)


def move_boxes(boxes: Array, matrix: Doubles) -> Floats:
    """Return upright boxes around the moved corners of `(N, 5)` rows of `x1, y1, x2, y2, class`."""
    if not len(boxes):
        return np.empty((0, 5), np.float32)
    corners = boxes[:, [[0, 1], [2, 1], [0, 3], [2, 3]]] @ matrix[:2, :2].T + matrix[:2, 2]
    corners = np.rint(corners * _SUBPIXELS) / _SUBPIXELS
    return np.hstack([corners.min(axis=1), corners.max(axis=1), boxes[:, 4:]]).astype(np.float32)


@dataclass(frozen=True)
class Draw:
    """A draw holds what is random about a view. The default changes nothing."""

    scale: float = 1.0
    stretch: tuple[float, float] = (1.0, 1.0)
    angle: float = 0.0
    choice: float = 0.0
    """This number in [0, 1) chooses a person."""
    place: tuple[float, float] = (0.5, 0.5)
    """The view lies on this point, in shares of the image's sides."""
    shift: tuple[float, float] = (0.0, 0.0)
    """A person's window moves by these shares of its sides before `scale`."""


def draw_view(settings: ViewSettings, draws: Sequence[float], plain: bool) -> Draw:
    """Return a draw from `VIEW_DRAWS` numbers in [0, 1). A plain view has only the middle scale."""
    if plain:
        return Draw(quantile(settings.scale, 0.5), choice=draws[0])
    angles, truncate = (-settings.rotation, settings.rotation), settings.truncate
    degrees = quantile(angles, draws[4], settings.rotation_sigma, truncate)
    return Draw(
        quantile(settings.scale, draws[1], settings.scale_sigma, truncate),
        (quantile(settings.stretch, draws[2]), quantile(settings.stretch, draws[3])),
        math.radians(degrees) if draws[5] < settings.rotation_share else 0.0,
        draws[0],
        (draws[6], draws[7]),
    )


def person_view(
    box: Box, padding: float, output: Size, canvas: Size, draw: Draw, inset: int = 0
) -> Doubles:
    """Return the matrix that centres the box, grown by `padding`, the draw and the aspect.

    That window fills the output, but for `inset` pixels of each side's length.
    """
    x, y, width, height = box
    scale = min(output[0] / width, output[1] / height) / (padding * draw.scale)
    cos, sin = math.cos(draw.angle), math.sin(draw.angle)
    across, down = (1 - inset / side for side in output)
    left, top = (canvas[n] / 2 - draw.shift[n] * output[n] / draw.scale for n in (0, 1))
    turn = np.array([[cos * across, -sin * across, left], [sin * down, cos * down, top], [0, 0, 1]])
    zoom = affine(scale * draw.stretch[0], scale * draw.stretch[1])
    matrix: Doubles = turn @ zoom @ affine(1, 1, -x - width / 2, -y - height / 2)
    return matrix


def window_view(
    image: Size,
    output: Size,
    canvas: Size,
    fit: str,
    anchors: Sequence[tuple[float, float]],
    draw: Draw,
) -> Doubles:
    """Return the matrix of a scaled and rotated window on one of `anchors`, or else on any point.

    The window leaves its anchor's centre to show less padding, but never so far that a crop could
    lose the anchor. The scale is that of the image's `fit` side, short or long, over the output's.
    """
    anchor = draw.place[0] * image[0], draw.place[1] * image[1]
    if anchors:
        anchor = anchors[int(draw.choice * len(anchors))]
    whole = min(output[0] / image[0], output[1] / image[1])
    scale = draw.scale * (whole if fit == "long" else min(output) / min(image))
    scales = [scale * stretch for stretch in draw.stretch]

    offset = []  # Of the anchor from the window's centre, before the rotation.
    for axis in (0, 1):
        middle = image[axis] * scales[axis] / 2
        from_middle = anchor[axis] * scales[axis] - middle
        offset.append(from_middle - _within(from_middle, middle - output[axis] / 2))

    cos, sin = math.cos(draw.angle), math.sin(draw.angle)
    matrix = np.eye(3)
    for axis, (p, q) in enumerate(((cos, -sin), (sin, cos))):
        in_every_crop = output[axis] - canvas[axis] / 2 - 1
        place = canvas[axis] / 2 + _within(p * offset[0] + q * offset[1], in_every_crop)
        a, b = p * scales[0], q * scales[1]
        matrix[axis] = a, b, place - a * anchor[0] - b * anchor[1]
    return matrix


def largest_scale(
    recipe: Recipe, image: Size, output: Size, canvas: Size, boxes: Sequence[Box]
) -> float:
    """Return the most that any training view enlarges the image, along either axis."""
    view = recipe.view
    stretch = (max(view.stretch[1], 1.0),) * 2
    if view.half_body:  # Half of a body may be of any size.
        return math.inf
    if view.fit == "crop":
        views = [centre_crop(image, canvas)]
    elif boxes and recipe.person:
        draw = Draw(1.0 if view.fresh else view.scale[0], stretch)
        views = [person_view(box, recipe.person.padding, output, canvas, draw) for box in boxes]
    else:
        views = [window_view(image, output, canvas, view.fit, (), Draw(view.scale[1], stretch))]
    return float(max(max(each[0, 0], each[1, 1]) for each in views))


def quantile(
    bounds: tuple[float, float], share: float, sigma: float = 0.0, truncate: bool = False
) -> float:
    """Return a quantile of the uniform distribution or, with a `sigma`, of a normal one.

    The normal one lies about the middle of `bounds`, and is clipped to them or truncated at them.
    """
    low, high = bounds
    if not sigma:
        return low + share * (high - low)
    normal = NormalDist((low + high) / 2, sigma)
    if truncate:
        share = 0.5 + (share - 0.5) * (1 - 2 * normal.cdf(low))
    return min(max(normal.inv_cdf(min(max(share, 1e-12), 1 - 1e-16)), low), high)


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


def shrinking(image: Size, matrix: Doubles) -> tuple[Size, Doubles]:
    """Return the image's size and matrix after an area filter, if a warp would skip pixels."""
    scales = [math.hypot(matrix[0, axis], matrix[1, axis]) for axis in (0, 1)]
    if min(scales) >= 0.5:
        return image, matrix
    width, height = (
        max(1, round(side * min(scale, 1.0))) for side, scale in zip(image, scales, strict=True)
    )
    return (width, height), matrix @ affine(image[0] / width, image[1] / height)


def warp(image: Bytes, matrix: Doubles, canvas: Size, padding: Sequence[int] = GREY) -> Bytes:
    """Warp an `(H, W, 3)` image through `matrix` onto a canvas. This needs no numba."""
    whole = image.shape[1], image.shape[0]
    size, matrix = shrinking(whole, matrix)
    source = image if size == whole else cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    # OpenCV counts from pixel centres.
    centred = matrix[:2].copy()
    centred[:, 2] += (centred[:, 0] + centred[:, 1] - 1) / 2
    warped: Array = cv2.warpAffine(
        source, centred, canvas, flags=cv2.INTER_LINEAR, borderValue=padding
    )
    return warped


def resize_nearest(image: Bytes, size: Size) -> Bytes:
    """Resize by an index map, because OpenCV's nearest pixel differs between its versions."""
    if image.shape[1::-1] == size:
        return image
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for new, old in zip(size[::-1], image.shape, strict=False)
    )
    resized: Bytes = image[rows[:, None], columns]
    return np.ascontiguousarray(resized)
