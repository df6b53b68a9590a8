"""A sample's members are those of its fields, then any sizes, its matrix, then its metadata."""

from precomp.fields import Member, array_member, bytes_member
from precomp_schemas.manifest import Layout

TO_SOURCE = "to_source.npy"
SIZES = "source.sizes.npy"
SOURCE = "source.json"
ANNOTATIONS = "annotations.json"
SOURCE_LABELS = "source_labels.png"

_METADATA = {
    SOURCE: "UTF-8 JSON: the source image's file, image_id and size.",
    ANNOTATIONS: "UTF-8 JSON: the source's own annotations, with COCO's keys.",
    SOURCE_LABELS: "A PNG file: the class numbers at the source's size.",
}


def layout_members(layout: Layout) -> tuple[Member, ...]:
    """Return a sample's members in their stored order. `layout.members` selects the metadata."""
    members = [member for field in layout.fields for member in field.stored_members(layout)]
    if layout.once:
        meaning = "The width and height of the stored image, and then those of the source image."
        members.append(array_member(SIZES.removesuffix(".npy"), "u4", {"side": 4}, meaning))
    stored = "stored image" if layout.once else "canvas"
    meaning = f"The affine from the {stored}'s x, y, 1 to the source image's x, y."
    to_source = array_member(TO_SOURCE.removesuffix(".npy"), "f8", {"xy": 2, "xy1": 3}, meaning)
    metadata = [name for name in _METADATA if name == SOURCE or name in layout.members]
    return (*members, to_source, *(bytes_member(name, _METADATA[name]) for name in metadata))


def member_axes(layout: Layout) -> dict[str, int]:
    """Return each member's number of axes in a shard, which decides zarr's file names."""
    return {member.name: len(member.axes) for member in layout_members(layout)}
