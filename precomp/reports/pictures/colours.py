"""This module chooses the colours of sides, classes and directions."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from PIL import ImageColor

from precomp.arrays import Array, Bytes
from precomp.skeletons.pairs import swapped_pairs
from precomp.skeletons.sides import UnclearSides, left_first, mirror_partners

Colour = tuple[int, ...]
Legend = dict[tuple[str, Colour | None], None]
"""A legend is an ordered set of words with their colours."""

# Blue and orange stay apart for colour-blind readers.
LEFT: Colour = (0, 200, 255)
RIGHT: Colour = (255, 140, 0)
MIDDLE: Colour = (255, 255, 255)
MASKED: Colour = (255, 0, 200)
PAPER: Colour = (24, 24, 28)
INK: Colour = (232, 232, 236)
FAINT: Colour = (160, 160, 170)

_FIRST = (
    "#6f8fb8 #ff4040 #3ddc55 #ffe030 #b060ff #20e0e8 #ff9020 #ff70d0 #3868ff #b8f060 "
    "#a86a38 #10a090 #ffc8b0 #d8c0ff #c02070 #909000 #b0ffe0 #f8f8f8 #207830 #6a30b0"
)


@cache
def palette() -> Bytes:
    """Return `(256, 3)`. After twenty chosen colours, hues lie a golden angle apart."""
    numbers = np.arange(256)
    hsv = np.stack(
        [numbers * 137.508 % 360 / 2, 230 - numbers % 3 * 55, 255 - numbers % 2 * 45], -1
    )
    colours = np.array(cv2.cvtColor(hsv[None].astype(np.uint8), cv2.COLOR_HSV2RGB)[0], np.uint8)
    first = [ImageColor.getrgb(name) for name in _FIRST.split()]
    colours[: len(first)] = first
    colours.flags.writeable = False
    return colours


def class_colour(number: int) -> Colour:
    return tuple(palette()[number % 256].tolist())


def joint_colours(
    joints: Sequence[str], flip_pairs: Sequence[Sequence[int]]
) -> tuple[list[Colour], Legend]:
    """Colour joints by the sides in their names, and not by the flip, so a wrong flip shows."""
    colours = [
        LEFT if "left" in name else RIGHT if "right" in name else MIDDLE
        for name in map(str.lower, joints)
    ]
    words = "the subject's own left", "its right"
    try:
        pairs: Sequence[Sequence[int]] = swapped_pairs(mirror_partners(joints))
    except UnclearSides:
        pairs = flip_pairs
        if set(colours) == {MIDDLE}:
            words = "one of a flip pair", "the other"
    for a, b in pairs:
        first = left_first(joints[a], joints[b])
        colours[a], colours[b] = (LEFT, RIGHT) if first else (RIGHT, LEFT)
    if set(colours) == {MIDDLE}:
        return [class_colour(n + 1) for n in range(len(joints))], {}
    return colours, dict.fromkeys(zip(words, (LEFT, RIGHT), strict=True))


def direction_colours(x: Array, y: Array) -> Array:
    """Return the hues of vectors, given their `(H, W)` components. Red points right."""
    hue = np.degrees(np.arctan2(y, x)) % 360
    hsv = np.dstack([hue, np.full_like(hue, 0.85), np.full_like(hue, 255)]).astype(np.float32)
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)


def ink_on(colour: Colour) -> Colour:
    """Return black or white, whichever is legible on `colour`."""
    return (0, 0, 0) if np.dot(colour, (0.3, 0.59, 0.11)) > 120 else (255, 255, 255)
