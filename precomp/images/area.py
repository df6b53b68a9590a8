"""Training views are shrunk by OpenCV's area filter, but only in the part that they show."""

import numpy as np

from precomp.arrays import Bytes, Floats, Ints
from precomp.geometry import Size
from precomp.kernels.jit import kernel


def shrunk_part(image: Bytes, size: Size, rows: range, columns: range) -> Bytes:
    """Return some rows and columns of an `(H, W, 3)` image that is shrunk to `size`."""
    height, width = image.shape[:2]
    out = np.empty((len(rows), len(columns), 3), np.uint8)
    down, across = _taps(height, size[1], rows), _taps(width, size[0], columns)
    _filter(np.ascontiguousarray(image).reshape(height, -1), *down, *across, out)
    return out


def _taps(old: int, new: int, wanted: range) -> tuple[Ints, Floats]:
    """Return for each new pixel the first old one that it covers, and each old one's weight."""
    starts = np.arange(wanted.start, wanted.stop) * old  # In `new`ths of an old pixel.
    count = min(-(-old // new) + 1, old)
    firsts = np.minimum(starts // new, old - count)
    edges = (firsts[:, None] + np.arange(count + 1)) * new - starts[:, None]
    return firsts, (np.diff(edges.clip(0, old)) / old).astype(np.float32)


@kernel
def _filter(
    image: Bytes, tops: Ints, down: Floats, lefts: Ints, across: Floats, out: Bytes
) -> None:
    """Rows are summed first, since that is vectorised, and leaves fewer for the other axis."""
    start, end = 3 * lefts[0], 3 * (lefts[-1] + across.shape[1])
    sums = np.empty(end - start, np.float32)
    for y in range(len(out)):
        sums[:] = 0
        for tap in range(down.shape[1]):
            row, share = image[tops[y] + tap, start:end], down[y, tap]
            if share:
                for at in range(len(sums)):
                    sums[at] += share * np.float32(row[at])
        for x in range(len(lefts)):
            red = green = blue = np.float32(0.5)
            first = 3 * lefts[x] - start
            for tap in range(across.shape[1]):
                place, share = first + 3 * tap, across[x, tap]
                red += share * sums[np.uint64(place)]
                green += share * sums[np.uint64(place + 1)]
                blue += share * sums[np.uint64(place + 2)]
            out[y, x, 0], out[y, x, 1], out[y, x, 2] = red, green, blue
