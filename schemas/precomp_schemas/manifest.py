"""The manifest of a dataset. docs/format.md explains it."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta, Struct

from precomp_schemas.recipe import MAX_CANVAS, Recipe
from precomp_schemas.statistics import Statistics

FORMAT_VERSION = 2
VIEWS_VERSION = 1
"""Stored views need nothing of a later version, and so keep this one."""
MAX_AXIS = 65535
MAX_VIEWS = 200
"""A task keeps a file open for each view, and some systems allow only 256."""

Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]
Side = Annotated[int, Meta(ge=1, le=MAX_CANVAS)]
Axis = Annotated[int, Meta(ge=1, le=MAX_AXIS)]
Samples = Annotated[int, Meta(ge=1, le=10**9)]
Views = Annotated[int, Meta(ge=1, le=MAX_VIEWS)]
Word = Annotated[int, Meta(ge=0, le=2**32 - 1)]
Axes = Annotated[int, Meta(ge=1, le=4)]
Byte = Annotated[int, Meta(ge=0, le=255)]
Colour = tuple[Byte, Byte, Byte]
Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]
MemberName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*(\.[a-z]+)+$")]
Storage = Literal["raw", "packed", "jpeg"]
Format = Literal["wds", "zarr"]


class FieldEntry:
    """Every kind of field derives from this. They are defined in `precomp.fields` and by users.

    msgspec does not know this class, so it hands each of a layout's fields to a `dec_hook`.
    """


if TYPE_CHECKING:
    from precomp.fields import Field
else:
    Field = FieldEntry


class File(Struct, frozen=True):
    """A file, by its path below the dataset's folder."""

    path: str
    size: Word
    crc32c: Word


class Shard(Struct, frozen=True):
    """One view of a run of samples. Its files are a tar and its index, or those of a zarr group.

    View 0 has `counts` of what was mended in reading those samples, such as snapped pixels,
    and their `statistics`.
    """

    view: Count
    samples: Samples
    files: Annotated[tuple[File, ...], Meta(min_length=1)]
    counts: dict[str, int] = {}
    statistics: Statistics | None = None


class Problem(Struct, frozen=True):
    """Why a sample or an annotation was left out."""

    file: str
    reason: str
    detail: str


class Layout(Struct, frozen=True, omit_defaults=True):
    """What every sample of a split looks like. Sizes are width, height.

    A flip reverses `flip_axis` of the coordinates that `to_source` starts from. With `once`, each
    image is stored at its own shape, and `canvas` only repeats `size`. With `zoom`, the
    loader takes a scaled window of the canvas, whose pixels are stored as with `once`.
    """

    size: tuple[Side, Side]
    canvas: tuple[Side, Side]
    crop_step: Positive
    flip: bool
    flip_axis: Literal["x", "y"]
    fields: tuple[Field, ...]
    members: tuple[str, ...]
    once: bool = False
    zoom: bool = False


class Split(Struct, frozen=True):
    """A split. Each view's shards, in the order listed, hold samples 0 to `samples` - 1."""

    samples: Samples
    views: Views
    layout: Layout
    shards: tuple[Shard, ...]
    skipped: dict[str, int]
    bad_samples: tuple[Problem, ...]
    dropped_annotations: dict[str, int]
    bad_annotations: tuple[Problem, ...]

    @property
    def counts(self) -> dict[str, int]:
        total: Counter[str] = Counter()
        for shard in self.shards:
            total.update(shard.counts)
        return dict(total)

    @property
    def by_view(self) -> list[list[Shard]]:
        """Each view's shards, in the order of their samples."""
        views: list[list[Shard]] = [[] for _ in range(self.views)]
        for shard in self.shards:
            views[shard.view].append(shard)
        return views

    @property
    def size(self) -> int:
        """The bytes of its shards' files."""
        return sum(file.size for shard in self.shards for file in shard.files)


class Skeleton(Struct, frozen=True):
    """Joint names, and pairs of 0-based joint numbers."""

    joints: tuple[str, ...]
    limbs: tuple[tuple[int, int], ...]
    flip_pairs: tuple[tuple[int, int], ...] = ()


class Category(Struct, frozen=True, omit_defaults=True):
    """A class, with the id that its source gave it, and those of classes merged into it."""

    name: str
    source_id: int | str
    merged_ids: tuple[int | str, ...] = ()


class CameraInputs(Struct, frozen=True):
    """These settings turn new images of a dataset's cameras into its inputs.

    `colours` gives each colour its input class, or 255. `label_size` is the width and height of the
    source's labels. Where an input is projected onto the ground, `rig` has the numbers of each
    camera file: the drone's first, and then the cameras' in the order in which they are painted.
    """

    colours: Annotated[tuple[tuple[Colour, Byte], ...], Meta(min_length=1)]
    label_size: tuple[Axis, Axis]
    rig: dict[str, dict[str, float]] = {}


class Inputs(Struct, frozen=True):
    """What a split is made from, and into how many pieces.

    `annotations` is the SHA-256 of the annotations' bytes, and `images` that of the images' names
    and sizes. `members` has each one's number of axes in a shard, which zarr's file names follow.
    `vocabulary` is the SHA-256 of the classes and joints in order, which all sources decide.
    `contents` is that of the images' and label images' bytes. The first release left it empty.
    A split is `updated` if its samples lie in another order or other shards than in a fresh build.
    """

    annotations: str
    images: str
    views: Views
    tasks: Annotated[int, Meta(ge=1, le=10**6)]
    members: dict[MemberName, Axes]
    vocabulary: str = ""
    contents: str = ""
    updated: bool = False


class Job(Struct, frozen=True):
    """All that decides a dataset's bytes. `own_targets` has a hash of each one's code."""

    format_version: Positive
    format: Format
    source: str
    recipe: Recipe
    own_targets: dict[Name, str]
    image: Storage
    seed: int
    limit: int | None
    val_fraction: float | None
    inputs: dict[Name, Inputs]
    val_group: str | None = None


class Manifest(Job, frozen=True, kw_only=True):
    """A finished dataset.

    `files` are those that belong to no shard. `unused` names what the sources hold and the build
    did not use. `palette` has the colour that the source gives a class, by its name. `checksum`
    is the CRC-32C of the manifest with those digits as zeros.
    """

    skeleton: Skeleton | None
    source_joints: tuple[str, ...]
    classes: tuple[Category, ...]
    cameras: tuple[str, ...]
    input_classes: tuple[Category, ...]
    warnings: tuple[str, ...]
    splits: dict[Name, Split]
    files: tuple[File, ...]
    unused: tuple[str, ...] = ()
    palette: dict[str, Colour] = {}
    camera_inputs: CameraInputs | None = None
    checksum: Annotated[str, Meta(pattern=r"^[0-9a-f]{8}$")] = "00000000"
