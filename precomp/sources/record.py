"""Every reader takes a `Request`, finds a `Dataset`, and reads that into a `Source`."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from precomp.arrays import Doubles
from precomp.camera.rig import Rig
from precomp.geometry import Box
from precomp.images.photos import BadSample as BadSample
from precomp.metrics.truth import PersonBox
from precomp.sources.classes.table import ClassTable
from precomp.sources.context import ReadContext
from precomp_schemas.manifest import Problem
from precomp_schemas.recipe import Reads
from precomp_schemas.vocabulary import Vocabulary

CameraStep = Literal["occlusion", "projection"]


class Region(Struct, frozen=True, gc=False):
    """A region's `outline` is a COCO `segmentation`, as JSON. Without one, its box is used."""

    outline: bytes
    box: Box | None
    label: int = 0
    """The region is painted with this class in a label map."""


class Subject(Struct, frozen=True, gc=False):
    """A subject is the person whom a one-person sample shows."""

    place: int
    """This is the person's index among the annotations of the image."""
    annotation_id: int | str | None
    box: Box
    detected: PersonBox | None = None
    """If a detector found the box, `place` counts among the image's boxes."""


class LabelFile(Struct, frozen=True, gc=False):
    file: str
    """Messages use this name."""
    path: str
    table: ClassTable
    others: tuple[str, ...] = ()
    """These further masks of the same image are merged into this one."""
    classes: tuple[int, ...] = ()
    """If the masks are binary, this has the class in `table` of `path` and each of `others`."""
    upright: bool = True
    """The files' own EXIF orientation is applied."""


class MadeLabel(LabelFile, frozen=True, gc=False, kw_only=True):
    """This label image is not on disk. `step` makes it from `path` and `others`."""

    step: CameraStep
    rig: Rig


class Record(Struct, frozen=True, gc=False):
    """A record has an image and the labels that the recipe reads, in continuous coordinates."""

    file: str
    """This is the name in the annotations, until `find_images` makes it a relative path."""
    image_id: int | str | None
    size: tuple[int, int] | None = None
    """The labels refer to this width and height, if the annotations state them."""
    people: Doubles | None = None
    """The keypoints are `(people, joints, 3)`."""
    subjects: tuple[Subject, ...] = ()
    """One-person recipes have a subject for each of `people`."""
    ignored: tuple[Region, ...] = ()
    boxes: Doubles | None = None
    """The boxes are `(N, 5)` rows of `x1, y1, x2, y2, class`."""
    origins: tuple[tuple[int | str | None, int], ...] = ()
    """For each box, this has its annotation's id, and its index among those of the image."""
    outlines: tuple[bytes, ...] = ()
    """For each box, this has its COCO `segmentation` as JSON, if the recipe reads masks."""
    ignore_boxes: tuple[tuple[float, float, float, float, int | None], ...] = ()
    """These are crowds and other regions not to learn from. One of no known class has class 0."""
    class_id: int | None = None
    in_shares: bool = False
    """Boxes and outlines are in fractions of the image's width and height, not in pixels."""
    regions: tuple[Region, ...] = ()
    """A label map is painted from these, if there is no `label`."""
    label: LabelFile | None = None
    cameras: tuple[LabelFile, ...] = ()
    """These inputs are label maps themselves, and `file` is then the label."""
    annotations: bytes = b"[]"
    """Scoring uses the source's own labels, as JSON. Training images have none."""
    fault: Problem | None = None
    """This says why the sample is bad, if the reader already knows."""
    path: str = ""
    file_size: int = 0
    exif_ignored: bool = False
    """The labels refer to the photo as it is stored, whatever its EXIF says."""

    @property
    def samples(self) -> int:
        return len(self.subjects) or 1


@dataclass(frozen=True)
class SourceSplit:
    name: str
    own_name: str
    """This is the dataset's name for the split, such as `train2017`."""
    file: Path
    sha256: str
    records: list[Record]
    folder: Path | None = None
    """The records' files are in this folder, if the reader has listed it."""
    skipped: dict[str, int] = field(default_factory=dict)
    """This counts, by reason, the images that are left out without being bad."""
    bad_annotations: list[Problem] = field(default_factory=list)
    unknown_images: list[Problem] = field(default_factory=list)
    """These annotations are for unknown images, and cause only a warning."""


@dataclass(frozen=True)
class Source:
    root: Path
    splits: list[SourceSplit]
    warnings: list[str]
    label_warnings: Sequence[str] = ()
    """These concern the labels themselves. The manifest keeps them, so they hold no path."""
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    """This is known once all sources are read."""
    files: Collection[str | Path] = ()
    """The reader has read these files and folders, or has accounted for them in another way."""
    remarks: Sequence[str] = ()
    """The plan prints these lines below the recipe."""


@dataclass(frozen=True)
class Request:
    src: Path = Path()
    splits: Sequence[str] = ()
    """If this is empty, all splits are read."""
    images: Path | None = None
    labels: Path | None = None
    classes: str | None = None
    cameras: Path | None = None
    joined: bool = False
    """The build has other sources too."""


@dataclass(frozen=True)
class Dataset:
    """A dataset has been found at `path`, and `offers` these kinds of annotation."""

    path: Path
    offers: tuple[Reads, ...]
    default_recipe: str
    read: Callable[[ReadContext], Source]
    settings: dict[str, Any] = field(default_factory=dict)
    """The dataset's own config sets these recipe keys."""
    on_request: tuple[Reads, ...] = ()
    """Its files can also be read as these kinds, though nothing shows that they are meant so."""
