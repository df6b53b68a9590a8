"""A rig is the calibration of a vehicle's cameras, and of the drone that looks down on it."""

import math

import numpy as np
from msgspec import Struct

from precomp.arrays import Bytes
from precomp.errors import UsageError

HOMOGRAPHY = "homography"
"""Cam2BEV gives this name to an input that has been projected onto the ground."""

MAX_SIDE = 16384
"""This limits a side of the drone's image, and a camera's distance from its centre, in pixels."""


class Calibration(Struct, frozen=True, rename={"x": "XCam", "y": "YCam", "z": "ZCam"}):
    """A pinhole camera has focal lengths and a principal point in pixels, and a place in metres.

    The vehicle's frame has x forward, y left and z up. Encoded keys are those of a camera file.
    """

    fx: float
    fy: float
    px: float
    py: float
    x: float
    y: float
    z: float

    def __post_init__(self) -> None:
        for field, key in zip(self.__struct_fields__, self.__struct_encode_fields__, strict=True):
            value = getattr(self, field)
            if not math.isfinite(value):
                raise UsageError(f"{key} must be a finite number, not {value}.")
            if value <= 0 and field in ("fx", "fy", "px", "py", "z"):
                raise UsageError(f"{key} must be above 0, not {value:g}.")

    def fits(self, size: tuple[int, int], slack: float = 0.2) -> bool:
        """Return whether the principal point is near the middle of an image of this size.

        `slack` is a share of each side. The default catches images that were halved or doubled.
        """
        return max(abs(self.px / size[0] - 0.5), abs(self.py / size[1] - 0.5)) <= slack


class Camera(Calibration, frozen=True):
    """A camera on the vehicle also has angles, in degrees."""

    yaw: float
    pitch: float
    roll: float

    @property
    def half_view(self) -> float:
        """Return how many degrees the camera sees to either side."""
        return float(np.arctan(self.px / self.fx) * 180 / np.pi)


class Drone(Calibration, frozen=True):
    """The drone looks straight down. In its image, the vehicle's x points right and y up."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(0.5 <= half <= MAX_SIDE / 2 for half in (self.px, self.py)):
            raise UsageError(
                f"px and py make an image of {2 * self.px:g}x{2 * self.py:g}, and each side must "
                f"have 1 to {MAX_SIDE} pixels."
            )
        if not self.is_near(0, 0):
            raise UsageError(
                f"XCam and YCam put the drone over {MAX_SIDE} pixels from the vehicle. They must "
                "be in metres."
            )

    @property
    def size(self) -> tuple[int, int]:
        """Return the width and height of the drone's image."""
        return int(2 * self.px), int(2 * self.py)

    def scale(self, size: tuple[int, int]) -> tuple[float, float]:
        """Return the pixels a metre, across and down, in an image of this width and height."""
        # The size cancels out, but for the last bit, which decides how Cam2BEV truncates a place.
        width, height = size
        return width / (width / self.fx * self.z), height / (height / self.fy * self.z)

    def is_near(self, x: float, y: float) -> bool:
        """Return whether a place on the ground is within `MAX_SIDE` of the image's centre."""
        metres = max(abs(x - self.x), abs(y - self.y))
        return metres * max(self.fx, self.fy) / self.z <= MAX_SIDE


class Rig(Struct, frozen=True):
    """A rig is a small value that can be hashed, pickled and saved as JSON. It holds no tables.

    The order of `cameras` matters: in a projection, later ones cover earlier ones.
    """

    drone: Drone
    cameras: tuple[Camera, ...]

    def __post_init__(self) -> None:
        if not self.cameras:
            raise UsageError("A rig needs at least one camera.")
        for camera in self.cameras:
            check_distance(self.drone, camera)


def check_distance(drone: Drone, camera: Camera) -> None:
    """Refuse a camera so far away that its rays would take very long to reach the image."""
    if not drone.is_near(camera.x, camera.y):
        raise UsageError(
            f"XCam and YCam put the camera over {MAX_SIDE} pixels from the centre of the drone's "
            "image. They must be in metres."
        )


def checked_rgb(image: Bytes, what: str) -> Bytes:
    """Return a contiguous uint8 `(H, W, 3)` image, which a kernel can read without checks."""
    image = np.asarray(image)
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise UsageError(f"{what} must be uint8 (H, W, 3) RGB, not {image.dtype} {image.shape}.")
    return np.ascontiguousarray(image)
