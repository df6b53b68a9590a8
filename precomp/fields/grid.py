"""The loader fills YOLOv2's grid from the cropped boxes, which takes a few cells for each."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from msgspec import Meta

from precomp.arrays import Array, Floats, as_array
from precomp.errors import UsageError
from precomp.fields.boxes import BoxesField
from precomp.fields.field import DerivedField, Info
from precomp.fields.filling import Filler, FillerSetup, PartialBatch
from precomp.fields.mirroring import maps_text, mirror_maps
from precomp_schemas.manifest import Layout, Positive
from precomp_schemas.recipe import Cells

if TYPE_CHECKING:
    from precomp.reports.pictures.panels import Panel


@dataclass(frozen=True)
class GridField(DerivedField):
    """This is YOLOv2's grid of the boxes field `of`, after the crop and flip."""

    stride: Positive
    anchors: Annotated[tuple[tuple[Cells, Cells], ...], Meta(min_length=1)]

    kind = "grid"
    planar = True

    def shape(self, layout: Layout) -> tuple[int, ...]:
        return len(self.anchors), 6, layout.size[1] // self.stride, layout.size[0] // self.stride

    def check(self, layout: Layout) -> None:
        self.origin(layout, BoxesField)
        if any(side % self.stride for side in layout.size):
            raise ValueError(f"the size must be a multiple of {self.stride}, for {self.name}")

    def filler(self, setup: FillerSetup) -> Filler:
        from precomp.kernels.grid import fill_grid

        anchors = np.array(self.anchors, np.float64)

        def fill(batch: PartialBatch, out: Floats) -> None:
            out.fill(0)
            fill_grid(batch.arrays[self.of], anchors, self.stride, out)

        return setup.filler(fill)

    def flip_back(self, output: Any, info: Info) -> Any:
        """Mirror YOLO's raw output, whose anchors may have an axis of their own."""
        name, shape, last = self.name, tuple(output.shape), info["layout"] == "nhwc"
        count, depth, at = len(self.anchors), 5 + len(info["classes"]), 3 if last else 1
        if output.ndim == 5:
            if shape[at : at + 2] != (count, depth):
                raise UsageError(
                    f"{name} with five axes must be a network's raw output, with axes of {count} "
                    f"anchors and {depth} values in place of the channels. It is {shape}."
                )
            if depth == 6:  # With one class, a target has the same shape, and its tx is no logit.
                values = np.moveaxis(as_array(output), (at, at + 1), (1, 2))
                if is_target(values) and values[:, :, 4].any():
                    raise UsageError(
                        f"{name} is a batch's target. flip_back takes a network's raw output."
                    )
            output = output.reshape(*shape[:at], count * depth, *shape[at + 2 :])
        slot = list(range(depth))
        for a, b in info["class_flip_pairs"]:
            slot[5 + a], slot[5 + b] = 5 + b, 5 + a
        channels = [anchor * depth + to for anchor in range(count) for to in slot]
        # sigmoid(-tx) = 1 - sigmoid(tx), so negating tx mirrors a centre within its cell.
        signs = [1 if channel % depth else -1 for channel in channels]
        return mirror_maps(name, output, last, "x", channels, signs).reshape(shape)

    def prediction(self, output: Array, info: Info) -> Array:
        """Turn a raw output into each anchor's confidence, as `(B, anchors, rows, columns)`."""
        if output.ndim != 4:
            return super().prediction(output, info)
        count, depth = len(self.anchors), 5 + len(info["classes"])
        if output.shape[1] != count * depth:
            raise ValueError(maps_text(count * depth, info["layout"] == "nhwc"))
        confidence: Array = (np.tanh(output[:, 4::depth].astype(np.float32) / 2) + 1) / 2
        return confidence

    def draw(self, value: Array, panel: "Panel") -> None:
        white = [(255, 255, 255)] * len(value)
        layer = panel.grid(value, self.anchors) if value.ndim == 4 else panel.maps(value, white)
        panel.add(self.name, layer)


def is_target(grids: Array, classes: float = math.inf) -> bool:
    """Say whether `(B, A, depth, H, W)` is a batch's grid, and not a network's raw output.

    With one class both have a depth of 6, but only a target holds exact flags and class numbers.
    """
    if grids.shape[2] != 6:
        return False
    flags, numbers = grids[:, :, 4], grids[:, :, 5]
    whole = (numbers >= 0) & (numbers < classes) & (numbers == np.floor(numbers))
    return bool((((flags == 0) | (flags == 1)) & whole).all())
