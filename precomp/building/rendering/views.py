"""Each training view of a sample is drawn from the seed, its number and the sample's identity."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from precomp import geometry
from precomp.annotations.sample import Sample
from precomp.arrays import Array, Doubles
from precomp.draws import uniform
from precomp.skeletons.roles import JointRoles, joint_roles
from precomp.sources.splits.names import TRAIN
from precomp.targets.target_set import TargetSet
from precomp_schemas.manifest import Layout
from precomp_schemas.recipe import ViewSettings

_SCALE, _ANGLE, _TURNS = 1, 4, 5
_HALF_BODY, _UPPER, _SHIFTS, _SHIFT_X, _SHIFT_Y, _NUMBERS = range(geometry.VIEW_DRAWS, 14)
_GROUP = 4
"""With `view.spread`, this many views share out each range."""

_UPPER_SHARE, _HALF_PADDING = 0.7, 1.5
_LEAST_UPPER, _LEAST_LOWER = 2, 3


@dataclass(frozen=True)
class TrainingViews:
    targets: TargetSet
    layout: Layout
    seed: int

    def matrices(self, sample: Sample, views: Sequence[int]) -> list[Doubles]:
        """Return the matrix from the source image to the canvas, for each of these views."""
        settings, size, canvas = self.targets.recipe.view, self.layout.size, self.layout.canvas
        if settings.fit == "crop":
            return [geometry.centre_crop(sample.size, canvas)] * len(views)
        record, subject = sample.record, sample.subject
        image = record.file if record.image_id is None else str(record.image_id)
        identity = (TRAIN, image, subject.place) if subject else (TRAIN, image)
        points = [] if subject else [p for k in self.targets.kinds for p in k.focus_points(sample)]
        matrices = []
        for view in views:
            numbers = view_numbers(settings, self.seed, view, identity)
            draw = geometry.draw_view(settings, numbers, plain=view == 0)
            matrices.append(
                self._person_view(sample, draw, numbers if view else None)
                if subject
                else geometry.window_view(sample.size, size, canvas, settings.fit, points, draw)
            )
        return matrices

    def _person_view(
        self, sample: Sample, draw: geometry.Draw, numbers: Sequence[float] | None
    ) -> Doubles:
        recipe, view, layout = self.targets.recipe, self.targets.recipe.view, self.layout
        assert sample.subject and recipe.person
        box, padding = sample.subject.box, recipe.person.padding
        if numbers and numbers[_HALF_BODY] < view.half_body:
            joints, upper = sample.objects["keypoints"][0], numbers[_UPPER] < _UPPER_SHARE
            if half := half_body_box(joints, self._roles, view.half_body_joints, upper):
                box, padding = half, _HALF_PADDING
        if view.fresh:
            draw = replace(draw, scale=1.0)
        elif numbers and view.shift and numbers[_SHIFTS] < view.shift_share:
            x, y = (
                geometry.quantile((-view.shift, view.shift), share, view.shift_sigma, view.truncate)
                for share in (numbers[_SHIFT_X], numbers[_SHIFT_Y])
            )
            draw = replace(draw, shift=(x, y))
        inset = recipe.window_inset
        return geometry.person_view(box, padding, layout.size, layout.canvas, draw, inset)

    @cached_property
    def _roles(self) -> JointRoles:
        return joint_roles(self.targets.kinds[0].names, self.targets.recipe.skeleton)


def view_numbers(
    settings: ViewSettings, seed: int, view: int, identity: Sequence[int | str]
) -> list[float]:
    """Return a view's random numbers in [0, 1).

    With `spread`, each group of four views is a Latin hypercube over scale, rotation, half-body and
    shift. The plain view 0 stands for the middle quarter of each, so the other three get the
    quarter below it, the one above it, and the two ends.
    """
    numbers: list[float] = uniform(_NUMBERS, "view", seed, view, *identity).tolist()
    if not settings.spread:
        return numbers
    group, member = divmod(view, _GROUP)
    keys = uniform(4 * _GROUP, "spread", seed, group, *identity).reshape(4, _GROUP)
    if not group:
        keys[:, 0] = -1
    quarters = keys.argsort(axis=1)[:, member]
    within = np.array([numbers[n] for n in (_SCALE, _ANGLE, _HALF_BODY, _SHIFTS)])
    scale, turn, half_body, shifts = ((0.5 + (quarters + within - 0.5) / _GROUP) % 1).tolist()
    numbers[_SCALE] = scale
    # What happens in only a share of the views goes to the ends of the range.
    for place, number in ((_TURNS, turn), (_HALF_BODY, half_body), (_SHIFTS, shifts)):
        numbers[place] = 2 * min(number, 1 - number)
    tail = min(numbers[_TURNS] / (settings.rotation_share or 1), 1) / 2
    numbers[_ANGLE] = tail if turn < 0.5 else 1 - tail
    return numbers


def half_body_box(joints: Array, roles: JointRoles, least: int, upper: bool) -> geometry.Box | None:
    """Return the extent of one half of `(K, 3)` joints, about their mean, or None if too few show.

    That is the `upper` or the lower half, or else the other one.
    """
    labelled = joints[:, 2] > 0
    halves = [
        joints[shown, :2]
        for half, needed in ((roles.upper, _LEAST_UPPER), (roles.lower, _LEAST_LOWER))
        if len(shown := [n for n in half if labelled[n]]) >= needed
    ]
    if labelled.sum() < least or not halves:
        return None
    points = halves[0 if upper else -1]
    (x, y), (width, height) = points.mean(axis=0).tolist(), np.ptp(points, 0).clip(1).tolist()
    return x - width / 2, y - height / 2, width, height
