"""The loader weighs joints after the crop, since a crop decides which ones count."""

from dataclasses import dataclass

from precomp.arrays import Floats
from precomp.fields.field import DerivedField
from precomp.fields.filling import Filler, FillerSetup, PartialBatch
from precomp.fields.points import PointsField
from precomp_schemas.manifest import Layout
from precomp_schemas.recipe import Share


@dataclass(frozen=True)
class WeightsField(DerivedField):
    """This has a weight for each joint of the first row of the points field `of`.

    It is 0 if the joint is unlabelled or outside the crop, `occluded` if its `v` is below 2, and
    else 1.
    """

    occluded: Share

    kind = "weights"

    def shape(self, layout: Layout) -> tuple[int, ...]:
        return (self.origin(layout, PointsField).joints,)

    def filler(self, setup: FillerSetup) -> Filler:
        from precomp.kernels.crop_labels import weigh_joints

        def fill(batch: PartialBatch, out: Floats) -> None:
            weigh_joints(batch.arrays[self.of], setup.layout.size, self.occluded, batch.valid, out)

        return setup.filler(fill)
