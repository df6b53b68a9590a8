"""The joints of all of a build's sources are joined by name into one skeleton."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from precomp.errors import DataError, UsageError, suggest
from precomp.skeletons.joint_names import joint_keys
from precomp.skeletons.known import SKELETONS, Pairs
from precomp.skeletons.layout import joint_layout
from precomp.skeletons.sides import joint_key
from precomp.text.formatting import counted, some_names
from precomp_schemas.manifest import Skeleton
from precomp_schemas.recipe import Recipe

ABSENT = -1
"""This is the place of a joint that a file lacks."""

_NUMBERED = re.compile(r"(?i)(joint|kpt?|keypoint|point|p)?[ _-]?\d+")


class JointList:
    """Sources are added in turn. A joint keeps its place, and new ones go to the end."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self._settings = recipe, recipe.skeleton
        known = SKELETONS.get(self._settings.name)
        self._chosen = self._settings.joints or (known.joints if known else ())
        self.skeleton = Skeleton(self._chosen, ())
        if known:
            limbs = _moved(known.limbs, _places(self._chosen, known.joints))
            self.skeleton = Skeleton(self._chosen, limbs)
        self._own_limbs = bool(self.skeleton.limbs)
        self._names: set[str] = set()
        """The files have these joints, before any is renamed."""
        self._sources: list[tuple[Path, set[int]]] = []
        self.unused: list[str] = []

    def add(self, files: Sequence[tuple[Skeleton, Path]]) -> list[list[int]]:
        """Add one source, and return for each of its files where it has the build's joints."""
        named = [(self._named(skeleton), path) for skeleton, path in files]
        first, path = named[0]
        for other, other_path in named[1:]:
            places = _places(first.joints, other.joints)
            if ABSENT in places or len(other.joints) != len(places):
                raise _mismatch(first.joints, other.joints, path, other_path)
        start = len(self.skeleton.joints)
        self._add_joints(first.joints, path)
        orders = [_places(self.skeleton.joints, skeleton.joints) for skeleton, _ in named]
        self._sources.append((path, {n for n, place in enumerate(orders[0]) if place != ABSENT}))
        for (skeleton, file), order in zip(named, orders, strict=True):
            self._add_pairs(skeleton, order, start, file)
        return orders

    def warnings(self) -> list[str]:
        """Return a warning for each source that lacks joints. Refuse names that no source has."""
        joints, settings = self.skeleton.joints, self._settings
        present = {joints[n] for _, own in self._sources for n in own}
        for key, names, known in (
            ("rename", settings.rename, self._names),
            ("joints", settings.joints, present),
        ):
            for name in (name for name in names if self._sources and name not in known):
                way_out = suggest(name, sorted(self._names))
                raise UsageError(f"skeleton.{key}: no source has the joint {name!r}. {way_out}")
        effect = "They are unlabelled there"
        if not self._recipe.person and (self._recipe.heatmaps or self._recipe.pafs):
            effect += ", which maps of several people teach as absent"
        return [
            f"{path} lacks the joints {some_names(lacking)}. {effect}. To match joints of other "
            "names, add --set skeleton.rename.OLD=NEW. To choose some, set skeleton.joints."
            for path, own in self._sources
            if (lacking := [name for n, name in enumerate(joints) if n not in own])
        ]

    def _named(self, skeleton: Skeleton) -> Skeleton:
        """Rename a file's joints. Those that only have numbers take the recipe's names in order."""
        self._names.update(skeleton.joints)
        joints = tuple(self._settings.rename.get(name, name) for name in skeleton.joints)
        if _are_numbers(joints) and len(joints) == len(self._chosen):
            joints = joints if set(joints) == set(self._chosen) else self._chosen
        return Skeleton(joints, skeleton.limbs, skeleton.flip_pairs)

    def _add_joints(self, theirs: tuple[str, ...], path: Path) -> None:
        ours = self.skeleton.joints
        shared = set(_places(ours, theirs)) - {ABSENT}
        others = tuple(name for n, name in enumerate(theirs) if n not in shared)
        if self._chosen:
            if not shared:
                raise UsageError(
                    f"{path} has {counted(len(theirs), 'joint')}, and none of the {len(ours)} of "
                    f"the recipe's skeleton: {some_names(theirs)}. Choose another skeleton, or "
                    "add --set skeleton.rename.OLD=NEW."
                )
            if others:
                self.unused.append(f"the joints {some_names(others)} of {path.name}")
        elif ours and (not shared or (_are_numbers(theirs) and len(theirs) != len(ours))):
            raise _mismatch(ours, theirs, self._sources[0][0], path)
        else:
            self.skeleton = Skeleton(ours + others, self.skeleton.limbs, self.skeleton.flip_pairs)

    def _add_pairs(self, theirs: Skeleton, order: list[int], start: int, path: Path) -> None:
        """Add a file's limbs and flip pairs. The joints from `start` on are new with its source."""
        joints, limbs, flips = self.skeleton.joints, self.skeleton.limbs, self.skeleton.flip_pairs
        new = _moved(theirs.limbs, order)
        if not limbs:
            limbs = new
        elif self._sources[0][1] != self._sources[-1][1]:
            limbs += tuple(limb for limb in new if max(limb) >= start and limb not in limbs)
        elif new and self._recipe.pafs and not self._own_limbs:
            ours, others = (self._limb_names(Skeleton(joints, each)) for each in (limbs, new))
            if ours != others:
                only = sorted(ours - others), sorted(others - ours)
                raise DataError(
                    f"{_difference('limbs', *only, self._sources[0][0], path)} Make them agree, or "
                    "give the limbs with --set limbs=..."
                )
        pairs = {(min(p), max(p)) for p in (*flips, *_moved(theirs.flip_pairs, order))}
        if sum(len(set(pair)) for pair in pairs) > len({n for pair in pairs for n in pair}):
            raise DataError(
                f"{self._sources[0][0]} and {path} differ in their flip_idx, so their joints are "
                "not the same. Name the joints of each with kpt_names."
            )
        self.skeleton = Skeleton(joints, limbs, tuple(sorted(pairs)))

    def _limb_names(self, skeleton: Skeleton) -> set[str]:
        """Return the names of the limbs that would be rendered, whichever way each points."""
        drawn = joint_layout(skeleton, self._recipe).skeleton
        return {" to ".join(drawn.joints[n] for n in sorted(limb)) for limb in drawn.limbs}


def _are_numbers(joints: Sequence[str]) -> bool:
    return all(map(_NUMBERED.fullmatch, joints))


def _places(ours: Sequence[str], theirs: Sequence[str]) -> list[int]:
    """Return each of our joints' place among theirs: by its exact name, or else in any spelling."""
    if ours == theirs:
        return list(range(len(ours)))
    places = [ABSENT] * len(ours)
    for spell in (list, lambda names: list(map(joint_key, names)), joint_keys):
        keys = spell(theirs)
        free = {key: n for n, key in enumerate(keys) if n not in places and keys.count(key) == 1}
        for n, key in enumerate(spell(ours)):
            if places[n] == ABSENT:
                places[n] = free.pop(key, ABSENT)
    return places


def _moved(pairs: Pairs, order: list[int]) -> Pairs:
    """Return a file's pairs by the build's places, without those whose joints are not built."""
    places = {place: n for n, place in enumerate(order)}
    return tuple((places[a], places[b]) for a, b in pairs if a in places and b in places)


def _mismatch(ours: Sequence[str], theirs: Sequence[str], first: Path, second: Path) -> DataError:
    places = _places(ours, theirs)
    only_ours = [name for name, place in zip(ours, places, strict=True) if place == ABSENT]
    only_theirs = [name for n, name in enumerate(theirs) if n not in places]
    return DataError(
        f"{_difference('joints', only_ours, only_theirs, first, second)} Name them alike in both, "
        "or add --set skeleton.rename.OLD=NEW. To name numbered joints, set skeleton.name."
    )


def _difference(
    what: str, ours: Iterable[str], theirs: Iterable[str], first: Path, second: Path
) -> str:
    sides = (("first", ", ".join(ours)), ("second", ", ".join(theirs)))
    only = "".join(f" Only the {side} has: {names}." for side, names in sides if names)
    return f"{first} and {second} have different {what}.{only}"
