"""Resolve the pairs of joints or classes that a recipe names."""

import json
from collections.abc import Sequence
from typing import Literal

from precomp.errors import UsageError, suggest
from precomp.skeletons.joint_names import numbered_partners
from precomp.skeletons.sides import UnclearSides, mirror_partners
from precomp.text.formatting import shell_word
from precomp_schemas.recipe import JointPairs

Given = JointPairs | Literal["auto"]


def joint_partners(names: Sequence[str], given: Given) -> tuple[int, ...]:
    return _partners(names, given, "joint", "joints")


def class_partners(names: Sequence[str], given: Given) -> tuple[int, ...]:
    return _partners(names, given, "class", "classes")


def _partners(names: Sequence[str], given: Given, noun: str, nouns: str) -> tuple[int, ...]:
    if given == "auto":
        try:
            if noun == "class":
                return mirror_partners(names, loose=False)
            return mirror_partners(names, known=numbered_partners(names))
        except UnclearSides as why:
            raise UnclearSides(
                f"{why}. To turn it on, name the {nouns} that swap, as in "
                f"{example('flip_pairs', 'a', 'b')}, or add --set 'flip_pairs=[]' if none do."
            ) from None
    pairs = numbered(given, names, "flip_pairs", noun)
    swaps = dict(pairs) | {b: a for a, b in pairs}
    if len(swaps) < 2 * len(pairs):
        raise UsageError(f"flip_pairs names a {noun} twice. Give each pair once.")
    return tuple(swaps.get(n, n) for n in range(len(names)))


def numbered(
    pairs: JointPairs, names: Sequence[str], key: str, noun: str = "joint"
) -> tuple[tuple[int, int], ...]:
    def number(name: str | int) -> int:
        if isinstance(name, str):
            if name not in names:
                raise UsageError(f"{key}: there is no {noun} {name!r}. {suggest(name, names)}")
            return names.index(name)
        if not 0 <= name < len(names):
            raise UsageError(f"{key}: a {noun}'s number is from 0 to {len(names) - 1}, not {name}.")
        return name

    return tuple((number(a), number(b)) for a, b in pairs)


def swapped_pairs(partners: Sequence[int] | None) -> tuple[tuple[int, int], ...]:
    return tuple((a, b) for a, b in enumerate(partners or ()) if a < b)


def example(key: str, a: str, b: str) -> str:
    return "--set " + shell_word(f"{key}={json.dumps([[a, b]], ensure_ascii=False)}")


def mirror_limbs(limbs: Sequence[tuple[int, int]], partners: Sequence[int]) -> list[int | None]:
    """Return for each limb the one between its joints' partners, in either direction."""
    free = dict(enumerate(limbs))
    mirrors: list[int | None] = []
    for a, b in limbs:
        ends = (partners[a], partners[b])
        found = [n for way in (ends, ends[::-1]) for n, limb in free.items() if limb == way]
        mirrors.append(found[0] if found else None)
        if found:
            del free[found[0]]
    return mirrors
