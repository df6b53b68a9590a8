"""The joints and limbs that targets are rendered for, from the source's and the recipe."""

import json
import re
from dataclasses import dataclass

import numpy as np

from precomp.arrays import Doubles
from precomp.errors import UsageError, suggest
from precomp.targets.pafs import mirror_limbs
from precomp.targets.sides import UnclearSides, mirror_partners
from precomp.text import shell_word
from precomp_schemas.manifest import Skeleton
from precomp_schemas.recipe import JointPairs, Recipe

# fmt: off
OPENPOSE = Skeleton(
    joints=(
        "nose", "neck",
        "right_shoulder", "right_elbow", "right_wrist", "left_shoulder", "left_elbow", "left_wrist",
        "right_hip", "right_knee", "right_ankle", "left_hip", "left_knee", "left_ankle",
        "right_eye", "left_eye", "right_ear", "left_ear",
    ),
    limbs=(
        (1, 8), (8, 9), (9, 10), (1, 11), (11, 12), (12, 13), (1, 2), (2, 3), (3, 4), (2, 16),
        (1, 5), (5, 6), (6, 7), (5, 17), (1, 0), (0, 14), (0, 15), (14, 16), (15, 17),
    ),
)
# fmt: on


@dataclass(frozen=True)
class Rig:
    skeleton: Skeleton
    origins: tuple[tuple[int, int], ...]
    """Each joint is the midpoint of two of the source's, which are mostly the same one."""
    partners: tuple[int, ...] | None
    """Each joint's mirror partner, or None when flipping is off."""
    warnings: tuple[str, ...]

    def arrange(self, people: Doubles) -> Doubles:
        """`(people, source joints, 3)` to `(people, joints, 3)`."""
        first, second = (people[:, list(side)] for side in zip(*self.origins, strict=True))
        joints: Doubles = (first + second) / 2
        joints[..., 2] = np.minimum(first[..., 2], second[..., 2])
        joints[joints[..., 2] <= 0] = 0
        return joints


def make_rig(source: Skeleton, recipe: Recipe) -> Rig:
    origins = _openpose_origins(source.joints) if recipe.joints == "openpose" else None
    chosen = OPENPOSE if origins else source
    joints = chosen.joints
    limbs = chosen.limbs if recipe.limbs == "auto" else _numbered(recipe.limbs, joints, "limbs")

    warnings = []
    if recipe.pafs and not limbs:
        warnings.append(
            "There are no limbs, so PAFs are left out. To give them, add "
            f"{_example('limbs', joints[0], joints[-1])}."
        )
    partners = None
    if recipe.flip:
        try:
            partners = _partners(Skeleton(joints, limbs if recipe.pafs else ()), recipe)
        except UnclearSides as why:
            warnings.append(f"Flipping is off: {why}")
    pairs = tuple((a, b) for a, b in enumerate(partners or ()) if a < b)
    return Rig(
        Skeleton(joints, limbs, pairs),
        origins or tuple((n, n) for n in range(len(joints))),
        partners,
        tuple(warnings),
    )


def _openpose_origins(joints: tuple[str, ...]) -> tuple[tuple[int, int], ...] | None:
    """Where OpenPose's joints come from, if these are COCO's 17 in any order or spelling."""

    def plain(name: str) -> str:
        return re.sub(r"[\W_]", "", name.lower()).replace("left", "l").replace("right", "r")

    numbers = {plain(name): n for n, name in enumerate(joints)}
    wanted = [plain(name) for name in OPENPOSE.joints]
    if len(joints) != 17 or set(numbers) != set(wanted) - {"neck"}:
        return None
    shoulders = (numbers["lshoulder"], numbers["rshoulder"])
    return tuple(shoulders if name == "neck" else (numbers[name],) * 2 for name in wanted)


def _partners(skeleton: Skeleton, recipe: Recipe) -> tuple[int, ...]:
    joints = skeleton.joints
    if recipe.flip_pairs == "auto":
        try:
            partners = mirror_partners(joints)
        except UnclearSides as why:
            raise UnclearSides(
                f"{why}. To turn it on, name the joints that swap, as in "
                f"{_example('flip_pairs', 'a', 'b')}, or add --set 'flip_pairs=[]' if none do."
            ) from None
    else:
        pairs = _numbered(recipe.flip_pairs, joints, "flip_pairs")
        swaps = dict(pairs) | {b: a for a, b in pairs}
        if len(swaps) < 2 * len(pairs):
            raise UsageError("flip_pairs names a joint twice. Give each pair once.")
        partners = tuple(swaps.get(n, n) for n in range(len(joints)))
    for (a, b), mirror in zip(skeleton.limbs, mirror_limbs(skeleton.limbs, partners), strict=True):
        if mirror is None:
            raise UnclearSides(
                f"the limb from {joints[a]!r} to {joints[b]!r} has no mirror. To turn it on, "
                f"list the limbs with --set limbs=..., and include {joints[partners[a]]!r} to "
                f"{joints[partners[b]]!r}."
            )
    return partners


def _numbered(pairs: JointPairs, joints: tuple[str, ...], key: str) -> tuple[tuple[int, int], ...]:
    def number(joint: str | int) -> int:
        if isinstance(joint, str):
            if joint not in joints:
                raise UsageError(f"{key}: there is no joint {joint!r}. {suggest(joint, joints)}")
            return joints.index(joint)
        if not 0 <= joint < len(joints):
            raise UsageError(f"{key}: joints count from 0 to {len(joints) - 1}, not {joint}.")
        return joint

    return tuple((number(a), number(b)) for a, b in pairs)


def _example(key: str, a: str, b: str) -> str:
    return "--set " + shell_word(f"{key}={json.dumps([[a, b]], ensure_ascii=False)}")
