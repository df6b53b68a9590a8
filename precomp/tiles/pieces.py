"""Large images are checksummed in pieces, so that checking a window costs no more than it shows."""

import numba
import numpy as np

from precomp.arrays import Bytes, Doubles, Ints
from precomp.kernels import simd
from precomp.kernels.checksum import checksum
from precomp.tiles.jit import kernel
from precomp.tiles.nearest import stored_range
from precomp.tiles.stored import CELL_HEIGHT, CELL_WIDTH, PIECE, STRIP


@kernel
def window_is_sound(
    cells: int, size: int, cell: int, sums: int, shape: Ints, rect: Ints, maps: Doubles, done: Bytes
) -> bool:
    """Check the pieces that a tile's filter reaches, unless they are set in `done`, and set them.

    `cells` is the address of `size` bytes, and `sums` that of a CRC-32C for each flag of `done`.
    """
    wanted = numba.carray(simd.pointer(sums), len(done), np.uint32)
    columns, bands = -(-shape[0] // CELL_WIDTH), -(-shape[1] // CELL_HEIGHT)
    left, right = _reach(maps[0], rect[0], rect[2], shape[0], CELL_WIDTH)
    top, bottom = _reach(maps[1], rect[1], rect[3], shape[1], CELL_HEIGHT)
    for strip in range(left - left % STRIP, right, STRIP):
        across = min(STRIP, columns - strip)
        start, stop = (
            cell * (strip * bands + top * across),
            cell * (strip * bands + bottom * across),
        )
        for piece in range(start // PIECE, min(-(-stop // PIECE), len(done))):
            if not done[piece]:
                at = piece * PIECE
                if checksum(cells + at, min(PIECE, size - at)) != wanted[piece]:
                    return False
                done[piece] = 1
    return True


@kernel
def _reach(axis: Doubles, start: int, stop: int, size: int, cell: int) -> tuple[int, int]:
    """Return the range of cells under the filter's taps, along one axis."""
    low, high = stored_range(axis, start, stop, size)
    margin = int(abs(axis[0])) + 2
    return max(low - margin, 0) // cell, -(-min(high + margin, size) // cell)
