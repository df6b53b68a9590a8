"""A sample holds annotations in its source image, and a scene holds them in one view."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from precomp.arrays import Array, Bytes, Doubles, Flags, Floats

if TYPE_CHECKING:
    from precomp.images.photos import Photo
    from precomp.sources.record import Record, Subject


class PixelsNeeded(BaseException):
    """A photo must be decoded after all. This passes a target's own `except Exception`."""


@dataclass
class Sample:
    """A sample is a decoded image, with its annotations in that image's pixels."""

    record: "Record"
    size: tuple[int, int]
    photo: "Photo | None"
    images: dict[str, Any]
    """These annotations cover the whole image."""
    objects: dict[str, Array] = field(default_factory=dict)
    """Row `n` of each of these is the same object."""
    usable: Flags | None = None
    """A kind sets this to leave objects out, which then go from every array of `objects`."""
    subject: "Subject | None" = None

    @property
    def labelled_size(self) -> tuple[int, int]:
        """Return the width and height that the source's own labels refer to."""
        return self.record.size or self.size


def label_scale(record: "Record", size: tuple[int, int]) -> tuple[float, float]:
    """Return the factors from a record's coordinates to those of an image of `size`."""
    width, height = (1, 1) if record.in_shares else record.size or size
    return size[0] / width, size[1] / height


@dataclass(frozen=True)
class Scene:
    """A scene is one view of one sample. What the recipe does not read is None or empty."""

    file: str
    image_id: int | str | None
    canvas: tuple[int, int]
    """This is the stored width and height."""
    to_source: Doubles
    """This 3×3 matrix takes the canvas's coordinates to the source image's."""
    pixels: Bytes | None = None
    """The photo is `(H, W, 3)`, and already warped."""
    keypoints: Floats = field(default_factory=lambda: np.zeros((0, 0, 3), np.float32))
    """Keypoints are `(people, joints, 3)` on the canvas."""
    boxes: Floats = field(default_factory=lambda: np.zeros((0, 5), np.float32))
    """Boxes are `(N, 5)` rows of `x1, y1, x2, y2, class` on the canvas, and not clipped to it."""
    ignore_boxes: Floats = field(default_factory=lambda: np.zeros((0, 5), np.float32))
    """Where images are stored once, these boxes are crowds and other regions not to learn from."""
    masks: Array | None = None
    """This object array has a `Mask` for each box."""
    class_id: Array | None = None
    labels: Bytes | None = None
    """The label map has `(H, W)` class ids."""
    inputs: Bytes | None = None
    """The cameras have `(cameras, H, W)` class ids."""
    ignored: Bytes | None = None
    """This `(h, w)` mask covers the source image, and is not 0 where nothing is to be learned."""


class SceneWithoutPixels(Scene):
    """Targets are rendered from this where a dataset's stored pixels are reused."""

    def __getattribute__(self, name: str) -> Any:
        if name == "pixels":
            raise PixelsNeeded
        return super().__getattribute__(name)
