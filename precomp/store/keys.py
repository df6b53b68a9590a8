"""This module lists the keys of a batch, with each one's type and its shape for one sample."""

from msgspec.structs import replace

from precomp.tiles.tiling import MOST_TILES, Size
from precomp_schemas.manifest import Layout

Key = tuple[tuple[int, ...], str]

ALWAYS: dict[str, Key] = {
    "index": ((), "int64"),
    "valid": ((), "bool"),
    "flipped": ((), "bool"),
    "to_source": ((2, 3), "float32"),
}
ALWAYS_ONCE: dict[str, Key] = {"content": ((4,), "int64")}
"""Images that are stored once also have these keys and, unless `fields=` omits them, `TILES`."""
TILES: dict[str, Key] = {
    "tile_index": ((MOST_TILES,), "int64"),
    "tile_content": ((MOST_TILES, 4), "int64"),
    "tile_to_source": ((MOST_TILES, 2, 3), "float32"),
}


def batch_layout(layout: Layout, size: Size, tiles: int) -> Layout:
    """Return a layout of images that are stored once, as it is in samples of so many tiles."""
    fields = tuple(field.for_tiles(tiles) for field in layout.fields)
    return replace(layout, size=size, canvas=size, fields=fields)


def batch_keys(layout: Layout, channels_last: bool = False) -> dict[str, Key]:
    keys = {}
    for field in layout.fields:
        shape = tuple(field.shape(layout))
        moved = (*shape[-2:], *shape[:-2]) if channels_last and field.planar else shape
        keys[field.name] = moved, field.dtype
        keys |= field.tile_keys() if layout.once else {}
    return keys | ALWAYS | (ALWAYS_ONCE | TILES if layout.once else {})
