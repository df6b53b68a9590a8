"""A recipe says what to render, at what size, and how stored views vary."""

import math
from typing import Annotated, Literal

from msgspec import Meta, Struct

Size = Annotated[str, Meta(pattern=r"^[1-9][0-9]*x[1-9][0-9]*$", description="WIDTHxHEIGHT")]
EvalSize = Annotated[
    str, Meta(pattern=r"^(auto|[1-9][0-9]*x[1-9][0-9]*)$", description="WIDTHxHEIGHT, or auto")
]
Factor = Annotated[float, Meta(ge=0.01, le=100)]
Pixels = Annotated[float, Meta(ge=0.1, le=1000)]
Share = Annotated[float, Meta(ge=0, le=1)]
Degrees = Annotated[float, Meta(ge=0, le=180)]
Cells = Annotated[float, Meta(ge=0.001, le=10000)]
Sigma = Annotated[float, Meta(gt=0, le=10)]
Band = Annotated[int, Meta(ge=1, le=65535)]
Value = Annotated[float, Meta(ge=-1e38, le=1e38)]
Area = Annotated[float, Meta(ge=0.0001, le=1)]
Level = Annotated[int, Meta(ge=0, le=255)]
JointPairs = tuple[tuple[str | int, str | int], ...]
Grid = Literal["centred", "msra", "dark", "udp"]

Reads = Literal["keypoints", "boxes", "masks", "label maps", "cameras", "image classes"]
"""Targets are made from these kinds of annotation."""

IGNORE = 255
"""In a label map, this marks a pixel that has no class."""

BLOCK = 4
"""A block of packed pixels has this side."""

MAX_CANVAS = 8192

MAX_SIDE = 65535
"""An image that is stored once has no longer side than this."""

MIN_AREA = 0.25
"""By default, a crop drops a box that keeps less than this share of its area."""

RECIPE_VERSION = 2
"""Version 1 centred evaluation images between pixels, honoured XMP, and had no value window."""


def parse_size(size: str) -> tuple[int, int]:
    width, height = size.split("x")
    return int(width), int(height)


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class ViewSettings(Section, frozen=True):
    """Each stored view of a training sample is drawn from these ranges.

    A draw with a sigma is normal, and is clipped to its range or, with `truncate`, drawn within it.
    `spread` deals the ranges' quarters out among each four views of a sample. `shift` is in shares
    of a person's window. A share `half_body` of the views shows half of a person who has at least
    `half_body_joints`. `padding` is the colour outside the image, in evaluation too.

    With `fresh`, views are stored at a scale of 1 on a larger canvas, and the loader draws `scale`
    and `shift` in every epoch.
    """

    fit: Literal["short", "long", "crop"] = "short"
    scale: tuple[Factor, Factor] = (1.0, 1.0)
    scale_sigma: Annotated[float, Meta(ge=0, le=100)] = 0.0
    stretch: tuple[Factor, Factor] = (1.0, 1.0)
    rotation: Degrees = 0.0
    rotation_sigma: Degrees = 0.0
    rotation_share: Share = 1.0
    shift: Share = 0.0
    shift_sigma: Share = 0.0
    shift_share: Share = 1.0
    half_body: Share = 0.0
    half_body_joints: Annotated[int, Meta(ge=2, le=65535)] = 9
    truncate: bool = False
    spread: bool = False
    fresh: bool = False
    padding: tuple[Level, Level, Level] = (128, 128, 128)


class CropSettings(Section, frozen=True):
    """With this table, each image is stored once, and the loader draws from these ranges.

    An image's `fit` side is scaled to the output's, and then by `scale`. `aspect` stretches its
    width over its height. With `area`, a window of that share of the image and of that `aspect`
    fills the output instead. `mosaic` and the flips are probabilities. An object is dropped if it
    keeps under `min_area` of its box's area, or has a side under `min_side`.
    """

    mosaic: Share = 0.0
    scale: tuple[Factor, Factor] = (1.0, 1.0)
    aspect: tuple[Factor, Factor] = (1.0, 1.0)
    area: tuple[Area, Area] | None = None
    shift: Share = 0.0
    fit: Literal["long", "short", "none"] = "long"
    place: Literal["centre", "top-left"] = "centre"
    flip_horizontal: Share = 0.5
    flip_vertical: Share = 0.0
    min_area: Share = 0.1
    min_side: Annotated[float, Meta(ge=0, le=1000)] = 2.0
    padding: tuple[Level, Level, Level] = (114, 114, 114)

    @property
    def evaluation_fit(self) -> Literal["long", "short", "none"]:
        """Evaluation shows the whole image, or with `area` its centre, or it at its own scale."""
        if self.area:
            return "short"
        return "none" if self.fit == "none" else "long"


class PersonSettings(Section, frozen=True):
    """Each person becomes a sample, in a window on that person's box.

    `joint_weights` multiplies each joint's loss weight by that of the known skeleton.
    """

    padding: Factor = 1.25
    occluded_weight: Share = 1.0
    joint_weights: bool = False


class EvalSettings(Section, frozen=True):
    """These settings frame evaluation splits, which without a size have the output size.

    An image is fitted into `size`, with its short side at no more than `short_side`. A build
    replaces the size "auto" by values of both that keep images at a scale that training sees.

    `sigmas` are those of OKS: one number, one for each of the source's joints, or the name of a
    known skeleton.
    """

    size: EvalSize | None = None
    short_side: Annotated[int, Meta(ge=1, le=MAX_CANVAS)] | None = None
    sigmas: Sigma | tuple[Sigma, ...] | str = "auto"


class PixelSettings(Section, frozen=True):
    """These settings say how an image's values become 8-bit RGB.

    `window` has the values that become 0 and 255 in images of more than 8 bits. A build that has
    such images replaces "auto" by numbers. `float_window` takes its place in float images whose
    values have other units than the integer ones. `bands` are one or three, counted from 1.
    Images that are stored once are shrunk to `longest_side`, in place of what the recipe needs.
    """

    window: tuple[Value, Value] | Literal["auto"] = "auto"
    float_window: tuple[Value, Value] | Literal["auto"] = "auto"
    bands: tuple[Band, ...] = ()
    longest_side: Annotated[int, Meta(ge=1, le=MAX_SIDE)] | None = None


class HeatmapSettings(Section, frozen=True):
    """Heatmaps have a Gaussian channel for each joint. Any `grid` but "centred" is mmpose's."""

    sigma: Pixels = 8.0
    cutoff: Annotated[float, Meta(ge=0, le=0.99)] = 0.01
    sampling: Literal["area", "centre"] = "area"
    background: bool = False
    grid: Grid = "centred"


class SimccSettings(Section, frozen=True):
    """SimCC has a row of bins along x and one along y for each joint, with `bins` to a pixel.

    `sigma` is that of the Gaussian along x and along y, in bins.
    """

    bins: Annotated[float, Meta(ge=0.25, le=16)] = 2.0
    sigma: tuple[Pixels, Pixels] = (4.9, 5.66)


class PafSettings(Section, frozen=True):
    """Part affinity fields have two channels for each limb."""

    half_width: Pixels = 8.0


class LabelSettings(Section, frozen=True):
    """A label map has a class id for each pixel. With `cameras`, the input is label maps too."""

    colour_tolerance: Annotated[int, Meta(ge=0, le=32)] = 3
    ignore: tuple[str | int, ...] = ()
    cameras: bool = False


class YoloSettings(Section, frozen=True):
    """YOLOv2's grid is filled from boxes. Anchors are a width and a height, in cells.

    A build replaces "auto" by those that it fits, so a manifest always has numbers.
    """

    anchors: tuple[tuple[Cells, Cells], ...] | Literal["auto"]
    min_area: Share = MIN_AREA
    keep_difficult: bool = True


class ClassSettings(Section, frozen=True):
    """These settings say which of the source's classes are built, and under which names.

    `rename` goes from an old name to a new one, and `merge` from a new name to several old ones.
    `keep` and `drop` take either kind, and `keep` also gives the order.
    """

    keep: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    rename: dict[str, str] = {}
    merge: dict[str, tuple[str, ...]] = {}


class SkeletonSettings(Section, frozen=True):
    """These settings say which joints are built, and what they are called.

    `name` is that of a known skeleton, and `joints` lists one's own. Either picks the sources'
    joints by name, or names them in order where they have only numbers. `rename` applies first.
    `upper`, `lower` and `weights` replace the halves and the loss weights of a known skeleton.
    """

    name: str = ""
    joints: tuple[str, ...] = ()
    rename: dict[str, str] = {}
    upper: tuple[str, ...] = ()
    lower: tuple[str, ...] = ()
    weights: dict[str, Annotated[float, Meta(ge=0, le=100)]] = {}


class Recipe(Section, frozen=True, kw_only=True):
    """A recipe holds all about a dataset that is not its data. Lengths are in input pixels.

    A build writes the current `version`, so that a Preprocessor can match an older dataset. It
    replaces `exif = "auto"` by "stored" where the labels refer to photos as they are stored.
    `annotations` are stored besides those that the targets need.
    """

    name: str = "custom"
    version: Annotated[int, Meta(ge=1, le=RECIPE_VERSION)] = 1
    size: Size
    margin: Annotated[int, Meta(ge=0, le=MAX_CANVAS)] = 0
    stride: Annotated[int, Meta(ge=1, le=128)] = 1
    flip: bool = True
    flip_pairs: JointPairs | Literal["auto"] = "auto"
    joints: Literal["source", "openpose", "cpm"] = "source"
    limbs: JointPairs | Literal["auto"] = "auto"
    category: str = ""
    exif: Literal["auto", "upright", "stored", "ignore"] = "auto"
    rescale_labels: bool = False
    annotations: tuple[Reads, ...] = ()
    classes: ClassSettings = ClassSettings()
    skeleton: SkeletonSettings = SkeletonSettings()
    pixels: PixelSettings = PixelSettings()
    view: ViewSettings = ViewSettings()
    crop: CropSettings | None = None
    eval: EvalSettings = EvalSettings()
    person: PersonSettings | None = None
    heatmaps: HeatmapSettings | None = None
    simcc: SimccSettings | None = None
    pafs: PafSettings | None = None
    loss_mask: bool = False
    keep_empty: Share = 0.0
    labels: LabelSettings | None = None
    yolo: YoloSettings | None = None

    @property
    def ranges(self) -> CropSettings | ViewSettings:
        """Return the table that has the `fit` and `scale` of training."""
        return self.crop or self.view

    @property
    def window_inset(self) -> int:
        """Return the pixels by which a person's window is smaller than the output."""
        return int(bool(self.heatmaps and self.heatmaps.grid == "udp"))

    @property
    def crop_step(self) -> int:
        """Crops start on whole blocks, and on whole cells of maps, which keeps those exact."""
        return math.lcm(BLOCK, self.stride if self.heatmaps or self.pafs or self.loss_mask else 1)
