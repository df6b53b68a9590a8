"""Part affinity fields have two channels for each limb. The heatmaps' target decodes them."""

from typing import Literal

from precomp.annotations.sample import Scene
from precomp.arrays import Floats
from precomp.fields import Field, MapsField, MapsFlip
from precomp.skeletons.pairs import mirror_limbs
from precomp.targets.target import BuiltInTarget


class Pafs(BuiltInTarget):
    @property
    def _limbs(self) -> tuple[tuple[int, int], ...]:
        return self.setup.skeleton.limbs if self.setup.skeleton else ()

    @property
    def _half_width(self) -> float:
        assert self.recipe.pafs
        return self.recipe.pafs.half_width

    @property
    def field(self) -> MapsField:
        return MapsField("pafs", self.recipe.stride, (0.0, 0.0) * len(self._limbs), self._flip())

    @property
    def fields(self) -> tuple[Field, ...]:
        return (self.field,) if self._limbs else ()

    def _flip(self) -> MapsFlip | None:
        limbs, partners = self._limbs, self.setup.joint_partners
        if partners is None:
            return None
        channels: list[int] = []
        signs: list[Literal[-1, 1]] = []
        for (a, _), mirror in zip(limbs, mirror_limbs(limbs, partners), strict=True):
            assert mirror is not None
            channels += (2 * mirror, 2 * mirror + 1)
            # A mirror negates x. A mirror limb that is listed backwards negates both again.
            signs += (-1, 1) if limbs[mirror][0] == partners[a] else (1, -1)
        return MapsFlip(tuple(channels), tuple(signs))

    def render(self, scene: Scene) -> Floats:
        from precomp.targets.pafs import encode

        stride, width = self.recipe.stride, self._half_width
        return encode(scene.keypoints, self._limbs, scene.canvas, stride=stride, half_width=width)

    def describe(self) -> list[str]:
        return [f"PAFs with half-width {self._half_width:g} px"] if self._limbs else []


TARGET = Pafs
