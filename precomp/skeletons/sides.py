"""Find the names that are each other's mirror images."""

import difflib
import itertools
import re
import unicodedata
from collections.abc import Mapping, Sequence

_OTHER = {"left": "right", "right": "left", "l": "r", "r": "l"}
_WORDS = re.compile(r"A+(?!a)|A?a+|0+")
"""This finds words in a name's pattern of capitals, other letters and digits."""


class UnclearSides(Exception):
    """Mirror partners cannot be found, and the message says why."""


def mirror_partners(
    names: Sequence[str], loose: bool = True, known: Mapping[int, int] | None = None
) -> tuple[int, ...]:
    """Return for each name the number of its partner, or its own number if it has no side.

    Joints are matched `loose`ly: "lknee" has a side, and some name must. Among classes and cameras
    only a whole word is a side, since a lock is no mirrored rock. `known` has the partners of
    names that do not show their side.
    """
    words = [name_words(name) for name in names]
    if not loose:
        words = [[part for word in parts for part in _unglued(word, words)] for parts in words]
    keys = ["".join(parts) for parts in words]
    sided = [_says_side(parts) if loose else bool(_OTHER.keys() & parts) for parts in words]
    numbers = {key: n for n, key in enumerate(keys)}
    for n, key in enumerate(keys):
        if numbers[key] != n and (loose or sided[n]):
            raise UnclearSides(f"two are named {names[n]!r}")

    if not loose and {"l", "r"} <= numbers.keys():
        raise UnclearSides("'L' and 'R' may be sides, or only letters")

    partners = []
    for n, parts in enumerate(words):
        found = {numbers[mirror] for mirror in _mirror_spellings(parts, loose) if mirror in numbers}
        if len(found) > 1:
            raise UnclearSides(f"{names[n]!r} has more than one possible partner")
        partners.append(found.pop() if found else (known or {}).get(n, n))

    paired = [n for n, partner in enumerate(partners) if partner != n]
    if loose and not paired and not any(sided):
        raise UnclearSides("no joint's name has a side")
    by_name = [n for n in paired if n not in (known or {})]
    # Among names such as "lknee", a lone "lwrist" may have a side as well.
    glued = {end for n in by_name if not sided[n] for end in _side_ends(words[n])}
    for n, partner in enumerate(partners):
        lone = partner == n and (sided[n] or glued & _side_ends(words[n]))
        if lone or partners[partner] != n:
            raise UnclearSides(f"{names[n]!r} has no clear partner")
    alone = [n for n, partner in enumerate(partners) if partner == n and loose]
    for a, b in itertools.combinations(alone, 2):
        if _look_mirrored(keys[a], keys[b]):
            raise UnclearSides(f"{names[a]!r} and {names[b]!r} may be partners")
    return tuple(partners)


def name_words(name: str) -> list[str]:
    """Return a name's words in any script. No accent cuts a lone "r" out of a word."""
    name = unicodedata.normalize("NFC", name)
    pattern = "".join(
        "A" if c.isupper() else "0" if c.isdigit() else "a" if c.isalpha() else " " for c in name
    )
    return [name[word.start() : word.end()].lower() for word in _WORDS.finditer(pattern)]


def _look_mirrored(a: str, b: str) -> bool:
    """Return whether two names differ by an l and an r, as "flpaw" and "frpaw", or nearly so."""
    if len(a) == len(b) and [{x, y} for x, y in zip(a, b, strict=True) if x != y] == [{"l", "r"}]:
        return True
    return {a[:1], b[:1]} == {"l", "r"} and difflib.SequenceMatcher(
        None, a[1:], b[1:]
    ).ratio() > 0.8


def _unglued(word: str, names: list[list[str]]) -> list[str]:
    """Split a word such as "leftarm" in two, if there is also a "rightarm"."""
    found = re.fullmatch(r"(left|right)(.+)|(.+?)(left|right)", word)
    parts = [part for part in found.groups() if part] if found else []
    mirror = "".join(_OTHER.get(part, part) for part in parts)
    return parts if parts and any(mirror in name for name in names) else [word]


def joint_key(name: str) -> str:
    """Return one spelling of a joint's name, such as "lshoulder" for "Left Shoulder"."""
    name = re.sub(r"[\W_]", "", name.lower()).replace("tophead", "headtop")
    return name.replace("left", "l").replace("right", "r")


def left_first(a: str, b: str) -> bool:
    """Return whether the first of two partners is the left one, or their names do not say."""
    differing = (x for x, y in zip(a.lower(), b.lower(), strict=False) if x != y)
    return next(differing, "l") != "r"


def has_side(name: str) -> bool:
    """Return whether a joint's name says left or right."""
    return _says_side(name_words(name))


def _says_side(words: list[str]) -> bool:
    return any(word in _OTHER or "left" in word or "right" in word for word in words)


def _side_ends(words: list[str]) -> set[int]:
    """Return the ends of a name, 0 and -1, whose letter could stand for a side."""
    letters = re.sub(r"\d", "", "".join(words))
    return {end for end in (0, -1) if letters and letters[end] in "lr"}


def _mirror_spellings(words: list[str], loose: bool) -> set[str]:
    """Return a name's spellings with one side swapped: "left", or an "l" at a word's end."""
    return {
        "".join([*words[:n], word[: at.start()], _OTHER[at[0]], word[at.end() :], *words[n + 1 :]])
        for n, word in enumerate(words)
        for at in re.finditer(r"left|right|^[lr]|[lr]$" if loose else r"^(left|right|l|r)$", word)
    }
