"""The loss mask has the share of each cell that is to be trained on."""

from precomp.annotations.sample import Scene
from precomp.arrays import Floats
from precomp.fields import MapsField, MapsFlip
from precomp.targets.target import BuiltInTarget


class LossMask(BuiltInTarget):
    @property
    def field(self) -> MapsField:
        flip = MapsFlip((0,), (1,))
        return MapsField("loss_mask", self.recipe.stride, (1.0,), flip, weighs_loss=True)

    def render(self, scene: Scene) -> Floats:
        from precomp.targets.loss_mask import encode

        return encode(scene.ignored, scene.to_source, scene.canvas, self.recipe.stride)

    def describe(self) -> list[str]:
        return ["loss mask"]


TARGET = LossMask
