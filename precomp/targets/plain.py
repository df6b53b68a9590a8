"""The fields that are stored as the scene has them."""

from dataclasses import dataclass

from precomp.arrays import Bytes, Floats
from precomp.targets.scene import Scene
from precomp_schemas.manifest import BoxesField, PixelsField, PointsField, Storage


@dataclass(frozen=True)
class Image:
    storage: Storage

    @property
    def field(self) -> PixelsField:
        return PixelsField("image", self.storage)

    def render(self, scene: Scene) -> Bytes:
        assert scene.pixels is not None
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


@dataclass(frozen=True)
class Boxes:
    rows: int
    classes: int
    partners: tuple[int, ...] | None
    min_area: float

    @property
    def field(self) -> BoxesField:
        return BoxesField("boxes", self.rows, self.classes, self.partners, self.min_area)

    def render(self, scene: Scene) -> Floats:
        return scene.boxes
