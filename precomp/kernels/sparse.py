"""This kernel finds the cells of maps that differ from their fill value."""

import numpy as np

from precomp.arrays import Array, Floats
from precomp.kernels import simd
from precomp.kernels.jit import kernel

_SMALLEST = np.float32(2.0**-14)


def sparse_cells(maps: Floats, fill: tuple[float, ...]) -> Array:
    """Return `(cells, 4)` uint16 rows of channel, row, column and the bits of a float16.

    Values too small for a normal float16 become zero, so that readers can widen with a shift.
    """
    if maps.ndim != 3 or len(maps) != len(fill):
        raise ValueError(f"expected {len(fill)} maps, not an array of {maps.shape}")
    cells = np.empty((maps.size, 4), np.uint16)
    values = np.empty(maps.size, np.float32)
    count = _gather(
        np.ascontiguousarray(maps, np.float32), np.array(fill, np.float32), cells, values
    )
    cells = cells[:count].copy()
    cells[:, 3] = values[:count].astype(np.float16).view(np.uint16)
    return cells


@kernel
def _gather(maps: Floats, fill: Floats, cells: Array, values: Floats) -> int:
    count, columns = 0, maps.shape[2]
    for channel in range(len(maps)):
        usual, plane = fill[channel], maps[channel].reshape(-1)
        row = row_start = 0
        for start in range(0, len(plane), simd.COMPARED):
            if len(plane) - start >= simd.COMPARED:
                to_look_at = simd.unequal(simd.address(plane) + 4 * start, usual)
            else:
                to_look_at = (1 << (len(plane) - start)) - 1
            while to_look_at:
                at = start + simd.lowest_bit(to_look_at)
                to_look_at &= to_look_at - 1
                while at >= row_start + columns:
                    row, row_start = row + 1, row_start + columns
                value = plane[np.uint64(at)]
                value = np.float32(0) if abs(value) < _SMALLEST else value
                if value != usual:
                    to = np.uint64(count)
                    cells[to, 0], cells[to, 1], cells[to, 2] = channel, row, at - row_start
                    values[to] = value
                    count += 1
    return count
