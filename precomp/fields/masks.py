"""Instance masks are stored as runs, with one mask for each box."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from precomp.arrays import Array
from precomp.fields.boxes import BoxesField
from precomp.fields.field import Field
from precomp.fields.filling import Filler, FillerSetup
from precomp.fields.members import ANY_ROWS, Member, rows_member
from precomp_schemas.manifest import Layout, Name

if TYPE_CHECKING:
    from precomp.reports.pictures.panels import Panel


@dataclass(frozen=True)
class MasksField(Field):
    """Mask `n` belongs to row `n` of the boxes field `of`. Masks may overlap."""

    of: Name

    kind = "masks"
    dtype = "int16"
    ragged = can_flip = True

    def shape(self, layout: Layout) -> tuple[int, ...]:
        """Return 0 for the number of runs, which differs from batch to batch."""
        return 0, 4

    def tile_members(self) -> tuple[Member, ...]:
        objects = (
            "For each box: its mask's bounds x1, y1, x2, y2, and the end of its runs, which start "
            "where those of the mask before end."
        )
        runs = "y, x1, x2: in row y, the mask has the columns from x1 up to, but not including, x2."
        return (
            rows_member(f"{self.name}.objects", "u4", ANY_ROWS, {"part": 5}, objects),
            rows_member(f"{self.name}.runs", "u2", ANY_ROWS, {"part": 3}, runs),
        )

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.of,)

    def check(self, layout: Layout) -> None:
        if not any(f.name == self.of and isinstance(f, BoxesField) for f in layout.fields):
            raise ValueError(f"{self.name} belongs to {self.of}, which must be a BoxesField")

    def encode_tile(self, value: Array) -> tuple[Array | bytes, ...]:
        """Encode an object array that has each mask's pixels, left and top."""
        from precomp.tiles.stored import encode_masks

        return encode_masks(value)

    def tile_filler(self, setup: FillerSetup) -> Filler:
        """The field `of` has moved the masks, since they give its boxes."""
        return lambda batch: batch.arrays[self.name]

    def draw(self, value: Array, panel: "Panel") -> None:
        """Draw a batch's runs, or a model's `(N, rows, columns)` flags."""
        from precomp.kernels.mask_runs import instance_masks

        masks = instance_masks({"masks": value}) if value.ndim == 2 else value
        boxes = panel.sample.get(self.of)
        classes = np.zeros(len(masks)) if boxes is None else boxes[:, 4]
        panel.add(self.name, replace(panel.masks(masks, classes), joins=self.of))
