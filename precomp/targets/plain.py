"""The fields that are stored as the scene has them."""

from dataclasses import dataclass

from precomp.arrays import Bytes, Floats
from precomp.targets.scene import Scene
from precomp_schemas.manifest import PixelsField, PointsField, Storage


@dataclass(frozen=True)
class Image:
    storage: Storage

    @property
    def field(self) -> PixelsField:
        return PixelsField("image", self.storage)

    def render(self, scene: Scene) -> Bytes:
        return scene.pixels


@dataclass(frozen=True)
class Keypoints:
    people: int
    joints: int
    partners: tuple[int, ...] | None

    @property
    def field(self) -> PointsField:
        return PointsField("keypoints", self.people, self.joints, self.partners)

    def render(self, scene: Scene) -> Floats:
        return scene.keypoints
