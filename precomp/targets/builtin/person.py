"""One-person samples have a weight for each joint, and a network may give plain coordinates."""

from collections.abc import Iterator

import numpy as np
from msgspec import UNSET

from precomp.arrays import checked_numbers
from precomp.errors import UsageError
from precomp.fields import WeightsField
from precomp.metrics.outputs import Outputs
from precomp.skeletons.roles import JointRoles, joint_roles
from precomp.targets.builtin.poses import People, PoseTarget, lone_people


class Person(PoseTarget):
    outputs = ("keypoints",)

    @property
    def _roles(self) -> JointRoles:
        return joint_roles(self.skeleton.joints, self.recipe.skeleton)

    @property
    def field(self) -> WeightsField:
        person = self.recipe.person
        assert person
        weighted = person.joint_weights or self.recipe.skeleton.weights
        factors = self._roles.weights if weighted else UNSET
        return WeightsField("keypoint_weights", "keypoints", person.occluded_weight, factors)

    def find_people(self, outputs: Outputs) -> People:
        given = checked_numbers("keypoints", outputs.arrays["keypoints"], np.float32)
        shape, joints = given.shape, len(self.skeleton.joints)
        if shape[1:-1] not in ((joints,), (1, joints)) or shape[-1] not in (2, 3):
            raise UsageError(
                f"keypoints must be (batch, {joints}, 2) of x and y in the input's pixels, or have "
                f"a confidence as a third value. It is {shape}."
            )
        rows = outputs.unpadded(given)
        people = np.ones((len(rows), joints, 3), np.float32)
        people[..., : shape[-1]] = rows.reshape(-1, joints, shape[-1])
        people[~np.isfinite(people).all(axis=2)] = 0
        return lone_people(people)

    def recipe_warnings(self) -> Iterator[str]:
        person, roles = self.recipe.person, self._roles
        if self.recipe.view.half_body and not (roles.upper or roles.lower):
            yield (
                "No view shows half of a body, since these joints have no known halves. Name one "
                'with --set \'skeleton.upper=["a", "b"]\', or add --set view.half_body=0.'
            )
        if person and person.joint_weights and set(roles.weights) == {1}:
            yield (
                "person.joint_weights changes nothing, since these joints have no known weights. "
                "Give some with --set skeleton.weights.JOINT=1.5."
            )


TARGET = Person
