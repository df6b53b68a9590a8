"""A batch of scaled images starts from its tiles, which also give it some keys."""

import numpy as np

from precomp.arrays import Array, Doubles, Ints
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


def window_tiles(picks: Picks) -> Tiles:
    """Return one tile for each sample: its scaled window on a stored view."""
    windows, layout, rows = picks.windows, picks.order.layout, len(picks.index)
    assert windows is not None
    shapes, rects = np.empty((rows, 1, 2), np.int64), np.zeros((rows, 1, 4), np.int64)
    maps, flips = np.empty((rows, 1, 2, 2)), np.zeros((rows, 2), bool)
    shapes[:], rects[..., 2:], flips[:, 0] = layout.canvas, layout.size, picks.crops[:, 2]
    maps[:, 0, :, 0], maps[:, 0, :, 1] = windows[:, 2:], windows[:, :2]
    mirrored = windows[:, 2] * flips[:, 0]
    maps[:, 0, 0] += mirrored[:, None] * (-2, layout.size[0])
    return Tiles(layout.size, shapes, rects, maps, flips)


def tiles_to_source(tiles: Tiles, matrices: Ints) -> Doubles:
    """Return `(B, T, 2, 3)` from the output to each source, given their matrices' addresses."""
    stored = gather(matrices, 48).view(np.float64)
    return tiles.to_source(stored.reshape(*tiles.rects.shape[:2], 2, 3))


def tile_keys(picks: Picks, tiles: Tiles, matrices: Ints) -> dict[str, Array]:
    """Return the keys that say where the tiles are. `matrices` has each `to_source`'s address."""
    rows, count = picks.images.shape
    moved = tiles_to_source(tiles, matrices)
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
