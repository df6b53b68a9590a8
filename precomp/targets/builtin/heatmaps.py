"""Heatmaps have a Gaussian channel for each joint."""

from collections.abc import Iterator

from precomp.annotations.sample import Scene
from precomp.arrays import Floats
from precomp.errors import UsageError
from precomp.fields import Field, MapsField, MapsFlip
from precomp.fields.pose.heatmaps import PersonHeatmapsField
from precomp.metrics.outputs import Outputs
from precomp.targets.builtin.poses import People, PoseTarget, lone_people
from precomp_schemas.recipe import HeatmapSettings


class Heatmaps(PoseTarget):
    @property
    def _table(self) -> HeatmapSettings:
        assert self.recipe.heatmaps
        return self.recipe.heatmaps

    def check(self) -> None:
        table = self._table
        plain = table.sampling == "centre" and not table.background and not self.recipe.pafs
        if self._filled_in_loader and not (self.recipe.person and plain):
            key = "view.fresh" if table.grid == "centred" else f'heatmaps.grid = "{table.grid}"'
            raise UsageError(
                f'{key} takes a [person] table, heatmaps.sampling = "centre", and no background '
                "or PAFs. Start from --recipe hrnet."
            )

    @property
    def _filled_in_loader(self) -> bool:
        return self._table.grid != "centred" or self.recipe.view.fresh

    @property
    def field(self) -> Field:
        table, stride = self._table, self.recipe.stride
        if self._filled_in_loader:
            settings = stride, table.sigma, table.cutoff, table.grid
            return PersonHeatmapsField("heatmaps", "keypoints", *settings)
        joints, partners = len(self.skeleton.joints), self.setup.joint_partners
        fill = (0.0,) * joints + (1.0,) * table.background
        flip = (
            MapsFlip((*partners, joints)[: len(fill)], tuple(1 for _ in fill)) if partners else None
        )
        return MapsField("heatmaps", stride, fill, flip)

    def render(self, scene: Scene) -> Floats:
        from precomp.targets.heatmaps import encode

        table = self._table
        return encode(
            scene.keypoints,
            scene.canvas,
            stride=self.recipe.stride,
            sigma=table.sigma,
            cutoff=table.cutoff,
            sampling=table.sampling,
            background=table.background,
        )

    @property
    def outputs(self) -> tuple[str, ...]:
        return ("heatmaps", "pafs") if self.recipe.pafs and self.skeleton.limbs else ("heatmaps",)

    def find_people(self, outputs: Outputs) -> People:
        from precomp.targets import heatmaps, paf_people

        joints, limbs = len(self.skeleton.joints), self.skeleton.limbs
        maps, stride = outputs.maps("heatmaps", joints, joints + 1)
        background = maps.shape[1] > joints
        if "pafs" not in self.outputs or "pafs" not in outputs.arrays:
            grid, sigma = self._table.grid, self._table.sigma
            return lone_people(
                heatmaps.decode(maps, stride=stride, background=background, grid=grid, sigma=sigma)
            )
        fields, _ = outputs.maps("pafs", 2 * len(limbs))
        people = max(self.options.most_objects, self.options.max_detections or 0)
        most = max(2 * people, paf_people.MAX_PEOPLE)
        return paf_people.decode(
            maps, fields, limbs, stride=stride, background=background, max_people=most
        )

    def describe(self) -> list[str]:
        cells = self._table.sigma / self.recipe.stride
        name = "heatmaps" if self._table.grid == "centred" else f"{self._table.grid} heatmaps"
        return [
            f"{name} with sigma {self._table.sigma:g} px = {cells:.3g} cell{'s' * (cells != 1)}"
        ]

    def recipe_warnings(self) -> Iterator[str]:
        sigma, stride = self._table.sigma, self.recipe.stride
        if 2 * sigma < stride:
            yield (
                f"heatmaps.sigma is {sigma:g} px, only {sigma / stride:.3g} cells, so peaks will "
                f"be weak. It counts input pixels: for {sigma:g} cells, add "
                f"--set heatmaps.sigma={sigma * stride:g}."
            )


TARGET = Heatmaps
