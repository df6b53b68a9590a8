"""The peaks of heatmaps, to a fraction of a cell."""

import math
from typing import Any

import numpy as np

from precomp.arrays import Floats
from precomp.errors import UsageError, whole_number
from precomp.jit import kernel
from precomp.targets.checks import checked_maps


def decode(heatmaps: Any, *, stride: int, background: bool = False) -> Floats:
    """The highest peak of each map in `(B, joints + background, rows, columns)`.

    Returns `(B, joints, 3)`: x and y in input pixels, and the highest cell's value as the score.
    The place is exact for a Gaussian whose centre is inside the image. Cells that are not finite
    are passed over.
    """
    maps, joints = checked_heatmaps(heatmaps, background)
    keypoints = np.zeros((len(maps), joints, 3), np.float32)
    _highest(maps, whole_number("stride", stride, 1), keypoints)
    return keypoints


def checked_heatmaps(heatmaps: Any, background: bool) -> tuple[Floats, int]:
    """The maps, and how many of their channels are joints."""
    maps = checked_maps("heatmaps", heatmaps)
    joints = maps.shape[1] - bool(background)
    if not joints:
        raise UsageError("heatmaps has one channel, so background=True leaves no joint.")
    return maps, joints


@kernel
def _highest(maps: Floats, stride: int, keypoints: Floats) -> None:
    for image in range(len(keypoints)):
        for joint in range(keypoints.shape[1]):
            cells = maps[image, joint]
            best, best_row, best_column = -math.inf, -1, -1
            for row in range(cells.shape[0]):
                for column in range(cells.shape[1]):
                    if best < cells[row, column] < math.inf:
                        best, best_row, best_column = cells[row, column], row, column
            if best_row >= 0:
                _place(cells, best_row, best_column, stride, keypoints[image, joint])


@kernel
def find_peaks(maps: Floats, stride: int, threshold: float, peaks: Floats) -> None:
    """One image's highest peaks into a zeroed `(joints, most, 3)`, by falling score.

    `threshold` is not negative, so that a score of 0 marks an unused row.
    """
    joints, most, _ = peaks.shape
    for joint in range(joints):
        cells, found = maps[joint], peaks[joint]
        for row in range(cells.shape[0]):
            for column in range(cells.shape[1]):
                value = cells[row, column]
                high = threshold < value < math.inf and value > found[most - 1, 2]
                if high and _is_peak(cells, row, column):
                    at = most - 1
                    while at and found[at - 1, 2] < value:
                        for n in range(3):
                            found[at, n] = found[at - 1, n]
                        at -= 1
                    _place(cells, row, column, stride, found[at])


@kernel
def _is_peak(cells: Floats, row: int, column: int) -> bool:
    """Of equal neighbours, the first is the peak."""
    value = cells[row, column]
    for y in range(max(row - 1, 0), min(row + 2, cells.shape[0])):
        for x in range(max(column - 1, 0), min(column + 2, cells.shape[1])):
            earlier = y < row or (y == row and x < column)
            if cells[y, x] > value or (earlier and cells[y, x] == value):
                return False
    return True


@kernel
def _place(cells: Floats, row: int, column: int, stride: int, keypoint: Floats) -> None:
    keypoint[0] = (column + 0.5 + _offset(cells[row], column)) * stride
    keypoint[1] = (row + 0.5 + _offset(cells[:, column], row)) * stride
    keypoint[2] = cells[row, column]


@kernel
def _offset(line: Floats, at: int) -> float:
    """From the centre of the cell `at` to the top of a parabola through three cells.

    A Gaussian's logarithm is a parabola, so any three cells give its centre: at a border, these are
    the outermost three. Where one is not above 0, the parabola goes through the values themselves.
    """
    if len(line) < 3:
        return 0.0
    middle = min(max(at, 1), len(line) - 2)
    a, b, c = np.float64(line[middle - 1]), np.float64(line[middle]), np.float64(line[middle + 1])
    if a > 0 and b > 0 and c > 0:
        a, b, c = np.log(a), np.log(b), np.log(c)
    bend = 2 * b - a - c
    if not 0 < bend < math.inf:
        return 0.0
    return float(min(max(middle - at + (c - a) / (2 * bend), -0.5), 0.5))
