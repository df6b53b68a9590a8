"""Label maps: a class id a pixel, with 255 for ignore and for padding."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from precomp.arrays import Array, Bytes, Doubles, as_array
from precomp.errors import UsageError
from precomp.jit import kernel
from precomp.targets.scene import Scene
from precomp_schemas.manifest import LabelsField, LabelsFlip
from precomp_schemas.recipe import IGNORE

__all__ = ["decode", "encode"]


def encode(ids: Array, to_source: Array, size: tuple[int, int]) -> Bytes:
    """Resample `(h, w)` uint8 ids to (width, height), through a 2×3 affine from there to `ids`.

    Each pixel takes the id under its centre, and 255 where that falls outside.
    """
    source, matrix = as_array(ids), as_array(to_source).astype(np.float64)
    if source.ndim != 2 or source.dtype != np.uint8:
        raise UsageError(f"ids must be uint8 (height, width), not {source.dtype} {source.shape}.")
    if matrix.shape not in ((2, 3), (3, 3)):
        raise UsageError(f"to_source must be a 2x3 affine, not {matrix.shape}.")
    out = np.empty(size[::-1], np.uint8)
    _resample(np.require(source, requirements=["C", "W"]), np.ascontiguousarray(matrix), out)
    return out


@kernel
def _resample(ids: Bytes, to_source: Doubles, out: Bytes) -> None:
    height, width = ids.shape
    # A centre that lies exactly on an edge goes to the later pixel, whatever the matrix's rounding.
    shift_x, shift_y = to_source[0, 2] + 1e-7, to_source[1, 2] + 1e-7
    for row in range(out.shape[0]):
        start_x = to_source[0, 1] * (row + 0.5) + shift_x
        start_y = to_source[1, 1] * (row + 0.5) + shift_y
        for column in range(out.shape[1]):
            x = to_source[0, 0] * (column + 0.5) + start_x
            y = to_source[1, 0] * (column + 0.5) + start_y
            inside = 0 <= x < width and 0 <= y < height
            out[row, column] = ids[np.uint32(y), np.uint32(x)] if inside else IGNORE


def decode(scores: Any) -> Bytes:
    """`(B, classes, H, W)` scores to `(B, H, W)` ids: the best class, and the first of equals."""
    shape = tuple(getattr(scores, "shape", ()))
    if len(shape) != 4 or not 1 <= shape[1] <= IGNORE:
        raise UsageError(f"scores must be (B, classes, H, W) with up to 255 classes, not {shape}.")
    if hasattr(scores, "detach"):  # On its own device, so that only the ids are copied.
        return as_array(scores.detach().argmax(dim=1).byte())
    ids: Bytes = as_array(scores).argmax(axis=1).astype(np.uint8)
    return ids


@dataclass(frozen=True)
class Labels:
    classes: int
    flip: LabelsFlip | None

    @property
    def field(self) -> LabelsField:
        return LabelsField("labels", self.classes, self.flip, weighs_loss=True)

    def render(self, scene: Scene) -> Bytes:
        assert scene.labels is not None
        return scene.labels


@dataclass(frozen=True)
class Inputs:
    cameras: int
    classes: int
    flip: LabelsFlip | None

    @property
    def field(self) -> LabelsField:
        return LabelsField("inputs", self.classes, self.flip, self.cameras)

    def render(self, scene: Scene) -> Bytes:
        assert scene.inputs is not None
        return scene.inputs
