"""Inverse perspective mapping projects the cameras' label images onto the ground."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from precomp.arrays import Array, Bytes, Doubles, Flags, Ints
from precomp.camera.rig import Camera, Drone, Rig, checked_rgb
from precomp.errors import UsageError
from precomp.geometry import Size
from precomp.kernels.jit import kernel


def project(rig: Rig, images: Sequence[Bytes]) -> Bytes:
    """Return the ground as the cameras see it, in an RGB image of the drone's size.

    `images` has one uint8 `(H, W, 3)` RGB label image for each of the rig's cameras, before a
    palette merges its colours into classes. Later cameras cover earlier ones, except where they
    show pure black. Ground that no camera sees is black.
    """
    if len(images) != len(rig.cameras):
        raise UsageError(
            f"The rig has {len(rig.cameras)} cameras, but got {len(images)} images. Give one for "
            "each camera."
        )
    images = [checked_rgb(image, f"The image of camera {n}") for n, image in enumerate(images)]
    table = _table(rig, tuple((image.shape[1], image.shape[0]) for image in images))
    width, height = rig.drone.size
    ground = np.zeros((height, width, 3), np.uint8)
    for image, (sources, runs) in zip(images, table, strict=True):
        _paint(image.reshape(-1), sources, runs, ground.reshape(-1))
    return ground


@lru_cache(maxsize=4)
def _table(rig: Rig, sizes: tuple[Size, ...]) -> list[tuple[Array, Array]]:
    """Returns, for each camera, flat indices into its image and where on the ground they go.

    Those places are `(N, 2)` runs of flat indices, each with its start and its end.
    """
    table = []
    for camera, size in zip(rig.cameras, sizes, strict=True):
        shown = _source_pixels(_homography(rig.drone, camera), size, rig.drone.size)
        inside = (shown >= 0) & ~_behind(rig.drone, camera)
        sources = shown[inside]
        edges = np.flatnonzero(np.diff(inside.ravel(), prepend=False, append=False))
        table.append((sources.astype(np.uint32), edges.reshape(-1, 2).astype(np.uint64)))
    return table


def _source_pixels(homography: Doubles, size: Size, ground: Size) -> Ints:
    """Return the flat index of the camera's pixel that each ground pixel shows, or else -1.

    OpenCV 4 and 5 round differently near half a pixel. Warping an image of indices with the very
    call that Cam2BEV makes gives its result under either.
    """
    count = size[0] * size[1]
    numbers = np.arange(1, count + 1, dtype="<u4").view(np.uint8).reshape(size[1], size[0], 4)
    shown = np.zeros((ground[1], ground[0], 4), np.uint8)
    for channels in ([0, 1, 2], [1, 2, 3])[: 1 + (count >= 2**24)]:
        rgb = np.ascontiguousarray(numbers[..., channels])
        shown[..., channels] = cv2.warpPerspective(rgb, homography, ground, flags=cv2.INTER_NEAREST)
    return shown.view("<u4")[..., 0].astype(np.int64) - 1


def _homography(drone: Drone, camera: Camera) -> Doubles:
    """Return the 3×3 matrix from a camera's pixels to the drone's.

    Rigs of round numbers put many pixels exactly between two others, where the last bit decides.
    So the products are taken in Cam2BEV's order.
    """
    (width, height), (across, down) = drone.size, drone.scale(drone.size)
    left, top = width / 2 - drone.x * across, height / 2 + drone.y * down
    to_ground = np.array(
        [[1 / across, 0, -left / across], [0, -1 / down, top / down], [0, 0, 0], [0, 0, 1]]
    )
    # Cam2BEV turns by the roll first, which is not the inverse of the usual yaw, pitch and roll.
    tilt = _turn(-camera.pitch, 2, 0).dot(_turn(-camera.roll, 1, 2))
    ahead, leftward, up = _turn(-camera.yaw, 0, 1).dot(tilt)
    turn = np.array([-leftward, -up, ahead])
    to_camera = np.column_stack([turn, -turn.dot(np.array([camera.x, camera.y, camera.z], float))])
    lens = np.array([[camera.fx, 0, camera.px], [0, camera.fy, camera.py], [0, 0, 1]], float)
    return np.asarray(np.linalg.inv(lens.dot(to_camera).dot(to_ground)), np.float64)


def _turn(degrees: float, first: int, second: int) -> Doubles:
    """Return the 3×3 rotation that turns one axis towards another."""
    cos, sin = np.cos(np.deg2rad(degrees)), np.sin(np.deg2rad(degrees))
    matrix = np.eye(3)
    matrix[np.ix_((first, second), (first, second))] = (cos, -sin), (sin, cos)
    return matrix


def _behind(drone: Drone, camera: Camera) -> Flags:
    """Return which pixels of the drone's image lie over 90 degrees from the camera's yaw."""
    (width, height), (across, down) = drone.size, drone.scale(drone.size)
    # Cam2BEV takes bearings from the vehicle's origin, with the drone's y negated.
    x = np.arange(width) - width / 2 + drone.x * across
    y = height / 2 - np.arange(height)[:, None] - drone.y * down
    away = np.abs(np.rad2deg(np.arctan2(y, x)) - camera.yaw)
    return np.asarray((away > 90) & (away < 270))


@kernel
def _paint(image: Bytes, sources: Array, runs: Array, ground: Bytes) -> None:
    # Unsigned indices spare numba its check for negative ones.
    n, one, two, three = np.uint64(0), np.uint64(1), np.uint64(2), np.uint64(3)
    for run in runs:
        target = run[0] * three
        for _ in range(run[1] - run[0]):
            source = sources[n] * three
            red, green, blue = image[source], image[source + one], image[source + two]
            if red | green | blue:
                ground[target], ground[target + one], ground[target + two] = red, green, blue
            n, target = n + one, target + three
