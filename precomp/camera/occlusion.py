"""Occlusion greys out the parts of a bird's-eye label that no camera on the vehicle sees."""

from functools import lru_cache

import numpy as np

from precomp.arrays import Bytes, Doubles, Flags, Ints
from precomp.camera.rig import Camera, Rig, checked_rgb
from precomp.kernels.jit import kernel

OCCLUDED = 150, 150, 150

# A pixel's class is its colour's place here, or `_FLAT` for any other colour.
_COLOURS = (
    OCCLUDED,
    (107, 142, 35),  # vegetation
    (0, 0, 142),  # car
    (70, 70, 70),  # building
    (102, 102, 156),  # wall
    (0, 0, 70),  # truck
    (0, 60, 100),  # bus
    (0, 0, 90),  # caravan
    (0, 0, 110),  # trailer
    (0, 80, 100),  # train
)
_PACKED = tuple(red | green << 8 | blue << 16 for red, green, blue in _COLOURS)
_FLAT, _VEGETATION, _CAR = range(3)
_EGO = 64  # The vehicle itself blocks nothing, and is shown as a car.
_FILLED = 128  # This is added to the class of each pixel of an object that has been seen.
_OWN_COLOUR = 255


def occlude(rig: Rig, label: Bytes) -> Bytes:
    """Return a uint8 `(H, W, 3)` RGB label from above, with what no camera sees as `OCCLUDED`.

    The label has Cam2BEV's source colours, before a palette merges them into classes. Buildings,
    walls and large vehicles hide all that is behind them. A car hides all but those and
    vegetation. An object that blocks a ray is seen whole.
    """
    label = checked_rgb(label, "A bird's-eye label")
    height, width = label.shape[:2]
    ego, rays = _rays(rig, (width, height))
    seen = np.empty_like(label)
    _cast(label, *ego, rays, seen)
    return seen


@lru_cache(maxsize=8)
def _rays(rig: Rig, size: tuple[int, int]) -> tuple[tuple[int, int], Ints]:
    """Return the pixel of the vehicle's origin, and `(N, 4)` rays as `x0, y0, x1, y1`."""
    (width, height), (across, down) = size, rig.drone.scale(size)
    # Cam2BEV uses the horizontal scale on both axes here.
    ego = int(width / 2 - rig.drone.x * across), int(height / 2 + rig.drone.y * across)
    border = np.array(
        [(x, y) for y in (0, height) for x in range(width)]
        + [(x, y) for x in (0, width) for y in range(height)]
    )
    rays = []
    for camera in rig.cameras:
        x, y = ego[0] + camera.x * across, ego[1] - camera.y * down
        bearings = np.arctan2(border[:, 1] - y, border[:, 0] - x) * 180 / np.pi
        ends = border[_in_view(camera, bearings)]
        rays.append(np.hstack([np.full_like(ends, (int(x), int(y))), ends]))
    return ego, np.concatenate(rays)


def _in_view(camera: Camera, bearings: Doubles) -> Flags:
    """Return which bearings a camera sees. They are in degrees, clockwise in the image."""
    first, last = -camera.yaw - camera.half_view, -camera.yaw + camera.half_view
    # As in Cam2BEV, each end wraps one way only, so a yaw such as 270 sees too much.
    if first < -180:
        first %= 180
    if last > 180:
        last %= -180
    after, before = bearings >= first, bearings <= last
    return np.asarray(after | before if first > last else after & before)


@kernel
def _cast(label: Bytes, ego_x: int, ego_y: int, rays: Ints, seen: Bytes) -> None:
    """Write what the rays see of `label` into `seen`."""
    # Scratch space is two bytes a pixel, since mapping fresh memory can cost as much as the rays.
    height, width = label.shape[:2]
    classes = _classify(label)
    shown = np.zeros((height, width), np.uint8)  # A place in `_COLOURS`, or `_OWN_COLOUR`.
    if 0 < ego_x < width and 0 < ego_y < height:
        _fill(label, classes, ego_x, ego_y, shown, _CAR)
        for y in range(height):
            for x in range(width):
                classes[y, x] = _EGO + _FILLED if shown[y, x] else classes[y, x]

    for ray in rays:
        # This is Bresenham's line, with scikit-image's choices at ties.
        x, y = ray[0], ray[1]
        run, rise = ray[2] - x, ray[3] - y
        step_x, step_y = np.sign(run), np.sign(rise)
        major, minor = max(abs(run), abs(rise)), min(abs(run), abs(rise))
        major_x, major_y = (step_x, 0) if abs(run) > abs(rise) else (0, step_y)
        error, shadowed = 2 * minor - major, False
        for _ in range(major + 1):
            if 0 <= x < width and 0 <= y < height:
                at = np.uint64(y), np.uint64(x)
                kind = classes[at] & ~_FILLED
                if kind <= _VEGETATION:
                    if kind == _VEGETATION or not shadowed:
                        shown[at] = _OWN_COLOUR
                elif kind != _EGO and not (kind == _CAR and shadowed):
                    if classes[at] < _FILLED:
                        _fill(label, classes, x, y, shown, kind)
                    if kind != _CAR:
                        break
                    shadowed = True
            diagonal = error >= 0
            x += step_x if diagonal else major_x
            y += step_y if diagonal else major_y
            error += 2 * (minor - major) if diagonal else 2 * minor
    _paint(label.reshape(-1), shown.reshape(-1), seen.reshape(-1))


@kernel
def _classify(label: Bytes) -> Bytes:
    """Return the class of each pixel, as `(H, W)`."""
    values = label.reshape(-1)
    classes = np.empty(len(values) // 3, np.uint8)
    previous, kind = -1, _FLAT
    for n in range(len(classes)):
        colour = int(values[3 * n] + 256 * values[3 * n + 1] + 65536 * values[3 * n + 2])
        if colour != previous:
            previous, kind = colour, _FLAT
            for place in range(len(_PACKED)):
                if colour == _PACKED[place]:
                    kind = place
        classes[n] = kind
    return classes.reshape(label.shape[:2])


@kernel
def _paint(label: Bytes, shown: Bytes, seen: Bytes) -> None:
    """Write the colour of each pixel into `seen`. All three arrays are flat."""
    for n in range(len(shown)):
        if shown[n] == _OWN_COLOUR:
            red, green, blue = label[3 * n], label[3 * n + 1], label[3 * n + 2]
        else:
            red, green, blue = _COLOURS[shown[n]]
        seen[3 * n], seen[3 * n + 1], seen[3 * n + 2] = red, green, blue


@kernel
def _fill(label: Bytes, classes: Bytes, x: int, y: int, shown: Bytes, kind: int) -> None:
    """Show the object at a pixel as `kind`, one run of a row at a time, and marks it filled.

    An object is a 4-connected region whose every channel is within 1 of that pixel's.
    """
    height, width = classes.shape
    red, green, blue = label[y, x].astype(np.int64)

    def belongs(column: int, row: int) -> bool:
        v, u = np.uint64(row), np.uint64(column)
        return bool(
            classes[v, u] < _FILLED
            and abs(label[v, u, 0] - red) <= 1
            and abs(label[v, u, 1] - green) <= 1
            and abs(label[v, u, 2] - blue) <= 1
        )

    starts = [(x, y)]
    while starts:
        left, y = starts.pop()
        if classes[y, left] >= _FILLED:
            continue
        right = left + 1
        while left > 0 and belongs(left - 1, y):
            left -= 1
        while right < width and belongs(right, y):
            right += 1
        for x in range(left, right):
            classes[y, x] |= _FILLED
            shown[y, x] = kind
        for row in (y - 1, y + 1):
            if 0 <= row < height:
                in_run = False
                for x in range(left, right):
                    inside = belongs(x, row)
                    if inside and not in_run:
                        starts.append((x, row))
                    in_run = inside
