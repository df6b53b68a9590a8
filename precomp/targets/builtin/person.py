"""One-person samples have a weight for each joint, which the loader fills after the crop."""

from precomp.fields import WeightsField
from precomp.targets.target import BuiltInTarget


class KeypointWeights(BuiltInTarget):
    @property
    def field(self) -> WeightsField:
        assert self.recipe.person
        return WeightsField("keypoint_weights", "keypoints", self.recipe.person.occluded_weight)


TARGET = KeypointWeights
