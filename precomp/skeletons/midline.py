"""Check, on the labelled keypoints, that the joints which a flip does not swap have no side."""

from collections.abc import Sequence

import numpy as np

from precomp.arrays import Array, Doubles, Flags
from precomp.skeletons.joint_names import numbered_partners
from precomp.skeletons.pairs import example, swapped_pairs
from precomp.skeletons.sides import UnclearSides, name_words
from precomp.text.formatting import some_names

# fmt: off
_CHAINS = {"spine", "tail", "neck", "back", "abdomen", "thorax", "body"}
"""The numbered points of these parts run along the midline."""
_MIDLINE = _CHAINS | {
    "nose", "snout", "muzzle", "beak", "bill", "chin", "throat", "head", "forehead", "crown",
    "nape", "withers", "chest", "breast", "sternum", "belly", "torso", "pelvis", "hip", "root",
    "mouth", "middle", "mid", "center", "centre", "top", "bottom", "upper", "lower", "base", "tip",
    "start", "end", "of", "headtop", "tophead", "upperneck", "tailbase", "tailtip", "midhip",
}
# fmt: on

_MARGIN = 0.1
"""A joint is off the midline beyond this share of a pair's width, or of the distance to it."""

_MAJORITY = 0.5
"""One side must outnumber the other by this share of the people."""


def check_midline(joints: Sequence[str], partners: Sequence[int], people: Doubles) -> None:
    """Raise UnclearSides if `(people, joints, 3)` show an unpaired joint on one side of the body.

    A camera that always looks from one side also puts a nose off the midline, so joints whose names
    place them on it are not checked.
    """
    pairs, known = swapped_pairs(partners), numbered_partners(joints)
    points, seen = people[..., 0] + 1j * people[..., 1], people[..., 2] > 0
    sided = [
        name
        for n, name in enumerate(joints)
        if pairs and partners[n] == n and n not in known and not _named_as_midline(name)
        if _is_one_sided(points, seen, n, np.array(pairs))
    ]
    if sided:
        a, b = pairs[0]
        raise UnclearSides(
            "the labels put these joints on one side of the body, and their names give them no "
            f"partner: {some_names(sided)}. To turn it on, put left and right in their names, or "
            f"list all the joints that swap, as in {example('flip_pairs', joints[a], joints[b])}."
        )


def _named_as_midline(name: str) -> bool:
    words = name_words(name)
    if words and words[-1].isdigit():
        return "".join(words[:-1]) in _CHAINS
    return bool(words) and _MIDLINE.issuperset(words)


def _is_one_sided(points: Array, seen: Flags, joint: int, pairs: Array) -> bool:
    """Return whether a joint keeps to one side of the nearest pair often labelled with it."""
    a, b = pairs.T
    offsets = points[:, [joint]] - (points[:, a] + points[:, b]) / 2
    across = points[:, a] - points[:, b]
    usable = seen[:, [joint]] & seen[:, a] & seen[:, b] & (across != 0)
    counts = usable.sum(axis=0)
    if not counts.any():
        return False
    distances = np.sum(abs(offsets), axis=0, where=usable) / np.maximum(counts, 1)
    pair = np.where(2 * counts >= counts.max(), distances, np.inf).argmin()
    offset, width = offsets[usable[:, pair], pair], across[usable[:, pair], pair]
    sideways = (offset * width.conj()).real / abs(width)
    sides = np.sign(sideways) * (abs(sideways) > _MARGIN * np.maximum(abs(width), abs(offset)))
    return bool(abs(sides.mean()) >= _MAJORITY)
