"""Which names are each other's mirror images."""

import re
from collections.abc import Sequence

_OTHER = {"left": "right", "right": "left", "l": "r", "r": "l"}
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\WA-Za-z_]+")


class UnclearSides(Exception):
    """The message says why partners cannot be told."""


def mirror_partners(names: Sequence[str]) -> tuple[int, ...]:
    """For each name, the number of its partner, or its own number where it has no side."""
    words = [[word.lower() for word in _WORDS.findall(name)] for name in names]
    numbers = {"".join(parts): n for n, parts in enumerate(words)}
    if len(numbers) < len(names):
        raise UnclearSides("two joints have the same name")

    partners = []
    for n, parts in enumerate(words):
        found = {numbers[mirror] for mirror in _mirror_spellings(parts) if mirror in numbers}
        if len(found) > 1:
            raise UnclearSides(f"{names[n]!r} has more than one possible partner")
        partners.append(found.pop() if found else n)

    paired = [n for n, partner in enumerate(partners) if partner != n]
    if not paired and not any(map(_says_side, words)):
        raise UnclearSides("no joint's name has a side")
    # Among names such as "lknee", a lone "lwrist" may have a side as well.
    glued = {end for n in paired if not _says_side(words[n]) for end in _side_ends(words[n])}
    for n, partner in enumerate(partners):
        lone = partner == n and (_says_side(words[n]) or glued & _side_ends(words[n]))
        if lone or partners[partner] != n:
            raise UnclearSides(f"{names[n]!r} has no clear partner")
    return tuple(partners)


def left_first(a: str, b: str) -> bool:
    """Of two partners, whether the first is the left one. True if their names do not say."""
    differing = (x for x, y in zip(a.lower(), b.lower(), strict=False) if x != y)
    return next(differing, "l") != "r"


def _says_side(words: list[str]) -> bool:
    return any(word in _OTHER or "left" in word or "right" in word for word in words)


def _side_ends(words: list[str]) -> set[int]:
    """The ends of the name, 0 and -1, whose letter could stand for a side."""
    letters = re.sub(r"\d", "", "".join(words))
    return {end for end in (0, -1) if letters and letters[end] in "lr"}


def _mirror_spellings(words: list[str]) -> set[str]:
    """The name with one side swapped: "left" anywhere, or an "l" at either end of a word."""
    return {
        "".join([*words[:n], word[: at.start()], _OTHER[at[0]], word[at.end() :], *words[n + 1 :]])
        for n, word in enumerate(words)
        for at in re.finditer(r"left|right|^[lr]|[lr]$", word)
    }
