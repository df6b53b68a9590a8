"""Seeded images, and the tiles of each kind of draw, for the kernels and their NumPy twins."""

import numpy as np

from precomp.tiles.placement import draw_tiles
from precomp.tiles.stored import Buffers
from precomp.tiles.tiling import draw_partners
from precomp_schemas.recipe import CropSettings as Crop

SIZE = (100, 70)
SHAPES = np.array([(97, 61), (40, 130), (1, 1), (5, 3), (128, 96), (333, 250), (1100, 90)])
FLIPS = {"flip_horizontal": 0.5, "flip_vertical": 0.5}
CROPS = {
    "mosaic": Crop(0.8, (0.5, 1.5), shift=0.1, **FLIPS),
    "jitter": Crop(0, (0.1, 2), (0.5, 2), place="top-left", **FLIPS),
    "resized": Crop(area=(0.08, 1), aspect=(3 / 4, 4 / 3), **FLIPS),
    "windows": Crop(0.5, (0.5, 2), fit="none", **FLIPS),
}


def drawn(name, count=42):
    """Return tiles, and `(B, T)`: which of `SHAPES` each shows."""
    keys = np.arange(count)
    own = keys[:, None] % len(SHAPES)
    partners = draw_partners(CROPS[name], 1, 2, keys, len(SHAPES))
    index = np.hstack([own, np.where(partners < 0, own, partners)])
    return draw_tiles(CROPS[name], SIZE, 1, 2, keys, SHAPES[index], SHAPES[index]), index


def buffers(arrays, index):
    """The caller keeps `arrays` alive."""
    addresses, sizes = np.array([(each.ctypes.data, each.nbytes) for each in arrays]).T
    return Buffers(addresses[index], sizes[index])


def each_tile(tiles):
    """Yield the sample, the tile, its slices of the output, and its stored centres in x and y."""
    for n, t in np.argwhere(tiles.shown):
        left, top, right, bottom = tiles.rects[n, t]
        pixels = np.arange(left, right), np.arange(top, bottom)
        xs, ys = (b + a * (at + 0.5) for (a, b), at in zip(tiles.maps[n, t], pixels, strict=True))
        yield n, t, np.s_[top:bottom, left:right], xs, ys


def nearest(image, xs, ys):
    return image[(ys + 1e-7).astype(int)[:, None], (xs + 1e-7).astype(int)]
