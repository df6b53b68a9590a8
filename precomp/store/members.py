"""A sample's members are those of its fields, then its matrix, then its metadata."""

from collections.abc import Collection

from precomp.fields import Field, Member, array_member, bytes_member
from precomp_schemas.manifest import Layout

TO_SOURCE = "to_source.npy"
SOURCE = "source.json"
ANNOTATIONS = "annotations.json"
SOURCE_LABELS = "source_labels.png"

_METADATA = {
    SOURCE: "UTF-8 JSON: the source image's file, image_id and size.",
    ANNOTATIONS: "UTF-8 JSON: the source's own annotations, with COCO's keys.",
    SOURCE_LABELS: "A PNG file: the class numbers at the source's size.",
}


def sample_members(
    fields: tuple[Field, ...], canvas: tuple[int, int], for_scoring: Collection[str]
) -> tuple[Member, ...]:
    """Return a sample's members, in the order in which they are stored."""
    members = [member for field in fields for member in field.members(canvas)]
    meaning = "The affine from the canvas's x, y, 1 to the source image's x, y."
    to_source = array_member(TO_SOURCE.removesuffix(".npy"), "f8", {"xy": 2, "xy1": 3}, meaning)
    metadata = [name for name in _METADATA if name == SOURCE or name in for_scoring]
    return (*members, to_source, *(bytes_member(name, _METADATA[name]) for name in metadata))


def layout_members(layout: Layout) -> tuple[Member, ...]:
    return sample_members(layout.fields, layout.canvas, layout.members)


def member_axes(layout: Layout) -> dict[str, int]:
    """Return each member's number of axes in a shard, which decides zarr's file names."""
    return {member.name: len(member.axes) for member in layout_members(layout)}
