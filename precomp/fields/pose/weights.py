"""The loader weighs joints after the crop, since a crop decides which ones count."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import UNSET, Meta, UnsetType

from precomp.arrays import Floats
from precomp.fields.field import DerivedField
from precomp.fields.filling import Filler, FillerSetup, PartialBatch
from precomp.fields.points import PointsField
from precomp.fields.pose.joints import JointTarget
from precomp_schemas.manifest import Layout
from precomp_schemas.recipe import Share


@dataclass(frozen=True)
class WeightsField(DerivedField):
    """This has a weight for each joint of the first row of the points field `of`.

    It is 0 if the joint is unlabelled or out of bounds, `occluded` if its `v` is below 2, and else
    1, times the joint's entry in `factors`. The bounds are those of the layout's `JointTarget`s, or
    else the crop's edges.
    """

    occluded: Share
    factors: tuple[Annotated[float, Meta(ge=0, le=100)], ...] | UnsetType = UNSET

    kind = "weights"

    def shape(self, layout: Layout) -> tuple[int, ...]:
        return (self.origin(layout, PointsField).joints,)

    def check(self, layout: Layout) -> None:
        if self.factors is not UNSET and (len(self.factors),) != self.shape(layout):
            raise ValueError(f"{self.name} must have a factor for each joint")

    def filler(self, setup: FillerSetup) -> Filler:
        from precomp.fields.pose.fill_weights import weigh_joints

        size, factors = setup.layout.size, np.array(self.factors or np.ones(setup.shape), float)
        each = [f.bounds(size) for f in setup.layout.fields if isinstance(f, JointTarget)]
        corners = np.array(each or [(0, 0, *size)], float)
        bounds = np.append(corners[:, :2].max(axis=0), corners[:, 2:].min(axis=0))

        def fill(batch: PartialBatch, out: Floats) -> None:
            weigh_joints(batch.arrays[self.of], bounds, self.occluded, factors, batch.valid, out)

        return setup.filler(fill)
