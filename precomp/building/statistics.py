"""Gather a task's statistics, from each sample's plain view."""

from precomp.building.renderer import Renderer
from precomp.building.sample import Sample
from precomp.targets.scene import Scene
from precomp_schemas.statistics import Statistics


class Gatherer:
    def __init__(self, renderer: Renderer) -> None:
        self._samples = 0

    def add(self, sample: Sample, scene: Scene) -> None:
        self._samples += 1

    def result(self) -> Statistics:
        return Statistics(self._samples)
