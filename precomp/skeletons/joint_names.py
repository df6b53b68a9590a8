"""Known skeletons and numbered parts, recognised by the names of their joints."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from precomp.skeletons.known import HAND, MIRRORED_RUNS, SKELETONS, KnownSkeleton
from precomp.skeletons.sides import joint_key, name_words

_SIDES = {"l": "l", "left": "l", "r": "r", "right": "r"}
_SHORT = {"front": "f", "back": "b", "hind": "b", "centre": "center", "rootoftail": "tailbase"}
_SHORT |= {"tailroot": "tailbase", "indexfinger": "forefinger", "littlefinger": "pinkyfinger"}


def matching_skeletons(joints: Sequence[str]) -> list[KnownSkeleton]:
    """The known skeletons that have these joints, in any order or spelling, likeliest first.

    Some datasets share their joints. If the order is one dataset's own, only that one is returned.
    """
    keys = _keys(joints)
    found = [each for each in SKELETONS if sorted(_keys(list(each.sigmas))) == sorted(keys)]
    in_order = [each for each in found if _keys(list(each.sigmas)) == keys]
    spelled = set(map(joint_key, joints))
    return in_order or sorted(found, key=lambda each: -("head" in spelled & set(each.sigmas)))


def skeleton_sigmas(skeleton: KnownSkeleton, joints: Sequence[str]) -> list[float | None]:
    """A skeleton's sigmas by the joints' names, or in its own order if they are named otherwise."""
    by_key = dict(zip(_keys(list(skeleton.sigmas)), skeleton.sigmas.values(), strict=True))
    keys = _keys(joints)
    return [by_key[key] for key in keys] if sorted(keys) == sorted(by_key) else [*by_key.values()]


def numbered_partners(joints: Sequence[str]) -> dict[int, int]:
    """The mirror partner of each numbered face or hand point that follows a standard layout."""
    partners: dict[int, int] = {}
    for stem, members in _numbered_parts(joints):
        for (part, size), runs in MIRRORED_RUNS.items():
            if _is_part(stem, part) and len(members) == size:
                partners |= {n: n for n in members}
                for a, b, count in runs:
                    for n in range(count):
                        partners[members[a + n]] = members[b - n]
                        partners[members[b - n]] = members[a + n]
    return partners


def _numbered_parts(joints: Sequence[str]) -> Iterator[tuple[str, list[int]]]:
    """Each stem that is followed by consecutive numbers, and its joints in the numbers' order."""
    parts = defaultdict(list)
    for joint, name in enumerate(joints):
        if found := re.fullmatch(r"(\D+)(\d{1,9})\W*", name):
            parts[_key(found[1])].append((int(found[2]), joint))
    for stem, members in parts.items():
        numbers, ordered = zip(*sorted(members), strict=True)
        if numbers == tuple(range(numbers[0], numbers[0] + len(numbers))):
            yield stem, list(ordered)


def _is_part(stem: str, part: str) -> bool:
    return stem.replace("facial", "face").startswith(part)


def _keys(joints: Sequence[str]) -> list[str]:
    keys = [_key(name) for name in joints]
    for stem, members in _numbered_parts(joints):
        for n, joint in enumerate(members):
            if _is_part(stem, "face"):
                keys[joint] = f"face{n}"
            elif _is_part(stem[1:], "hand") and len(members) == len(HAND):
                keys[joint] = _key(f"{stem[0]}_{HAND[n]}")
    return keys


def _key(name: str) -> str:
    """One spelling of a name, as "lfpaw" for "L_F_Paw", "front left paw" or "FrontPawL"."""
    words = [part for word in name_words(name) for part in re.split("(left|right)", word)]
    key = "".join(_SIDES.get(word, word) for word in sorted(words, key=lambda w: w not in _SIDES))
    for long, short in _SHORT.items():
        key = key.replace(long, short)
    return "head" if key in ("headtop", "tophead") else key
