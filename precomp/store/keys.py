"""This module lists the keys of a batch, with each one's type and its shape for one sample."""

from precomp_schemas.manifest import Layout

Key = tuple[tuple[int, ...], str]

ALWAYS: dict[str, Key] = {
    "index": ((), "int64"),
    "valid": ((), "bool"),
    "flipped": ((), "bool"),
    "to_source": ((2, 3), "float32"),
}


def batch_keys(layout: Layout, channels_last: bool = False) -> dict[str, Key]:
    keys = {}
    for field in layout.fields:
        shape = tuple(field.shape(layout))
        moved = (*shape[-2:], *shape[:-2]) if channels_last and field.planar else shape
        keys[field.name] = moved, field.dtype
    return keys | ALWAYS
