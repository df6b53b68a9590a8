"""The peaks of heatmaps are located to a fraction of a cell."""

import math
from typing import Any, get_args

import numpy as np

from precomp.arrays import Doubles, Floats, Ints
from precomp.errors import UsageError, check_choice, whole_number
from precomp.kernels.jit import kernel
from precomp.targets.builtin.mmpose_peaks import decode_peaks
from precomp.targets.checks import checked_maps
from precomp_schemas.recipe import Grid

_ROUNDING = 0.001
"""float16 leaves this relative error in a product of cells."""

_FADED, _DIP = 0.2, 0.2
"""A peak ends at the first share of its value, and two peaks are parted by a dip of the second."""

_WIDEST = 24
_MOST_NEIGHBOURS = 16
_STEPS = 8


def decode(
    heatmaps: Any,
    *,
    stride: int,
    background: bool = False,
    grid: Grid = "centred",
    sigma: float | None = None,
) -> Floats:
    """Return the highest peak of each map in `(B, joints + background, rows, columns)`.

    Returns `(B, joints, 3)`: x and y in input pixels, and the highest cell's value as the score.
    The place is exact for a Gaussian whose centre is inside the image, and noise is averaged over
    the peak's width. Cells that are not finite are passed over.

    Another `grid` is decoded as mmpose does it. "dark" and "udp" blur the maps by their targets'
    `sigma`, which is in input pixels, and by default two cells.
    """
    check_choice("grid", grid, get_args(Grid))
    maps, joints = checked_heatmaps(heatmaps, background)
    stride = whole_number("stride", stride, 1)
    if grid != "centred":
        return decode_peaks(maps[:, :joints], stride, grid, sigma / stride if sigma else 2)
    keypoints = np.zeros((len(maps), joints, 3), np.float32)
    _highest(maps, stride, keypoints)
    return keypoints


def checked_heatmaps(heatmaps: Any, background: bool) -> tuple[Floats, int]:
    """Return the maps, and how many of their channels are joints."""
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
    """Write one image's highest peaks into a zeroed `(joints, most, 3)`, by falling score.

    `threshold` is not negative, so that a score of 0 marks an unused row.
    """
    joints, most, _ = peaks.shape
    highest = np.empty((most, 3), np.float32)
    for joint in range(joints):
        cells, found = maps[joint], peaks[joint]
        highest[:] = 0
        for row in range(cells.shape[0]):
            for column in range(cells.shape[1]):
                value = cells[row, column]
                high = threshold < value < math.inf and value > highest[most - 1, 2]
                if high and _is_peak(cells, row, column):
                    at = most - 1
                    while at and highest[at - 1, 2] < value:
                        for n in range(3):
                            highest[at, n] = highest[at - 1, n]
                        at -= 1
                    highest[at, 0], highest[at, 1], highest[at, 2] = row, column, value
        kept = 0
        for peak in highest:
            if peak[2] == 0:
                break
            _place(cells, int(peak[0]), int(peak[1]), stride, found[kept])
            # Noise puts several maxima on one broad peak, and their fits land in the same place.
            repeated = False
            for other in range(kept):
                dx, dy = found[other, 0] - found[kept, 0], found[other, 1] - found[kept, 1]
                repeated |= math.hypot(dx, dy) < 0.75 * stride
            if repeated:
                found[kept] = 0
            else:
                kept += 1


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
    """Three cells on each axis place a clean peak exactly. A noisy one is fitted over its width."""
    x, y = _offset(cells[row], column), _offset(cells[:, column], row)
    if min(cells.shape) >= 3 and cells[row, column] > 0 and not _is_clean(cells, row, column):
        fit_x, fit_y = _fit_gaussian(cells, row, column)
        inside = -1 <= column + fit_x <= cells.shape[1] and -1 <= row + fit_y <= cells.shape[0]
        if inside:  # Which NaN is not.
            x, y = fit_x, fit_y
    keypoint[0] = min(max(column + 0.5 + x, 0.0), cells.shape[1]) * stride
    keypoint[1] = min(max(row + 0.5 + y, 0.0), cells.shape[0]) * stride
    keypoint[2] = cells[row, column]


@kernel
def _is_clean(cells: Floats, row: int, column: int) -> bool:
    """Say whether the nine cells at a peak are a row times a column, as a Gaussian's are.

    Noise spoils all four corners, and a neighbouring peak only some. A cutoff is allowed for.
    """
    top = min(max(row - 1, 0), cells.shape[0] - 3)
    left = min(max(column - 1, 0), cells.shape[1] - 3)
    peak, matches = cells[row, column], 0
    for y in range(top, top + 3):
        for x in range(left, left + 3):
            if y != row and x != column:
                expected = cells[y, column] * cells[row, x] / peak
                cut_off = cells[y, x] == 0 or 0 < cells[y, x] <= expected < 0.03 * peak
                matches += cut_off or abs(cells[y, x] - expected) <= _ROUNDING * expected
    return matches >= 2


@kernel
def _fit_gaussian(cells: Floats, row: int, column: int) -> tuple[float, float]:
    """Return the offset from a peak's cell to the centre of a least-squares Gaussian, or NaN.

    This averages noise as a blur of the peak's own width does. Unlike a blur, it is not pulled
    away from a border, or towards a neighbour, whose cells are left out.
    """
    peak = np.float64(cells[row, column])
    radius = _radius(cells, row, column)
    top, bottom = max(-radius, -row), min(radius, cells.shape[0] - 1 - row)
    left, right = max(-radius, -column), min(radius, cells.shape[1] - 1 - column)
    others = np.empty((_MOST_NEIGHBOURS, 2), np.int64)
    count = _neighbours(cells, row, column, radius, others)
    # The model is height * exp(-falloff * distance²), in units of the peak's value and of cells.
    height, falloff, x, y = 1.0, 2.0 / radius**2, 0.0, 0.0
    system, slopes = np.empty((4, 5)), np.empty(5)
    for _ in range(_STEPS):
        system[:] = 0
        for v in range(top, bottom + 1):
            for u in range(left, right + 1):
                own = True
                for n in range(count):
                    to_other = math.hypot(u - others[n, 0], v - others[n, 1])
                    own &= to_other > math.hypot(u, v) + 0.5
                if not own:
                    continue
                squared = (u - x) ** 2 + (v - y) ** 2
                model = height * math.exp(-falloff * squared)
                error = cells[row + v, column + u] / peak - model
                slopes[0], slopes[1] = model, -model * falloff * squared
                slopes[2], slopes[3] = 2 * model * falloff * (u - x), 2 * model * falloff * (v - y)
                slopes[4] = error
                for a in range(4):
                    for b in range(5):
                        system[a, b] += slopes[a] * slopes[b]
        _solve(system)
        height *= math.exp(system[0, 4])
        falloff *= math.exp(system[1, 4])
        x, y = x + system[2, 4], y + system[3, 4]
        if not math.hypot(system[2, 4], system[3, 4]) > 1e-3:
            break
    return (x, y) if math.hypot(x, y) <= radius else (math.nan, math.nan)


@kernel
def _radius(cells: Floats, row: int, column: int) -> int:
    """Return how far away a peak has faded on two of its four sides, or on all that are left."""
    faded = 0
    for radius in range(1, _WIDEST):
        inside = 0
        for y, x in ((-radius, 0), (radius, 0), (0, -radius), (0, radius)):
            if 0 <= row + y < cells.shape[0] and 0 <= column + x < cells.shape[1]:
                inside += 1
                faded += cells[row + y, column + x] < _FADED * cells[row, column]
        if faded >= min(inside, 2):
            return radius
    return _WIDEST


@kernel
def _neighbours(cells: Floats, row: int, column: int, radius: int, others: Ints) -> int:
    """Write the x and y offsets of nearby peaks that a dip parts from this one, and count them."""
    peak, reach, count = cells[row, column], 2 * radius + 1, 0
    for y in range(max(row - reach, 0), min(row + reach + 1, cells.shape[0])):
        for x in range(max(column - reach, 0), min(column + reach + 1, cells.shape[1])):
            if count < len(others) and cells[y, x] > 2 * _FADED * peak and _is_peak(cells, y, x):
                # The cells around the midpoint, of which one, two or four are distinct.
                y0, y1 = (y + row) // 2, (y + row + 1) // 2
                x0, x1 = (x + column) // 2, (x + column + 1) // 2
                middle = (cells[y0, x0] + cells[y0, x1] + cells[y1, x0] + cells[y1, x1]) / 4
                distance = math.hypot(x - column, y - row)
                parted = distance > 0.7 * radius and middle < (1 - _DIP) * min(peak, cells[y, x])
                # Noise makes no second maximum on a narrow peak, whose dip may fall between cells.
                if parted or (radius <= 3 and distance > 0):
                    others[count, 0], others[count, 1] = x - column, y - row
                    count += 1
    return count


@kernel
def _solve(system: Doubles) -> None:
    """Solve by Gauss-Jordan elimination, which leaves the solution in the last column."""
    size = len(system)
    for pivot in range(size):
        for column in range(size, pivot - 1, -1):
            system[pivot, column] /= system[pivot, pivot]
        for row in range(size):
            if row != pivot:
                for column in range(size, pivot - 1, -1):
                    system[row, column] -= system[row, pivot] * system[pivot, column]


@kernel
def _offset(line: Floats, at: int) -> float:
    """Return the offset from the centre of cell `at` to the top of a parabola through three cells.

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
