"""These kernels resample and count images of class ids."""

import numpy as np

from precomp.arrays import Array, Bytes, Doubles, Ints
from precomp.kernels.jit import kernel
from precomp_schemas.recipe import IGNORE


def resample_ids(ids: Bytes, to_source: Doubles, size: tuple[int, int]) -> Bytes:
    """Return, for each pixel of (width, height), the id under its centre, or 255 outside `ids`."""
    out = np.empty(size[::-1], np.uint8)
    _resample(np.require(ids, requirements=["C", "W"]), np.array(to_source, order="C"), out)
    return out


@kernel
def _resample(ids: Bytes, to_source: Doubles, out: Bytes) -> None:
    height, width = ids.shape
    # A centre that lies exactly on an edge goes to the later pixel, whatever the matrix's rounding.
    shift_x, shift_y = to_source[0, 2] + 1e-7, to_source[1, 2] + 1e-7
    for row in range(out.shape[0]):
        start_x = to_source[0, 1] * (row + 0.5) + shift_x
        start_y = to_source[1, 1] * (row + 0.5) + shift_y
        for column in range(out.shape[1]):
            x = to_source[0, 0] * (column + 0.5) + start_x
            y = to_source[1, 0] * (column + 0.5) + start_y
            inside = 0 <= x < width and 0 <= y < height
            out[row, column] = ids[np.uint32(y), np.uint32(x)] if inside else IGNORE


def count_ids(labels: Bytes) -> Ints:
    """Return how many pixels have each of the 256 ids."""
    ids = np.require(labels, requirements=["C", "A", "W"]).reshape(-1)
    counts = np.zeros(IGNORE + 1, np.int64)
    _add_ids(ids, ids[: len(ids) // 8 * 8].view(np.uint64), counts)
    return counts


@kernel
def _add_ids(ids: Bytes, words: Array, counts: Ints) -> None:
    """`words` are the ids eight at a time. In a label map, most equal the one before."""
    start = 0
    for end in range(1, len(words) + 1):
        if end == len(words) or words[end] != words[start]:
            for at in range(8 * start, 8 * start + 8):
                counts[ids[at]] += end - start
            start = end
    for at in range(8 * len(words), len(ids)):
        counts[ids[at]] += 1
