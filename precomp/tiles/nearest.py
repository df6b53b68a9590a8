"""Which stored pixel is nearest to each pixel of a tile, along one axis."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from precomp.arrays import Doubles, Ints
from precomp.kernels.jit import kernel

signed = cast(Callable[[Any], int], np.int64)
"""In a kernel, `int` leaves an unsigned number unsigned."""

_TIE = 1e-7
"""A centre on the edge of two stored pixels takes the second, whatever the rounding errors."""


@kernel
def nearest(step: float, origin: float, at: int, size: int) -> int:
    """Return the stored pixel under the centre of the output's pixel `at`."""
    return min(max(int(origin + step * (at + 0.5) + _TIE), 0), size - 1)


@kernel
def stored_range(axis: Doubles, start: int, stop: int, size: int) -> tuple[int, int]:
    """Return the range of stored pixels that the output's range shows."""
    a, b = nearest(axis[0], axis[1], start, size), nearest(axis[0], axis[1], stop - 1, size)
    return min(a, b), max(a, b) + 1


@kernel
def output_edges(axis: Doubles, start: int, stop: int, size: int) -> tuple[int, int, Ints]:
    """Return `stored_range`, and where each edge from its start to its end lies in the output."""
    low, high = stored_range(axis, start, stop, size)
    edges, way = np.zeros(high - low + 1, np.int64), 1 if axis[0] > 0 else -1
    for at in range(start, stop):
        edges[nearest(axis[0], axis[1], at, size) - low + 1] += way
    edges[0] = start if way > 0 else stop
    for n in range(high - low):
        edges[n + 1] += edges[n]
    return low, high, edges
