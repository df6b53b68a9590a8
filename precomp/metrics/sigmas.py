"""How far each joint may stray in OKS."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from precomp.arrays import Doubles
from precomp.errors import UsageError
from precomp.targets.checks import checked_numbers
from precomp.targets.sides import joint_key

# fmt: off
_SIDED = {
    "eye": 0.025, "ear": 0.035, "shoulder": 0.079, "elbow": 0.072, "wrist": 0.062,
    "hip": 0.107, "knee": 0.087, "ankle": 0.089,
}
# fmt: on
_COCO = {"nose": 0.026} | {side + part: sigma for part, sigma in _SIDED.items() for side in "lr"}

_OTHERS = 0.067
"""The mean of COCO's."""


def oks_sigmas(joints: Sequence[str], given: Any) -> Doubles:
    """Those given, else COCO's if these are its 17 joints in any order or spelling."""
    if given is None:
        names = [joint_key(name) for name in joints]
        if sorted(names) == sorted(_COCO):
            return np.array([_COCO[name] for name in names])
        given = _OTHERS
    sigmas = checked_numbers("sigmas", given, np.float64)
    if sigmas.shape not in ((), (len(joints),)) or not ((sigmas > 0) & (sigmas < np.inf)).all():
        raise UsageError(
            f"sigmas must be a number above 0, or one for each of the source's {len(joints)} "
            f"joints: {', '.join(joints)}."
        )
    return np.full(len(joints), sigmas)
