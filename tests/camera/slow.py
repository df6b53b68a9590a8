"""These are seeded rigs and scenes, and both steps written one pixel at a time."""

import math

import cv2
import numpy as np

from precomp.camera.rig import Camera, Drone, Rig

ROAD, CAR, VEGETATION, HIDDEN = (128, 64, 128), (0, 0, 142), (107, 142, 35), (150, 150, 150)
TRUCK = (0, 0, 70)
WALLS = [(70, 70, 70), (102, 102, 156), TRUCK, (0, 60, 100), (0, 0, 90), (0, 0, 110), (0, 80, 100)]


def random_rig(rng):
    """The vehicle is outside the drone's image in about a third of the rigs."""
    low, high = (80, 80, 20, 14, -14, -8, 45), (140, 140, 32, 22, 14, 8, 55)
    drone = Drone(*rng.uniform(low, high).tolist())
    low, high = (15, 15, 25, 15, -2, -1, 1, -180, -5, -9), (50, 50, 35, 25, 2, 1, 3, 180, 25, 9)
    count = rng.integers(2, 6)
    return Rig(drone, tuple(Camera(*rng.uniform(low, high).tolist()) for _ in range(count)))


def random_label(rng, size, noisy):
    width, height = size
    label = np.full((height, width, 3), ROAD)
    for colour in [*WALLS, *[CAR] * 8, *[VEGETATION] * 4, (255, 0, 0), (0, 0, 0)]:
        x, y = rng.integers(width), rng.integers(height)
        label[y : y + rng.integers(1, 7), x : x + rng.integers(1, 9)] = colour
    label[height // 2 - 7 : height // 2 + 7 : 13] = (244, 35, 232)
    label[:, width // 2 - 9 : width // 2 + 9 : 17] = (244, 35, 232)
    if noisy:
        label += rng.integers(-2, 3, label.shape) * (rng.random(label.shape) < 0.1)
    return label.clip(0, 255).astype(np.uint8)


def project(rig, images):
    drone = rig.drone
    width, height = int(2 * drone.px), int(2 * drone.py)
    sx, sy = drone.fx / drone.z, drone.fy / drone.z
    ground = np.zeros((height, width, 3), np.uint8)
    for camera, image in zip(rig.cameras, images, strict=True):
        angles = np.diag(np.radians([-camera.roll, -camera.pitch, -camera.yaw]))
        roll, pitch, yaw = (cv2.Rodrigues(vector)[0] for vector in angles)
        turn = yaw @ pitch @ roll
        for v, u in np.ndindex(height, width):
            x, y = (u - width / 2) / sx + drone.x, (height / 2 - v) / sy + drone.y
            ahead, left, up = turn @ (x - camera.x, y - camera.y, -camera.z)
            column = round(camera.px - camera.fx * left / ahead)
            row = round(camera.py - camera.fy * up / ahead)
            bearing = math.atan2(height / 2 - v - drone.y * sy, u - width / 2 + drone.x * sx)
            inside = 0 <= row < image.shape[0] and 0 <= column < image.shape[1]
            facing = math.cos(bearing - math.radians(camera.yaw)) >= 0
            if inside and facing and image[row, column].any():
                ground[v, u] = image[row, column]
    return ground


def line(start, end):
    """Yield the nearest pixel at each step of the longer axis. Halves round towards the end."""
    steps = max(abs(b - a) for a, b in zip(start, end, strict=True)) or 1
    for n in range(steps + 1):
        yield tuple(
            a + (1 if b > a else -1) * ((2 * n * abs(b - a) + steps) // (2 * steps))
            for a, b in zip(start, end, strict=True)
        )


def region(label, x, y):
    alike = (abs(label - label[y, x]) <= 1).all(axis=2)
    parts = cv2.connectedComponents(alike.astype(np.uint8), connectivity=4)[1]
    return parts == parts[y, x]


def occlude(rig, label):
    drone, (height, width), label = rig.drone, label.shape[:2], label.astype(int)
    sx, sy = drone.fx / drone.z, drone.fy / drone.z
    ox, oy = int(width / 2 - drone.x * sx), int(height / 2 + drone.y * sx)
    ego = np.zeros((height, width), bool)
    if 0 < ox < width and 0 < oy < height:
        ego = region(label, ox, oy)
    label[ego] = -9
    seen = np.full_like(label, HIDDEN)
    ends = [(x, y) for y in (0, height) for x in range(width)]
    ends += [(x, y) for x in (0, width) for y in range(height)]
    for camera in rig.cameras:
        cx, cy = ox + camera.x * sx, oy - camera.y * sy
        for end in ends:
            off = math.atan2(end[1] - cy, end[0] - cx) + math.radians(camera.yaw)
            if abs(math.remainder(off, math.tau)) <= math.atan(camera.px / camera.fx):
                walk(label, seen, line((int(cx), int(cy)), end))
    seen[ego] = CAR
    return seen.astype(np.uint8)


def walk(label, seen, pixels):
    shadowed = False
    for x, y in pixels:
        if not (0 <= y < label.shape[0] and 0 <= x < label.shape[1]):
            continue
        colour = tuple(label[y, x].tolist())
        if colour in WALLS or (colour == CAR and not shadowed):
            if tuple(seen[y, x]) != colour:
                seen[region(label, x, y)] = colour
            if colour != CAR:
                return
            shadowed = True
        elif colour == VEGETATION or not shadowed:
            seen[y, x] = colour
