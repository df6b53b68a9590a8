"""Generate a Cam2BEV dataset that can be learnt: four cameras look at a flat world of shapes.

python -m examples.cam2bev_scenes FOLDER
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from benchmarks.scenes import CAMERAS, CLASSES, write_scenes

WIDTH, HEIGHT = 128, 64
SAMPLES = 400
# The ground at each camera's corners, clockwise from its top left, in shares of the top view.
GROUND = {
    "front": [(1, 0), (1, 1), (0.5, 0.6), (0.5, 0.4)],
    "rear": [(0, 1), (0, 0), (0.5, 0.4), (0.5, 0.6)],
    "left": [(0, 0), (1, 0), (0.6, 0.5), (0.4, 0.5)],
    "right": [(1, 1), (0, 1), (0.4, 0.5), (0.6, 0.5)],
}


def main(folder: Path) -> None:
    size = np.array([WIDTH, HEIGHT], np.float32)
    write_scenes(folder, {"train": SAMPLES, "val": 32}, (WIDTH, HEIGHT), distinct=SAMPLES)
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32) * (size - 1)
    road, only_from_above = (CLASSES[n][2][0][::-1] for n in (0, -1))
    for file in folder.glob("data/*/bev/*.png"):
        world = np.array(cv2.imread(str(file)))
        world[(world == only_from_above).all(axis=2)] = road
        for camera in CAMERAS:
            ground = np.array(GROUND[camera], np.float32) * (size - 1)
            matrix = cv2.getPerspectiveTransform(ground, corners)
            view = cv2.warpPerspective(world, matrix, (WIDTH, HEIGHT), flags=cv2.INTER_NEAREST)
            cv2.imwrite(str(file.parents[1] / camera / file.name), view)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
