"""The keys of a batch, with each one's shape for one sample and its type."""

from precomp_schemas.manifest import (
    BoxesField,
    Field,
    GridField,
    LabelsField,
    Layout,
    MapsField,
    PixelsField,
    PointsField,
    WeightsField,
)

Key = tuple[tuple[int, ...], str]

ALWAYS: dict[str, Key] = {
    "index": ((), "int64"),
    "valid": ((), "bool"),
    "flipped": ((), "bool"),
    "to_source": ((2, 3), "float32"),
}


def field_key(field: Field, layout: Layout, channels_last: bool = False) -> Key:
    width, height = layout.size

    def planes(channels: tuple[int, ...], stride: int = 1) -> tuple[int, ...]:
        cells = height // stride, width // stride
        return (*cells, *channels) if channels_last else (*channels, *cells)

    match field:
        case PixelsField():
            return planes((3,)), "uint8"
        case MapsField():
            return planes((len(field.fill),), field.stride), "float32"
        case LabelsField():
            return planes((field.planes,) if field.planes else ()), "uint8"
        case GridField():
            return planes((len(field.anchors), 6), field.stride), "float32"
        case PointsField():
            return (field.rows, field.joints, 3), "float32"
        case BoxesField():
            return (field.rows, 5), "float32"
        case WeightsField():
            points = next(each for each in layout.fields if each.name == field.of)
            return field_key(points, layout)[0][1:2], "float32"


def batch_keys(layout: Layout, channels_last: bool = False) -> dict[str, Key]:
    return {field.name: field_key(field, layout, channels_last) for field in layout.fields} | ALWAYS
