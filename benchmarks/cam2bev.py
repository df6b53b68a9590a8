"""This part times Cam2BEV's occlusion and projection at full size, without decoding PNG files."""

import statistics
import time
from collections.abc import Callable, Iterator

import numpy as np

from benchmarks.part import Row, Setup
from precomp.arrays import Bytes
from precomp.camera.occlusion import occlude
from precomp.camera.projection import project
from precomp.camera.rig import Camera, Drone, Rig

WIDTH, HEIGHT = 964, 604
RIG = Rig(
    Drone(680, 680, WIDTH / 2, HEIGHT / 2, 0, 0, 50),
    tuple(
        Camera(280, 410, WIDTH / 2, HEIGHT / 2, x, y, 1.5, yaw, 0, 0)
        for x, y, yaw in ((1.7, 0, 0), (-0.6, 0, 180), (0.5, 0.5, 90), (0.5, -0.5, -90))
    ),
)
OCCLUSION_MS, PROJECTION_MS = 20, 3

_ROAD, _TERRAIN, _BUILDING = (128, 64, 128), (152, 251, 152), (70, 70, 70)
_CAR, _TRUCK, _VEGETATION, _STATIC = (0, 0, 142), (0, 0, 70), (107, 142, 35), (0, 0, 0)


def run(setup: Setup) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    streets = [_street(rng) for _ in range(setup.scaled(40, len(RIG.cameras)))]

    def projected(n: int) -> Bytes:
        # The projection's cost depends on the rig, so any label serves as a camera's image.
        return project(RIG, [streets[n - back] for back in range(len(RIG.cameras))])

    steps: list[tuple[str, Callable[[int], Bytes], int]] = [
        ("occlusion", lambda n: occlude(RIG, streets[n]), OCCLUSION_MS),
        ("projection", projected, PROJECTION_MS),
    ]
    for name, work, budget in steps:
        spent = _median_ms(work, len(streets))
        what = f"{name} with four cameras at {WIDTH}×{HEIGHT}, over its budget of {budget} ms"
        yield Row(what, f"{spent:.1f} ms of CPU a sample", spent / budget, at_most=1)


def _street(rng: np.random.Generator) -> Bytes:
    label = np.full((HEIGHT, WIDTH, 3), _TERRAIN, np.uint8)
    label[200:400] = _ROAD
    for left in range(0, WIDTH, 200):
        label[: rng.integers(60, 160), left : left + 150] = _BUILDING
        label[-rng.integers(60, 160) :, left : left + 150] = _BUILDING
    for colour in (_CAR, _CAR, _CAR, _TRUCK, _VEGETATION, _STATIC) * 3:
        x, y = rng.integers(WIDTH - 60), rng.integers(170, 410)
        label[y : y + 25, x : x + 60] = colour
    label[280:325, 450:540] = _ROAD
    label[290:315, 468:528] = _CAR
    return label


def _median_ms(work: Callable[[int], object], samples: int) -> float:
    work(0)  # This loads the kernels and makes the rig's tables.
    seconds = []
    for n in range(samples):
        start = time.process_time()
        work(n)
        seconds.append(time.process_time() - start)
    return statistics.median(seconds) * 1e3
