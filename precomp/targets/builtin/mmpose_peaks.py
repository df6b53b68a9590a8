"""Heatmaps on mmpose's grids are decoded by mmpose's rules, so that scores compare with papers'."""

import cv2
import numpy as np

from precomp.arrays import Array, Doubles, Floats
from precomp.fields.pose.heatmaps import cell_places
from precomp_schemas.recipe import Grid


def decode_peaks(maps: Floats, stride: int, grid: Grid, sigma: float) -> Floats:
    """Return `(B, joints, 3)`: x and y in input pixels, and the highest cell's value.

    `maps` are `(B, joints, rows, columns)`, and `sigma` is their targets', in cells.
    """
    rows, columns = maps.shape[2:]
    flat = np.nan_to_num(maps, nan=0, posinf=0, neginf=0).reshape(-1, rows, columns)
    y, x = np.divmod(flat.reshape(-1, rows * columns).argmax(axis=1), columns)
    peaks = _at(flat, x, y)
    if grid == "msra":
        steps = _quarter_steps(flat, x, y)
    else:
        steps = _newton_steps(_smoothed(flat, peaks, sigma), x, y, grid == "udp")
    origin, pitch = cell_places(grid, (columns, rows), stride)
    places = origin + (np.column_stack([x, y]) + steps * (peaks[:, None] > 0)) * pitch
    return np.column_stack([places, peaks]).astype(np.float32).reshape(*maps.shape[:2], 3)


def _at(maps: Floats, x: Array, y: Array) -> Doubles:
    """Return one cell of each map. Beyond an edge, that is the cell on the edge."""
    count, rows, columns = maps.shape
    return np.asarray(maps[np.arange(count), y.clip(0, rows - 1), x.clip(0, columns - 1)], float)


def _quarter_steps(maps: Floats, x: Array, y: Array) -> Doubles:
    rows, columns = maps.shape[1:]
    across = (_at(maps, x + 1, y) - _at(maps, x - 1, y)) * ((x > 1) & (x < columns - 1) & (y > 0))
    down = (_at(maps, x, y + 1) - _at(maps, x, y - 1)) * ((y > 1) & (y < rows - 1) & (x > 0))
    steps: Doubles = np.sign(np.column_stack([across, down])) / 4
    return steps


def _smoothed(maps: Floats, peaks: Doubles, sigma: float) -> Floats:
    """Return the maps blurred by their own sigma, and scaled back to their peaks."""
    side = max(2 * round(3 * sigma) - 1, 3)
    blurred = np.empty_like(maps)
    for each, to in zip(maps, blurred, strict=True):
        cv2.GaussianBlur(each, (side, side), 0, to, borderType=cv2.BORDER_CONSTANT)
    highest = blurred.max(axis=(1, 2))
    blurred *= np.divide(peaks, highest, np.zeros_like(peaks), where=highest != 0)[:, None, None]
    return blurred


def _newton_steps(maps: Floats, x: Array, y: Array, udp: bool) -> Doubles:
    """Return the step from each cell to the top of a quadratic in the map's logarithm."""
    limits = (1e-3, 50) if udp else (1e-10, np.inf)

    def log(right: int, down: int) -> Doubles:
        return np.asarray(np.log(_at(maps, x + right, y + down).clip(*limits)))

    middle, wide = log(0, 0), 1 if udp else 2
    dx, dy = (log(1, 0) - log(-1, 0)) / 2, (log(0, 1) - log(0, -1)) / 2
    dxx = (log(wide, 0) - 2 * middle + log(-wide, 0)) / wide**2
    dyy = (log(0, wide) - 2 * middle + log(0, -wide)) / wide**2
    diagonal = log(1, 1) + log(-1, -1)
    if udp:
        dxy, usable = (diagonal - 2 * middle - dxx - dyy) / 2, True
    else:
        rows, columns = maps.shape[1:]
        dxy = (diagonal - log(1, -1) - log(-1, 1)) / 4
        usable = (x > 1) & (x < columns - 2) & (y > 1) & (y < rows - 2)
    determinant = dxx * dyy - dxy**2
    steps = np.array([dxy * dy - dyy * dx, dxy * dx - dxx * dy])
    solved: Doubles = np.divide(steps, determinant, 0 * steps, where=usable & (determinant != 0))
    return solved.T
