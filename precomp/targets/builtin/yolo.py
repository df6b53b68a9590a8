"""YOLOv2's grid of anchors is filled by the loader, from the cropped boxes."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from precomp.annotations.boxes import Boxes
from precomp.annotations.sample import Scene
from precomp.annotations.statistics import DataWarning, Totals, over
from precomp.arrays import Array, Doubles, as_array
from precomp.errors import UsageError
from precomp.fields import GridField
from precomp.fields.grid import is_target
from precomp.metrics.outputs import Outputs
from precomp.metrics.truth import Truth
from precomp.targets.builtin.anchors import with_fitted_anchors
from precomp.targets.finished.box_target import BoxTarget
from precomp.targets.finished.detections import Detections
from precomp.targets.target import MOST_DRAWN, ImageSize
from precomp.text.formatting import counted
from precomp_schemas.recipe import Recipe

if TYPE_CHECKING:
    from precomp.sources.record import Record


class YoloGrid(BoxTarget):
    needs = ("boxes",)
    fitted = ("anchors",)

    @cached_property
    def field(self) -> GridField:
        assert self.recipe.yolo and self.recipe.yolo.anchors != "auto"
        return GridField("grid", "boxes", self.recipe.stride, self.recipe.yolo.anchors)

    @cached_property
    def _anchors(self) -> Doubles:
        return np.array(self.field.anchors, np.float64)

    def fit(self, training: Sequence["Record"], image_size: ImageSize) -> tuple[Recipe, str]:
        return with_fitted_anchors(self.recipe, training, image_size)

    def find(self, outputs: Outputs, truths: Sequence[Truth] | None) -> Iterator[Detections]:
        most = self.limit if truths else None
        return (Detections(rows[:most].copy()) for rows in self._in_source(outputs))

    def objects_to_draw(self, outputs: Outputs) -> dict[str, list[Array]]:
        if np.ndim(outputs.arrays.get("grid", 0)) != 4:
            return {}
        found = []
        for rows in self._in_shares(outputs):
            centres, sides, scores, classes = np.split(rows[:MOST_DRAWN], [2, 4, 5], axis=1)
            corners = [(centres + way * sides / 2) * outputs.size for way in (-1, 1)]
            found.append(np.hstack([*corners, classes, scores]))
        return {"boxes": found}

    def _in_source(self, outputs: Outputs) -> Iterator[Doubles]:
        """Yield each sample's rows of `x1, y1, x2, y2, score, class`, which are not clipped."""
        for row, found in enumerate(self._in_shares(outputs)):
            corners = found[:, None, :2] + found[:, None, 2:4] * [[-0.5], [0.5]]
            moved = outputs.in_source(row, corners * outputs.size)
            yield np.column_stack([moved.reshape(-1, 4), found[:, 4:]])

    def _in_shares(self, outputs: Outputs) -> Sequence[Array]:
        from precomp.targets.yolo import decode

        count, classes = len(self._anchors), len(self.setup.vocabulary.classes)
        if outputs.arrays["grid"].ndim == 5:
            given = as_array(outputs.arrays["grid"])
            grids = np.moveaxis(given, (1, 2), (3, 4)) if outputs.channels_last else given
            encoded = is_target(grids, classes)
            if grids.shape[1:3] != (count, 6 if encoded else 5 + classes):
                slot, cells = f"{count}, {5 + classes}", "rows, columns"
                shape = f"{cells}, {slot}" if outputs.channels_last else f"{slot}, {cells}"
                raise UsageError(
                    f"grid with five axes must be (batch, {shape}), for {count} anchors and 5 + "
                    f"{classes} classes, or a batch's own target. It is {given.shape}."
                )
            raw, stride = outputs.unpadded(grids), outputs.stride("grid", grids.shape[3:])
        else:
            encoded, (raw, stride) = False, outputs.maps("grid", count * (5 + classes))
        if stride != self.recipe.stride:
            raise UsageError(
                f"grid has cells of {stride} pixels, and the anchors count cells of "
                f"{self.recipe.stride}."
            )
        if encoded:
            return list(map(self._encoded_boxes, raw))
        return decode(raw, self._anchors, self.options.conf, self.options.nms)

    def _encoded_boxes(self, grid: Array) -> Doubles:
        """Return rows like those of `yolo.decode`, from a target's `(A, 6, rows, columns)`."""
        cells = np.array(grid.shape[:1:-1])
        anchor, row, column = np.nonzero(grid[:, 4])
        slots = grid[anchor, :, row, column]
        centres = slots[:, :2] + np.column_stack([column, row])
        sides = np.exp(slots[:, 2:4]) * self._anchors[anchor]
        return np.column_stack([centres / cells, sides / cells, slots[:, 4:]])

    def count(self, scene: Scene) -> dict[str, int]:
        from precomp.kernels.grid import fill_grid

        stride, corners = self.recipe.stride, scene.boxes[:, :4].astype(np.float64)
        columns, rows = cells = [side // stride for side in scene.canvas]
        grid = np.zeros((1, len(self._anchors), 6, rows, columns), np.float32)
        fill_grid(scene.boxes[None], self._anchors, stride, grid)
        centres = (corners[:, :2] + corners[:, 2:]) / (2 * stride)
        claims = (centres >= 0) & (centres < cells) & (corners[:, 2:] > corners[:, :2])
        return {"crowded": int(claims.all(axis=1).sum() - np.count_nonzero(grid[0, :, 4]))}

    def info(self) -> dict[str, Any]:
        return {"anchors": list(self.field.anchors)}

    def describe(self) -> list[str]:
        return [f"and a grid of {counted(len(self._anchors), 'anchor')}"]

    def statistics(self, totals: Totals) -> dict[str, Any]:
        return {"boxes_missing_from_grid": totals.count("crowded")}

    def warnings(self, totals: Totals) -> Iterator[DataWarning]:
        crowded, objects = totals.count("crowded"), totals.objects
        # Tiny boxes crowd the grid too, and have a warning that names their cause.
        tiny = over(totals.count("small"), objects, Boxes.small_share)
        if over(crowded, objects, 0.4) and not tiny:
            yield DataWarning(
                "crowded",
                f"{crowded:,} of {objects:,} boxes are missing from the grid, since another has "
                "their cell and anchor. Remove repeated labels, or --set a larger size, or "
                "yolo.anchors that fit the boxes.",
            )

    def lost_objects(self, totals: Totals) -> Iterator[str]:
        if crowded := totals.count("crowded"):
            yield (
                f"{crowded:,} of {totals.objects:,} boxes missing from the grid, since another box "
                "has the same cell and anchor"
            )


TARGET = YoloGrid
