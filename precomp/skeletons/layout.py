"""A joint layout has the joints and limbs that targets are rendered for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from precomp.arrays import Doubles
from precomp.skeletons.midline import check_midline
from precomp.skeletons.pairs import example, joint_partners, mirror_limbs, numbered, swapped_pairs
from precomp.skeletons.sides import UnclearSides, joint_key
from precomp_schemas.manifest import Skeleton
from precomp_schemas.recipe import Recipe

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
CPM = Skeleton(
    joints=("head_top", *OPENPOSE.joints[1:14]),
    limbs=(
        (0, 1), (1, 2), (2, 3), (3, 4), (1, 5), (5, 6), (6, 7),
        (1, 8), (8, 9), (9, 10), (1, 11), (11, 12), (12, 13),
    ),
)
# fmt: on

_CHECKED_IMAGES = 2000
"""At most this many images, evenly spaced, are checked for joints off the midline."""


@dataclass(frozen=True)
class JointLayout:
    skeleton: Skeleton
    origins: tuple[tuple[int, int], ...]
    """Each joint is the midpoint of two of the source's, which are mostly the same one."""
    partners: tuple[int, ...] | None
    """This has each joint's mirror partner, or is None when flipping is off."""
    warnings: tuple[str, ...]

    def arrange(self, people: Doubles) -> Doubles:
        """Return `(people, source joints, 3)` as `(people, joints, 3)`."""
        first, second = (people[:, list(side)] for side in zip(*self.origins, strict=True))
        joints: Doubles = (first + second) / 2
        joints[..., 2] = np.minimum(first[..., 2], second[..., 2])
        joints[joints[..., 2] <= 0] = 0
        return joints


def joint_layout(source: Skeleton, recipe: Recipe, people: Sequence[Doubles] = ()) -> JointLayout:
    """Lay out a source's joints as the recipe says. Each image's `people` can rule out flips."""
    wanted = {"openpose": OPENPOSE, "cpm": CPM, "source": None}[recipe.joints]
    origins = _origins(source.joints, wanted) if wanted else None
    chosen = wanted if wanted and origins else source
    joints = chosen.joints
    limbs = chosen.limbs if recipe.limbs == "auto" else numbered(recipe.limbs, joints, "limbs")

    warnings = []
    if recipe.pafs and not limbs:
        warnings.append(
            "There are no limbs, so PAFs are left out. To give them, add "
            f"{example('limbs', joints[0], joints[-1])}."
        )
    origins = origins or tuple((n, n) for n in range(len(joints)))
    layout = JointLayout(Skeleton(joints, limbs), origins, None, tuple(warnings))
    if not recipe.flip:
        return layout
    try:
        partners = _partners(
            Skeleton(joints, limbs if recipe.pafs else (), chosen.flip_pairs), recipe
        )
        guessed = recipe.flip_pairs == "auto" and not chosen.flip_pairs
        if guessed and (shown := [each for each in people if len(each)]):
            sample = np.concatenate(shown[:: 1 + len(shown) // _CHECKED_IMAGES])
            check_midline(joints, partners, layout.arrange(sample))
    except UnclearSides as why:
        return replace(layout, warnings=(*warnings, f"Flipping is off: {why}"))
    skeleton = Skeleton(joints, limbs, swapped_pairs(partners))
    return replace(layout, skeleton=skeleton, partners=partners)


def _origins(joints: tuple[str, ...], wanted: Skeleton) -> tuple[tuple[int, int], ...] | None:
    """Return where the `wanted` joints come from, if they are these in any order or spelling.

    OpenPose's are COCO's and a neck.
    """
    origins = {joint_key(name): (n, n) for n, name in enumerate(joints)}
    names = [joint_key(name) for name in wanted.joints]
    made = {"neck"} if wanted is OPENPOSE else set()
    if len(origins) < len(joints) or set(origins) != set(names) - made:
        return None
    origins.setdefault("neck", (origins["lshoulder"][0], origins["rshoulder"][0]))
    return tuple(origins[name] for name in names)


def _partners(skeleton: Skeleton, recipe: Recipe) -> tuple[int, ...]:
    joints = skeleton.joints
    partners = joint_partners(joints, recipe.flip_pairs, skeleton.flip_pairs)
    for (a, b), mirror in zip(skeleton.limbs, mirror_limbs(skeleton.limbs, partners), strict=True):
        if mirror is None:
            raise UnclearSides(
                f"the limb from {joints[a]!r} to {joints[b]!r} has no mirror. To turn it on, "
                f"list the limbs with --set limbs=..., and include {joints[partners[a]]!r} to "
                f"{joints[partners[b]]!r}."
            )
    return partners
