"""Maps as the cells that differ from their fill value."""

import numpy as np

from precomp.arrays import Array, Floats
from precomp.jit import kernel

_SMALLEST = np.float32(2.0**-14)


def sparse_cells(maps: Floats, fill: tuple[float, ...]) -> Array:
    """`(cells, 4)` uint16 rows of channel, row, column and the bits of a float16.

    Values too small for a normal float16 become zero, so that readers can widen with a shift.
    """
    if maps.ndim != 3 or len(maps) != len(fill):
        raise ValueError(f"expected {len(fill)} maps, not an array of {maps.shape}")
    cells = np.empty((maps.size, 4), np.uint16)
    values = np.empty(maps.size, np.float32)
    count = _gather(maps, np.array(fill, np.float32), cells, values)
    cells = cells[:count].copy()
    cells[:, 3] = values[:count].astype(np.float16).view(np.uint16)
    return cells


@kernel
def _gather(maps: Floats, fill: Floats, cells: Array, values: Floats) -> int:
    count = 0
    for channel in range(maps.shape[0]):
        usual = fill[channel]
        for row in range(maps.shape[1]):
            differing = 0
            for column in range(maps.shape[2]):  # Vectorised, and most rows end here.
                differing += maps[channel, row, column] != usual
            if not differing:
                continue
            for column in range(maps.shape[2]):
                value = maps[channel, row, column]
                value = np.float32(0) if abs(value) < _SMALLEST else value
                if value != usual:
                    cells[count, 0], cells[count, 1], cells[count, 2] = channel, row, column
                    values[count] = value
                    count += 1
    return count
