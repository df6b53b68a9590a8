"""This module draws stick figures with COCO's 17 joints on cluttered backgrounds.

Figures face the viewer, and a limb's colour shows its kind but not its side. So a mirrored picture
is as likely as the original, and a network must tell left from right by the body's shape.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from precomp.arrays import Bytes, Doubles

_PARTS = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
JOINTS = ("nose", *(f"{side}_{part}" for part in _PARTS for side in ("left", "right")))

_NOSE, _EYE, _EAR, _SHOULDER, _ELBOW, _WRIST, _HIP, _KNEE, _ANKLE = 0, 1, 3, 5, 7, 9, 11, 13, 15
# The left joint's number, whose partner is the next. Then the limb's thickness and colour.
_BONES = (
    (_HIP, _KNEE, 0.065, (40, 70, 210)),
    (_KNEE, _ANKLE, 0.05, (40, 200, 220)),
    (_SHOULDER, _ELBOW, 0.05, (220, 50, 50)),
    (_ELBOW, _WRIST, 0.04, (245, 200, 40)),
)
LIMBS = (
    *((a + side, b + side) for a, b, _, _ in _BONES for side in (0, 1)),
    *((a + side, b + side) for a, b in ((_SHOULDER, _HIP), (_EYE, _EAR)) for side in (0, 1)),
    *((_NOSE, _EYE + side) for side in (0, 1)),
    (_SHOULDER, _SHOULDER + 1),
    (_HIP, _HIP + 1),
)

_FRACTION_BITS = 4


@dataclass(frozen=True)
class Figure:
    joints: Doubles
    """These are `(17, 2)` pixel indices, as COCO has them."""
    height: float


def random_figure(random: np.random.Generator, x: float, y: float, height: float) -> Figure:
    """Return a figure in a random pose, with the middle of its hips at `x, y`."""
    joints = np.zeros((len(JOINTS), 2))
    joints[_NOSE] = random.uniform(-0.015, 0.015), -0.42
    for side, outward in enumerate((1, -1)):  # Its left is the viewer's right.
        joints[_EYE + side] = joints[_NOSE] + (0.032 * outward, -0.035)
        joints[_EAR + side] = 0.08 * outward, -0.44
        joints[_SHOULDER + side] = 0.11 * outward, -0.31
        joints[_HIP + side] = 0.07 * outward, 0
        arm, leg = random.uniform(15, 150), random.uniform(0, 45)
        for start, end, length, degrees in (
            (_SHOULDER, _ELBOW, 0.17, arm),
            (_ELBOW, _WRIST, 0.16, arm + random.uniform(-50, 70)),
            (_HIP, _KNEE, 0.22, leg),
            (_KNEE, _ANKLE, 0.22, leg + random.uniform(-45, 10)),
        ):
            angle = math.radians(degrees)  # From straight down.
            way = np.array([outward * math.sin(angle), math.cos(angle)])
            joints[end + side] = joints[start + side] + length * way
    lean = random.uniform(-0.3, 0.3)
    turn = np.array([[math.cos(lean), math.sin(lean)], [-math.sin(lean), math.cos(lean)]])
    return Figure(np.round(joints @ turn * height + (x, y), 2), height)


def background(random: np.random.Generator, width: int, height: int) -> Bytes:
    coarse = random.uniform(70, 170, (3, 4, 1)) + random.uniform(-25, 25, (3, 4, 3))
    picture = np.empty((height, width, 3), np.uint8)
    cv2.resize(coarse.astype(np.uint8), (width, height), picture, interpolation=cv2.INTER_CUBIC)
    for _ in range(14):
        corners = random.uniform(0, 1, 2) * (width, height) + random.uniform(-70, 70, (3, 2))
        _fill(picture, corners, (random.uniform(60, 180) + random.uniform(-30, 30, 3)).tolist())
    return picture


def draw_figure(picture: Bytes, figure: Figure, shade: float | None = None) -> None:
    """Draw a figure in its colours times `shade`, or without one in the value 1, for a mask."""

    def paint(colour: Sequence[float]) -> list[float]:
        return [1] if shade is None else [min(value * shade, 255) for value in colour]

    def dot(centre: Doubles, radius: float, colour: Sequence[float]) -> None:
        size = round(radius * figure.height * 2**_FRACTION_BITS)
        cv2.circle(picture, _fixed(centre), size, paint(colour), -1, cv2.LINE_AA, _FRACTION_BITS)

    joints = figure.joints
    _fill(picture, joints[[_SHOULDER, _SHOULDER + 1, _HIP + 1, _HIP]], paint((50, 170, 80)))
    dot(joints[_EAR : _EAR + 2].mean(axis=0), 0.08, (240, 200, 170))
    dot(joints[_NOSE], 0.014, (200, 60, 120))
    for side in (0, 1):
        dot(joints[_EAR + side], 0.018, (150, 90, 50))
        dot(joints[_EYE + side], 0.014, (20, 20, 20))
        for start, end, thickness, colour in _BONES:
            ends = _fixed(joints[start + side]), _fixed(joints[end + side])
            pixels = max(1, round(thickness * figure.height))
            cv2.line(picture, *ends, paint(colour), pixels, cv2.LINE_AA, _FRACTION_BITS)
        dot(joints[_WRIST + side], 0.03, (250, 250, 250))
        dot(joints[_ANKLE + side], 0.035, (130, 40, 170))


def _fixed(point: Doubles) -> list[int]:
    return [round(value * 2**_FRACTION_BITS) for value in point]


def _fill(picture: Bytes, corners: Doubles, colour: Sequence[float]) -> None:
    points = np.array([_fixed(corner) for corner in corners], np.int32)
    cv2.fillConvexPoly(picture, points, colour, cv2.LINE_AA, _FRACTION_BITS)
