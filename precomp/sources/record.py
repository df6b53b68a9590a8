"""What every reader is asked, and what it gives."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec import Struct

from precomp.arrays import Doubles
from precomp.geometry import Box
from precomp.images.photos import BadSample as BadSample
from precomp.sources.classes.table import ClassTable
from precomp.sources.context import ReadContext
from precomp_schemas.manifest import Problem
from precomp_schemas.recipe import Reads
from precomp_schemas.vocabulary import Vocabulary


class Region(Struct, frozen=True, gc=False):
    """A part of an image. `outline` is a COCO `segmentation`, as JSON, and the box stands in."""

    outline: bytes
    box: Box | None
    label: int = 0
    """Its class in a label map."""


class Subject(Struct, frozen=True, gc=False):
    """Whom a one-person sample shows."""

    place: int
    """Among the annotations of the image."""
    annotation_id: int | str | None
    box: Box


class LabelFile(Struct, frozen=True, gc=False):
    file: str
    """For messages."""
    path: str
    table: ClassTable
    others: tuple[str, ...] = ()
    """The paths of further masks of the same image, which are merged into this one."""
    classes: tuple[int, ...] = ()
    """If the masks are binary, the class in `table` of this one and of each of the others."""
    upright: bool = True
    """Whether the files' own EXIF orientation is applied."""


class Record(Struct, frozen=True, gc=False):
    """An image, and those of its labels that the recipe reads, in continuous coordinates."""

    file: str
    """As the annotations name it, until `find_images` makes it a path below the dataset."""
    image_id: int | str | None
    size: tuple[int, int] | None = None
    """The width and height that the labels refer to, where the annotations say."""
    people: Doubles | None = None
    """`(people, joints, 3)`."""
    subjects: tuple[Subject, ...] = ()
    """One for each of `people`, in one-person recipes."""
    ignored: tuple[Region, ...] = ()
    boxes: Doubles | None = None
    """`(N, 5)` rows of `x1, y1, x2, y2, class`."""
    in_shares: bool = False
    """Whether boxes are in shares of the image's sides, and not in pixels."""
    regions: tuple[Region, ...] = ()
    """What a label map is painted from, if there is no `label`."""
    label: LabelFile | None = None
    cameras: tuple[LabelFile, ...] = ()
    """Inputs that are label maps. `file` is then the label."""
    annotations: bytes = b"[]"
    """The source's own labels as JSON, for scoring. Training images have none."""
    fault: Problem | None = None
    """Why this is a bad sample, where the reader can tell."""
    path: str = ""
    file_size: int = 0
    exif_ignored: bool = False
    """Whether its labels refer to the photo as it is stored, whatever its EXIF says."""

    @property
    def samples(self) -> int:
        return len(self.subjects) or 1


@dataclass(frozen=True)
class SourceSplit:
    name: str
    own_name: str
    """What the dataset calls it, as in `train2017`."""
    file: Path
    sha256: str
    records: list[Record]
    folder: Path | None = None
    """Where the records' files lie, if the reader has seen them there."""
    skipped: dict[str, int] = field(default_factory=dict)
    """Images that are left out, and are not bad."""
    bad_annotations: list[Problem] = field(default_factory=list)
    unknown_images: list[Problem] = field(default_factory=list)
    """Annotations of images that are not there. These only warn."""


@dataclass(frozen=True)
class Source:
    root: Path
    splits: list[SourceSplit]
    warnings: list[str]
    label_warnings: Sequence[str] = ()
    """About the labels themselves. The manifest keeps them, so they hold no path."""
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    """It is known once all sources are read."""
    files: Collection[str | Path] = ()
    """The reader has read these files and folders, or has accounted for them in another way."""


@dataclass(frozen=True)
class Request:
    src: Path = Path()
    splits: Sequence[str] = ()
    """All, if there are none."""
    images: Path | None = None
    labels: Path | None = None
    classes: str | None = None
    joined: bool = False
    """Whether the build has other sources too."""


@dataclass(frozen=True)
class Dataset:
    """A dataset that has been found, and what it can be read for."""

    path: Path
    offers: tuple[Reads, ...]
    default_recipe: str
    read: Callable[[ReadContext], Source]
    settings: dict[str, Any] = field(default_factory=dict)
    """Recipe keys that the dataset's own config sets."""
