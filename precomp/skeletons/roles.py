"""Training treats joints by their half of the body and their weight, and scoring by their part."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from precomp.skeletons.joint_names import known_places, matching_skeletons
from precomp.skeletons.known import SKELETONS, KnownSkeleton
from precomp.skeletons.pairs import name_number
from precomp_schemas.recipe import SkeletonSettings

_LEAST_SHARED = 5
"""A few common names, such as nose and neck, do not show that a skeleton is a known one."""


@dataclass(frozen=True)
class JointRoles:
    """The roles refer to joints by their places in the built dataset."""

    upper: tuple[int, ...]
    lower: tuple[int, ...]
    """Both halves are empty if neither the recipe nor a known skeleton gives them."""
    weights: tuple[float, ...]
    parts: dict[str, tuple[int, ...]]


def joint_roles(joints: Sequence[str], settings: SkeletonSettings) -> JointRoles:
    """Return the roles that the recipe gives these joints, and else those of a known skeleton."""
    known = SKELETONS.get(settings.name) or _nearest_known(joints) or KnownSkeleton("", {})
    places = known_places(known, joints)

    def among(members: Sequence[int]) -> tuple[int, ...]:
        return tuple(n for n, place in enumerate(places) if place in members)

    def named(names: Iterable[str], key: str) -> tuple[int, ...]:
        return tuple(name_number(name, joints, f"skeleton.{key}") for name in names)

    upper, lower = named(settings.upper, "upper"), named(settings.lower, "lower")
    if upper or lower:  # If only one half is given, the other joints are the other half.
        rest = tuple(n for n in range(len(joints)) if n not in upper + lower)
        upper, lower = upper or rest, lower or rest
    else:
        upper, lower = among(known.upper), among(known.lower)
    usual = dict(enumerate(known.weights))
    weights = {n: usual[place] for n, place in enumerate(places) if place is not None}
    weights.update(zip(named(settings.weights, "weights"), settings.weights.values(), strict=True))
    parts = {name: own for name, members in known.parts.items() if (own := among(members))}
    return JointRoles(upper, lower, tuple(weights.get(n, 1.0) for n in range(len(joints))), parts)


def _nearest_known(joints: Sequence[str]) -> KnownSkeleton | None:
    """Return the skeleton that has these joints, or else the nearest that has more or fewer."""
    if matches := matching_skeletons(joints):
        return matches[0]
    nested = [
        (-shared, len(each.joints), each.name)
        for each in SKELETONS.values()
        if (shared := len(set(known_places(each, joints)) - {None})) >= _LEAST_SHARED
        if shared in (len(joints), len(each.joints))
    ]
    return SKELETONS[min(nested)[2]] if nested else None
