"""One person's heatmaps are filled in the loader where a crop or flip would not keep them exact."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from precomp.arrays import Array, Doubles, Floats
from precomp.fields.field import Info, Size
from precomp.fields.filling import Filler, FillerSetup, PartialBatch
from precomp.fields.mirroring import maps_text, mirror_maps
from precomp.fields.pose.joints import Bounds, JointTarget, joint_partners
from precomp_schemas.manifest import Layout, Positive
from precomp_schemas.recipe import Grid, Pixels, Share

if TYPE_CHECKING:
    from precomp.reports.pictures.panels import Panel


def cell_places(grid: Grid, cells: Size, stride: int) -> tuple[float, Doubles]:
    """Return the pixel at which the first cell lies, and the pixels between cells along x and y."""
    sides = np.array(cells, float)
    if grid == "udp":
        return 0.5, (sides * stride - 1) / np.maximum(sides - 1, 1)
    return (stride / 2 if grid == "centred" else 0.5), np.full(2, float(stride))


@dataclass(frozen=True)
class PersonHeatmapsField(JointTarget):
    """Each joint has a map with one Gaussian of `sigma` input pixels, on the named `grid`."""

    stride: Positive
    sigma: Pixels
    cutoff: Share
    grid: Grid

    kind = "person_heatmaps"
    planar = True

    def shape(self, layout: Layout) -> tuple[int, ...]:
        return self.joints(layout), *self._cells(layout.size)[::-1]

    def _cells(self, size: Size) -> Size:
        return size[0] // self.stride, size[1] // self.stride

    def check(self, layout: Layout) -> None:
        if any(side % self.stride for side in layout.size):
            raise ValueError(f"the size must be a multiple of {self.stride}, for {self.name}")

    def describe(self) -> dict[str, Any]:
        return {"grid": self.grid}

    def bounds(self, size: Size) -> Bounds:
        if self.grid == "centred":
            return 0, 0, *size
        radius, cells = 3 * self.sigma / self.stride, self._cells(size)
        # mmpose keeps a joint while its square touches the map. All but "dark" round it first.
        before, after = (
            (radius + 1, radius) if self.grid == "dark" else (radius + 2.5, radius - 0.5)
        )
        origin, pitch = cell_places(self.grid, cells, self.stride)
        left, top = (origin - before * pitch).tolist()
        right, bottom = (origin + np.add(cells, after) * pitch).tolist()
        return left, top, right, bottom

    def filler(self, setup: FillerSetup) -> Filler:
        from precomp.fields.pose.fill_heatmaps import fill_heatmaps

        sigma, cutoff = self.sigma / self.stride, float(self.cutoff)
        reach = sigma * math.sqrt(-2 * math.log(max(cutoff, 1e-8)))
        if self.grid != "centred":
            reach = min(reach, 3 * sigma + 0.5)
        origin, pitch = cell_places(self.grid, self._cells(setup.layout.size), self.stride)
        settings = origin, pitch, self.grid == "msra", sigma, reach, cutoff, setup.channels_last

        def fill(batch: PartialBatch, out: Floats) -> None:
            fill_heatmaps(batch.arrays[self.of], *settings, out)

        return setup.filler(fill, any_layout=True)

    def flip_back(self, output: Any, info: Info) -> Any:
        last = info["layout"] == "nhwc"
        maps = mirror_maps(self.name, output, last, "x", joint_partners(info))
        if self.grid in ("centred", "udp"):
            return maps
        # These cells start at the first pixel and stop short of the last, so a mirror moves them.
        columns = [0, *range(maps.shape[3 - last] - 1)]
        return maps[:, :, columns] if last else maps[..., columns]

    def prediction(self, output: Array, info: Info) -> Array:
        if output.ndim != 4 or output.shape[1] != len(info["joints"]):
            raise ValueError(maps_text(len(info["joints"]), info["layout"] == "nhwc"))
        return output.astype(np.float32)

    def draw(self, value: Array, panel: "Panel") -> None:
        panel.add(self.name, panel.maps(value, panel.joint_colours[0]))
