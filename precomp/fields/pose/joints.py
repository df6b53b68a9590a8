"""Targets with a channel for each joint share their checks and their swap of left and right."""

from dataclasses import dataclass

from precomp.fields.field import DerivedField, Info, Size
from precomp.fields.points import PointsField
from precomp_schemas.manifest import Layout

Bounds = tuple[float, float, float, float]
"""Bounds are left, top, right and bottom, in input pixels."""


@dataclass(frozen=True)
class JointTarget(DerivedField):
    """This is a target for each joint of the first row of the points field `of`."""

    def joints(self, layout: Layout) -> int:
        return self.origin(layout, PointsField).joints

    def bounds(self, size: Size) -> Bounds:
        """Return where a joint must lie to have a weight, in an input of `size`."""
        raise NotImplementedError


def joint_partners(info: Info) -> list[int]:
    """Return each joint's mirror partner, which for a joint in the middle is itself."""
    partners = list(range(len(info["joints"])))
    for a, b in info["flip_pairs"]:
        partners[a], partners[b] = b, a
    return partners
