"""A batch of images that are stored once starts from its tiles, which also give it some keys."""

import numpy as np

from precomp.arrays import Array, Ints
from precomp.loading.order.sampler import Picks
from precomp.tiles.objects import gather
from precomp.tiles.placement import draw_tiles, frame_tiles
from precomp.tiles.tiling import MOST_TILES, Tiles, window_corners


def batch_tiles(picks: Picks, sizes: Ints) -> Tiles:
    """Draw or frame the tiles. `sizes` has the address of each image's stored and source size."""
    order, cropping = picks.order, picks.order.cropping
    assert cropping
    sides = gather(sizes, 16).view(np.uint32).reshape(*picks.images.shape, 4).astype(np.int64)
    crop, size, shapes, sources = cropping.crop, picks.size, sides[..., :2], sides[..., 2:]
    if order.augment:
        tiles = draw_tiles(crop, size, order.seed, picks.epoch, picks.keys, shapes, sources)
    else:
        corners = None
        if crop.evaluation_fit == "none":
            numbers = picks.keys // order.samples
            corners = window_corners(sources[:, 0], size, cropping.overlap, numbers)
        tiles = frame_tiles(crop, size, shapes, sources, cropping.short_side, corners)
    if picks.padded:
        tiles.rects[~picks.valid] = 0
    return tiles


def tile_keys(picks: Picks, tiles: Tiles, matrices: Ints) -> dict[str, Array]:
    """Return the keys that say where the tiles are. `matrices` has each `to_source`'s address."""
    rows, count = picks.images.shape
    moved = tiles.to_source(gather(matrices, 48).view(np.float64).reshape(rows, count, 2, 3))
    index = np.full((rows, MOST_TILES), -1)
    rects = np.zeros((rows, MOST_TILES, 4), np.int64)
    to_source = np.zeros((rows, MOST_TILES, 2, 3), np.float32)
    index[:, :count] = np.where(tiles.shown, picks.images, -1)
    rects[:, :count], to_source[:, :count] = tiles.rects, moved * tiles.shown[..., None, None]
    return {
        "flipped": tiles.mirrored,
        "to_source": moved[:, 0].astype(np.float32),
        "content": tiles.content,
        "tile_index": index,
        "tile_content": rects,
        "tile_to_source": to_source,
    }
