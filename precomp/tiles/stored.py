"""The stored form of an image at its own shape, and of its label map and instance masks.

Pixels lie in cells of 32×4, for which the last column and row are repeated. Cells are in reading
order within strips of 1024 columns, so a window of a large image is a few ranges of bytes.
"""

from collections.abc import Iterable
from typing import NamedTuple

import google_crc32c
import numpy as np

from precomp.arrays import Array, Bytes, Flags, Ints
from precomp.errors import DataError
from precomp_schemas.recipe import MAX_SIDE

CELL_WIDTH, CELL_HEIGHT = 32, 4
STRIP = 32
"""The cells across a strip. The last strip has those that are left."""
CELL_BYTES = {"raw": 384, "packed": 112}
LONGEST_SIDE = MAX_SIDE
LARGE, PIECE = 2**21, 2**15
"""Cells of more than `LARGE` bytes also have a checksum for each `PIECE` bytes."""


class Buffers(NamedTuple):
    """The address and the size in bytes of one member for each tile, both `(B, T)`."""

    addresses: Ints
    sizes: Ints


class BadTileError(DataError):
    """A stored member is malformed. The caller knows its shard, and should name that."""

    def __init__(self, sample: int, tile: int, member: str, cause: str) -> None:
        super().__init__(f"The {member} member of tile {tile} of sample {sample} {cause}.")
        self.sample, self.tile, self.member, self.cause = sample, tile, member, cause


def refuse(bad: Flags, member: str, cause: str) -> None:
    """Raise for the first tile that is set in `(B, T)`."""
    if bad.any():
        sample, tile = np.argwhere(bad)[0].tolist()
        raise BadTileError(sample, tile, member, cause)


def encode_pixels(planes: Bytes, storage: str) -> Bytes:
    """Return `(3, H, W)` as `(cells, bytes)`.

    A raw cell is `(4, 3, 32)`: row, channel, column. A packed cell is the base `(3, 8)`, the step
    `(3, 8)` and the index `(4, 16)` of its eight blocks.
    """
    _, height, width = planes.shape
    _check_sides(width, height)
    planes = np.pad(planes, ((0, 0), (0, -height % CELL_HEIGHT), (0, -width % CELL_WIDTH)), "edge")
    rows, columns = planes.shape[1] // CELL_HEIGHT, planes.shape[2] // CELL_WIDTH
    if storage == "raw":
        parts = [planes.reshape(3, rows, 4, columns, 32).transpose(1, 3, 2, 0, 4)]
    else:
        from precomp.images.packed import pack

        base, step, index = pack(planes)
        parts = [
            base.reshape(3, rows, columns, 8).transpose(1, 2, 0, 3),
            step.view(np.uint8).reshape(3, rows, columns, 8).transpose(1, 2, 0, 3),
            index.reshape(rows, 4, columns, 16).transpose(0, 2, 1, 3),
        ]
    cells = np.concatenate([part.reshape(rows, columns, -1) for part in parts], axis=2)
    strips = [cells[:, first : first + STRIP] for first in range(0, columns, STRIP)]
    return np.concatenate([strip.reshape(-1, CELL_BYTES[storage]) for strip in strips])


def piece_sums(cells: Bytes) -> Array:
    """Return the CRC-32C of each piece of large cells, and none for others."""
    data = cells.reshape(-1)
    starts = range(0, len(data) if len(data) > LARGE else 0, PIECE)
    return np.array([google_crc32c.value(data[at : at + PIECE].tobytes()) for at in starts], "u4")


def encode_labels(labels: Bytes) -> tuple[Array, Array]:
    """Return an `(H, W)` label map as `rows` and `runs`, both uint32.

    Row `y` is `runs[rows[y]:rows[y + 1]]`. A run is `256 * end + class`, where `end` is the column
    after its last.
    """
    height, width = labels.shape
    _check_sides(width, height)
    last = np.ones(labels.shape, bool)
    np.not_equal(labels[:, :-1], labels[:, 1:], out=last[:, :-1])
    y, x = np.divmod(np.flatnonzero(last), width)
    rows = np.searchsorted(y, np.arange(height + 1))
    return rows.astype(np.uint32), ((x + 1) << 8 | labels[y, x]).astype(np.uint32)


def encode_masks(masks: Iterable[tuple[Array, int, int]]) -> tuple[Array, Array]:
    """Return masks as `objects`, uint32 `(N, 5)`, and `runs`, uint16 `(M, 3)`.

    Each mask comes as a 2D array with its left and top in the image, so it need not be as large as
    the image. An object is its bounds `x1, y1, x2, y2` and the end of its runs, which start where
    the previous object's end. A run is `y, x1, x2`, in reading order. Ends are exclusive.
    """
    objects, runs, end = [], [np.empty((0, 3), np.int64)], 0
    for mask, left, top in masks:
        height, width = mask.shape
        if min(left, top) < 0 or max(left + width, top + height) > LONGEST_SIDE:
            raise ValueError(f"a mask of {width}x{height} at {left}, {top} is outside any image")
        padded = np.zeros((height, width + 2), bool)
        padded[:, 1:-1] = mask
        y, x = np.divmod(np.flatnonzero(padded[:, 1:] != padded[:, :-1]), width + 1)
        y, x, end = y + top, x + left, end + len(x) // 2
        runs.append(np.stack([y[::2], x[::2], x[1::2]], axis=1))
        objects.append((x.min(), y[0], x.max(), y[-1] + 1, end) if len(x) else (0, 0, 0, 0, end))
    return np.array(objects, np.uint32).reshape(-1, 5), np.concatenate(runs).astype(np.uint16)


def _check_sides(width: int, height: int) -> None:
    if not (0 < width <= LONGEST_SIDE and 0 < height <= LONGEST_SIDE):
        raise DataError(
            f"An image of {width}x{height} cannot be stored: a side has 1 to {LONGEST_SIDE} "
            "pixels. Cut it into smaller images."
        )
