"""SimCC states each joint's x and y as a Gaussian over a row of bins."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from precomp.arrays import Array, Floats
from precomp.errors import UsageError
from precomp.fields.field import Info, Size
from precomp.fields.filling import Filler, FillerSetup, PartialBatch
from precomp.fields.pose.joints import Bounds, JointTarget, joint_partners
from precomp_schemas.manifest import Layout
from precomp_schemas.recipe import Pixels

if TYPE_CHECKING:
    from precomp.reports.pictures.panels import Panel

_BANDS = 16
"""A preview shows the bins in a band along one edge, which is one of this many."""


@dataclass(frozen=True)
class SimccField(JointTarget):
    """Bin `i` of `axis` lies at the pixel `0.5 + i / bins`. `sigma` is in bins, for x and for y."""

    axis: Literal["x", "y"]
    bins: Annotated[float, Meta(ge=0.25, le=16)]
    sigma: tuple[Pixels, Pixels]

    kind = "simcc"

    def shape(self, layout: Layout) -> tuple[int, ...]:
        return self.joints(layout), self.length(layout.size)

    def length(self, size: Size) -> int:
        return round(size["xy".index(self.axis)] * self.bins)

    def bounds(self, size: Size) -> Bounds:
        # A joint counts while its bin is within three sigmas of the rows, and one more before them.
        reach = 3 * np.array(self.sigma)
        ends = np.ceil([*(-reach - 1), *(np.rint(np.multiply(size, self.bins)) + reach)])
        left, top, right, bottom = (0.5 + (ends - 0.5) / self.bins).tolist()
        return left, top, right, bottom

    def filler(self, setup: FillerSetup) -> Filler:
        from precomp.fields.pose.fill_simcc import fill_bins

        axis, bounds = "xy".index(self.axis), np.array(self.bounds(setup.layout.size))
        reach = setup.shape[1] + math.ceil(7 * self.sigma[axis]) + 2
        bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) / self.sigma[axis]) ** 2)
        bell = np.where(bell > 1e-10, bell, 0).astype(np.float32)

        def fill(batch: PartialBatch, out: Floats) -> None:
            fill_bins(batch.arrays[self.of], axis, self.bins, bounds, bell, out)

        return setup.filler(fill)

    def flip_back(self, output: Any, info: Info) -> Any:
        wanted = len(info["joints"]), self.length(info["size"])
        if tuple(output.shape[1:]) != wanted:
            raise UsageError(
                f"{self.name} must be (batch, {wanted[0]}, {wanted[1]}), not {tuple(output.shape)}."
            )
        swapped = output[:, joint_partners(info)]
        if self.axis == "y":
            return swapped
        # The bins go on past the last pixel's centre, so a mirror is more than their reverse.
        last = round((info["size"][0] - 1) * self.bins)
        return swapped[..., (last - np.arange(wanted[1])).clip(0, wanted[1] - 1).tolist()]

    def draw(self, value: Array, panel: "Panel") -> None:
        bands = np.zeros((len(value), _BANDS, value.shape[1]), np.float32)
        bands[:, 0] = value
        layer = panel.maps(
            bands if self.axis == "x" else bands.swapaxes(1, 2), panel.joint_colours[0]
        )
        panel.add(self.name, replace(layer, dims=False))
