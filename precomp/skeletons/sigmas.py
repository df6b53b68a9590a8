"""A skeleton's OKS sigmas are those given, a known dataset's, or a default."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from precomp.arrays import Doubles, checked_numbers
from precomp.errors import UsageError, check_choice
from precomp.skeletons.joint_names import matching_skeletons, skeleton_sigmas
from precomp.skeletons.known import SKELETONS, KnownSkeleton

_DEFAULT = 0.067
"""The default is the mean of COCO's sigmas."""

_NAMED = {name: each for name, each in SKELETONS.items() if None not in each.sigmas.values()}
_HOW_TO_SET = "Pass Evaluator(loader, sigmas=...), or build with --set eval.sigmas=..."


@dataclass(frozen=True)
class OksConstants:
    sigmas: Doubles
    skeleton: KnownSkeleton | None
    """This dataset's convention for a missing area applies."""
    warning: str | None = None
    """This says what was assumed, if the sigmas were neither given nor known for sure."""


def oks_constants(joints: Sequence[str], given: Any, key: str = "sigmas") -> OksConstants:
    """Return the sigmas for "auto", a known skeleton's name, one number, or one for each joint."""
    matches = matching_skeletons(joints)
    skeleton = matches[0] if matches else None
    if not isinstance(given, str):
        return OksConstants(_checked(given, joints, key), skeleton)
    if given != "auto":
        check_choice(f"skeleton for {key} named", given, _NAMED)
        sigmas = skeleton_sigmas(_NAMED[given], joints)
        if len(sigmas) != len(joints):
            raise UsageError(
                f"{key}: {given} has {len(sigmas)} joints, and the source has {len(joints)}. Give "
                "one number, or one for each joint."
            )
        return OksConstants(np.array(sigmas), _NAMED[given])
    if not (skeleton and skeleton.name in _NAMED):
        warning = (
            f"No OKS sigmas are known for these {len(joints)} joints, so oks_ap and oks_ar use "
            f"{_DEFAULT} for each, and cannot be compared with published scores. {_HOW_TO_SET}"
        )
        return OksConstants(np.full(len(joints), _DEFAULT), None, warning)
    constants = OksConstants(np.array(skeleton_sigmas(skeleton, joints)), skeleton)
    if len(matches) == 1:
        return constants
    warning = (
        f"The skeletons {', '.join(each.name for each in matches)} all have these joints, and OKS "
        f"uses the sigmas of {skeleton.name}. {_HOW_TO_SET}"
    )
    return replace(constants, warning=warning)


def _checked(given: Any, joints: Sequence[str], key: str) -> Doubles:
    sigmas = checked_numbers(key, given, np.float64)
    if sigmas.shape not in ((), (len(joints),)) or not ((sigmas > 0) & (sigmas < np.inf)).all():
        raise UsageError(
            f"{key} must be a number above 0, or one for each of the source's {len(joints)} "
            f"joints: {', '.join(joints)}."
        )
    return np.full(len(joints), sigmas)
