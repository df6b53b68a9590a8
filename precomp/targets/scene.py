"""What targets are rendered from, and what a target is."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from precomp.arrays import Array, Bytes, Doubles, Floats
from precomp.errors import UsageError
from precomp_schemas.manifest import StoredField


@dataclass(frozen=True)
class Scene:
    """One view of one sample. What the recipe does not read is None or empty."""

    file: str
    image_id: int | str | None
    canvas: tuple[int, int]
    """Width and height."""
    to_source: Doubles
    """3×3, from the canvas's coordinates to the source image's."""
    pixels: Bytes | None
    """`(H, W, 3)`, already warped."""
    keypoints: Floats
    """`(people, joints, 3)` on the canvas."""
    boxes: Floats
    """`(N, 5)` rows of `x1, y1, x2, y2, class` on the canvas, and not clipped to it."""
    labels: Bytes | None
    """`(H, W)` class ids."""
    inputs: Bytes | None
    """`(cameras, H, W)` class ids."""
    ignored: Bytes | None
    """`(h, w)` over the source image: not 0 where nothing is to be learned."""


class Target(Protocol):
    @property
    def field(self) -> StoredField:
        """How the result is stored, cropped and flipped."""

    def render(self, scene: Scene) -> Array: ...


def checked_keypoints(keypoints: Array) -> Floats:
    """Keypoints that a kernel can safely take."""
    people = np.ascontiguousarray(keypoints, np.float32)
    if people.ndim != 3 or people.shape[2] != 3:
        raise UsageError(f"keypoints must be (people, joints, 3), not {people.shape}.")
    if not np.isfinite(people).all():
        raise UsageError("keypoints must be finite. Give unlabelled joints as 0, 0, 0.")
    return people


def map_shape(size: tuple[int, int], stride: int) -> tuple[int, int]:
    """The rows and columns of cells in an image of (width, height)."""
    if stride < 1 or size[0] % stride or size[1] % stride:
        raise UsageError(f"The size {size} must be a multiple of the stride, {stride}.")
    return size[1] // stride, size[0] // stride
