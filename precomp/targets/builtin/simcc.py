"""SimCC turns each joint's x and y into classes of their own, as RTMPose predicts them."""

import numpy as np

from precomp.arrays import checked_numbers
from precomp.errors import UsageError
from precomp.fields.pose.simcc import SimccField
from precomp.metrics.outputs import Outputs
from precomp.targets.builtin.poses import People, PoseTarget, lone_people


class Simcc(PoseTarget):
    outputs = ("simcc_x", "simcc_y")

    def check(self) -> None:
        if not self.recipe.person:
            raise UsageError("[simcc] takes a [person] table. Start from --recipe rtmpose.")

    @property
    def fields(self) -> tuple[SimccField, SimccField]:
        table = self.recipe.simcc
        assert table
        return (
            SimccField("simcc_x", "keypoints", "x", table.bins, table.sigma),
            SimccField("simcc_y", "keypoints", "y", table.bins, table.sigma),
        )

    def find_people(self, outputs: Outputs) -> People:
        places, peaks = [], []
        for field in self.fields:
            given = outputs.arrays[field.name]
            joints, length = len(self.skeleton.joints), field.length(outputs.size)
            if tuple(given.shape[1:]) != (joints, length):
                raise UsageError(
                    f"{field.name} must be (batch, {joints}, {length}), like its target, not "
                    f"{tuple(given.shape)}."
                )
            rows = checked_numbers(field.name, outputs.unpadded(given), np.float32)
            rows = np.nan_to_num(rows, posinf=0)
            places.append(0.5 + rows.argmax(axis=2) / field.bins)
            peaks.append(rows.max(axis=2))
        return lone_people(np.stack([*places, np.minimum(*peaks)], axis=2, dtype=np.float32))

    def describe(self) -> list[str]:
        field = self.fields[0]
        return [f"SimCC with {field.bins:g} bins a pixel"]


TARGET = Simcc
