"""Resolve the pairs of joints or classes that a recipe names."""

import json
from collections.abc import Sequence
from typing import Literal

from precomp.errors import UsageError, suggest
from precomp.skeletons.joint_names import matching_skeletons, numbered_partners
from precomp.skeletons.sides import UnclearSides, has_side, mirror_partners
from precomp.text.formatting import shell_word
from precomp_schemas.recipe import JointPairs

Given = JointPairs | Literal["auto"]


def joint_partners(
    names: Sequence[str], given: Given, declared: JointPairs = ()
) -> tuple[int, ...]:
    """Return each joint's mirror partner. Raise UnclearSides if nothing gives them.

    The recipe's `given` pairs come first, and then those that the sources have `declared`, in which
    a joint on the midline is paired with itself. Otherwise the names decide.
    """
    swaps = {a: b for pair in numbered(declared, names, "flip_idx") for a, b in (pair, pair[::-1])}
    complete = given == "auto" and len(swaps) == len(names)
    # Some tools declare that nothing swaps whatever the joints are, so names outrank that.
    if complete and any(a != b for a, b in swaps.items()):
        return tuple(swaps[n] for n in range(len(names)))
    try:
        return _partners(names, given, "joint", "joints", numbered_partners(names) | swaps)
    except UnclearSides:
        known = matching_skeletons(names)
        if (known and not known[0].flip_pairs) or (complete and not any(map(has_side, names))):
            return tuple(range(len(names)))
        raise


def class_partners(names: Sequence[str], given: Given) -> tuple[int, ...]:
    return _partners(names, given, "class", "classes", {})


def _partners(
    names: Sequence[str], given: Given, noun: str, nouns: str, known: dict[int, int]
) -> tuple[int, ...]:
    if given == "auto":
        try:
            if noun == "class":
                return mirror_partners(names, loose=False)
            return mirror_partners(names, known=known)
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
    """Return the pairs of a recipe's `key` as numbers."""
    return tuple(
        (name_number(a, names, key, noun), name_number(b, names, key, noun)) for a, b in pairs
    )


def name_number(name: str | int, names: Sequence[str], key: str, noun: str = "joint") -> int:
    """Return the number of a joint or class that a recipe's `key` gives by name or by number."""
    if isinstance(name, str):
        if name not in names:
            raise UsageError(f"{key}: there is no {noun} {name!r}. {suggest(name, names)}")
        return names.index(name)
    if not 0 <= name < len(names):
        raise UsageError(f"{key}: a {noun}'s number is from 0 to {len(names) - 1}, not {name}.")
    return name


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
