"""The keys of a batch, with each one's shape for one sample and its type."""

from precomp_schemas.manifest import Field, Layout, MapsField, PixelsField, PointsField

Key = tuple[tuple[int, ...], str]

ALWAYS: dict[str, Key] = {
    "index": ((), "int64"),
    "valid": ((), "bool"),
    "flipped": ((), "bool"),
    "to_source": ((2, 3), "float32"),
}


def field_key(field: Field, layout: Layout) -> Key:
    width, height = layout.size
    match field:
        case PixelsField():
            return (3, height, width), "uint8"
        case MapsField():
            return (len(field.fill), height // field.stride, width // field.stride), "float32"
        case PointsField():
            return (field.rows, field.joints, 3), "float32"


def batch_keys(layout: Layout) -> dict[str, Key]:
    return {field.name: field_key(field, layout) for field in layout.fields} | ALWAYS
