"""A recipe: what to render, at what size, and how stored views vary."""

import math
from typing import Annotated, Literal

from msgspec import Meta, Struct

Size = Annotated[str, Meta(pattern=r"^[1-9][0-9]*x[1-9][0-9]*$", description="WIDTHxHEIGHT")]
Factor = Annotated[float, Meta(ge=0.01, le=100)]
Pixels = Annotated[float, Meta(ge=0.1, le=1000)]
JointPairs = tuple[tuple[str | int, str | int], ...]

BLOCK = 4
"""The side of a block of packed pixels."""

MAX_CANVAS = 8192


def parse_size(size: str) -> tuple[int, int]:
    width, height = size.split("x")
    return int(width), int(height)


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class ViewSettings(Section, frozen=True):
    """The ranges that each stored view of a training sample is drawn from."""

    scale: tuple[Factor, Factor] = (1.0, 1.0)
    stretch: tuple[Factor, Factor] = (1.0, 1.0)
    rotation: Annotated[float, Meta(ge=0, le=180)] = 0.0


class EvalSettings(Section, frozen=True):
    """Evaluation splits. Without a size, they have the output size."""

    size: Size | None = None


class HeatmapSettings(Section, frozen=True):
    """One Gaussian channel a joint."""

    sigma: Pixels = 8.0
    cutoff: Annotated[float, Meta(ge=0, le=0.99)] = 0.01
    sampling: Literal["area", "centre"] = "area"
    background: bool = False


class PafSettings(Section, frozen=True):
    """Two channels of part affinity field a limb."""

    half_width: Pixels = 8.0


class Recipe(Section, frozen=True, kw_only=True):
    """Everything about a dataset that is not the data. Lengths are in input pixels."""

    name: str = "custom"
    size: Size
    margin: Annotated[int, Meta(ge=0, le=MAX_CANVAS)] = 0
    stride: Annotated[int, Meta(ge=1, le=128)] = 1
    flip: bool = True
    flip_pairs: JointPairs | Literal["auto"] = "auto"
    joints: Literal["source", "openpose"] = "source"
    limbs: JointPairs | Literal["auto"] = "auto"
    category: str = ""
    exif: Literal["auto", "ignore"] = "auto"
    rescale_labels: bool = False
    loss_mask: bool = False
    view: ViewSettings = ViewSettings()
    eval: EvalSettings = EvalSettings()
    heatmaps: HeatmapSettings | None = None
    pafs: PafSettings | None = None

    @property
    def crop_step(self) -> int:
        """Crops start on whole blocks and whole cells, which keeps cropped targets exact."""
        return math.lcm(BLOCK, self.stride)
