"""Known skeletons and numbered parts are recognised by the names of their joints."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from precomp.skeletons.known import HAND, SKELETONS, KnownSkeleton, numbered_pairs
from precomp.skeletons.sides import joint_key, name_words

_SIDES = {"l": "l", "left": "l", "r": "r", "right": "r"}
_SHORT = {"front": "f", "back": "b", "hind": "b", "centre": "center", "rootoftail": "tailbase"}
_SHORT |= {"tailroot": "tailbase", "indexfinger": "forefinger", "littlefinger": "pinkyfinger"}


def matching_skeletons(joints: Sequence[str]) -> list[KnownSkeleton]:
    """Return the known skeletons that have these joints in any order or spelling, likeliest first.

    Some datasets share their joints. If the order is one dataset's own, only that one is returned.
    """
    keys = joint_keys(joints)
    same_size = (each for each in SKELETONS.values() if len(each.joints) == len(joints))
    found = [each for each in same_size if sorted(joint_keys(each.joints)) == sorted(keys)]
    in_order = [each for each in found if joint_keys(each.joints) == keys]
    spelled = set(map(joint_key, joints))
    return in_order or sorted(found, key=lambda each: -("head" in spelled & set(each.joints)))


def known_places(skeleton: KnownSkeleton, joints: Sequence[str]) -> list[int | None]:
    """Return each joint's place in a known skeleton, by its name, or None if that lacks it."""
    places = {key: n for n, key in enumerate(joint_keys(skeleton.joints))}
    return [places.get(key) for key in joint_keys(joints)]


def skeleton_sigmas(skeleton: KnownSkeleton, joints: Sequence[str]) -> list[float | None]:
    """Return a skeleton's sigmas by the joints' names, or in its own order if it lacks any."""
    sigmas, places = list(skeleton.sigmas.values()), known_places(skeleton, joints)
    return sigmas if None in places else [sigmas[n] for n in places if n is not None]


def numbered_partners(joints: Sequence[str]) -> dict[int, int]:
    """Return the mirror partner of each numbered face or hand point of a standard layout."""
    partners: dict[int, int] = {}
    for stem, members in _numbered_parts(joints):
        for part in ("face", "hand"):
            if _is_part(stem, part) and (pairs := numbered_pairs(part, len(members))):
                partners |= {n: n for n in members}
                partners |= {members[a]: members[b] for p in pairs for a, b in (p, p[::-1])}
    return partners


def _numbered_parts(joints: Sequence[str]) -> Iterator[tuple[str, list[int]]]:
    """Yield each stem that consecutive numbers follow, and its joints in the numbers' order."""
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


def joint_keys(joints: Sequence[str]) -> list[str]:
    """Return a key for each joint, which is the same in every dataset's spelling of its name."""
    keys = [_key(name) for name in joints]
    for stem, members in _numbered_parts(joints):
        for n, joint in enumerate(members):
            if _is_part(stem, "face"):
                keys[joint] = f"face{n}"
            elif stem == "hand" and len(members) == len(HAND):
                keys[joint] = _key(SKELETONS["hand21"].joints[n])
            elif _is_part(stem[1:], "hand") and len(members) == len(HAND):
                keys[joint] = _key(f"{stem[0]}_{HAND[n]}")
    return keys


def _key(name: str) -> str:
    """Return one spelling of a name: "lfpaw" for "L_F_Paw", "front left paw" or "FrontPawL"."""
    words = [part for word in name_words(name) for part in re.split("(left|right)", word)]
    key = "".join(_SIDES.get(word, word) for word in sorted(words, key=lambda w: w not in _SIDES))
    for long, short in _SHORT.items():
        key = key.replace(long, short)
    return "head" if key in ("headtop", "tophead") else key
