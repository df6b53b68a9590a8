"""Recognise splits by the names of files and folders, and pick those that are asked for."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from precomp.errors import DataError, UsageError, suggest
from precomp.text.formatting import shell_word

TRAIN, VAL = "train", "val"

K = TypeVar("K")

_ENDING = r"(?:set|data|images|imgs?|list|files?|ids|names|split)?\d*"
_USUAL = re.compile(
    rf"(?i)(?:(train)(?:ing)?|(val)(?:i|id|idation|idate)?|(test)(?:ing)?){_ENDING}"
)
_HELD_OUT = re.compile(rf"(eval|evaluation|holdout|heldout|minival|dev){_ENDING}")
_FILLER = re.compile(
    r"(?i)(images?|imgs?|photos|labels?|masks?|annotations?|list|ids|files|split|set|data(set)?)\d*"
)
_ABBREVIATED = re.compile(r"(?:^| )val\d*(?: |$)| (?:train|valid|test)\d*$")
_VEHICLE = re.compile(r"(?i)(a[ei]ro?)?plane|(motor)?(bike|cycle)|bicycle|boat|bus|car|ship|truck")
_DECATHLON = {"tr": TRAIN, "ts": "test"}
"""The Medical Segmentation Decathlon's folders are `imagesTr`, `labelsTr` and `imagesTs`."""


class NoSuchSplit(UsageError):
    def __init__(self, name: str, known: Collection[str]) -> None:
        super().__init__(f"The dataset has no split {name!r}. {suggest(name, known)}")
        self.name = name


@lru_cache(maxsize=4096)
def usual_split(name: str) -> str | None:
    """Return the split that a file's or folder's name stands for, if there is just one.

    `train`, `val` and `test` may be any word of the name. `eval` and the like must be all of it.
    """
    words = _words(name)
    found = {m[m.lastindex].lower() for m in map(_USUAL.fullmatch, words) if m and m.lastindex}
    if found:
        return found.pop() if len(found) == 1 else None
    rest = [word.lower() for word in words if not _FILLER.fullmatch(word)]
    if held_out := _HELD_OUT.fullmatch("".join(rest)):
        return held_out[1]
    return _DECATHLON.get("".join(rest)) if len(rest) < len(words) else None


def is_trainval(name: str) -> bool:
    """Check whether a name stands for the training and validation splits together."""
    return bool(re.fullmatch(rf"(?i)train[_-]?val[_-]?{_ENDING}", name))


def is_split_word(name: str) -> bool:
    """Check whether a name is only the word for a split, unlike `dog_train` or `train2017`."""
    return name.isalpha() and bool(
        _USUAL.fullmatch(name) or _HELD_OUT.fullmatch(name.lower()) or is_trainval(name)
    )


def is_split_folder(name: str) -> bool:
    """Check whether a folder's name marks a split even with no other split beside it.

    `validation_set` and `VisDrone-val` do. `validation_study` and `test_rig` do not.
    """
    words = [word.lower() for word in _words(name) if not _FILLER.fullmatch(word)]
    return bool(usual_split(name)) and (
        len(words) == 1
        or not any(map(_USUAL.fullmatch, words))
        or bool(_ABBREVIATED.search(" ".join(words)))
    )


def root_name(folder: Path) -> str:
    """Return the name of a dataset's folder, or `default` if it would be mistaken for a split's."""
    name = os.path.basename(os.path.abspath(folder))
    return name if is_split_folder(name) or not usual_split(name) else "default"


def sibling_splits(names: Collection[str]) -> dict[str, str]:
    """Return the split of each folder that is one, among folders with the same parent.

    Beside `bus` and `car`, and no other split, `train` and `test_tube` are classes.
    """
    splits = {name: split for name in names if (split := usual_split(name))}
    others = [name for name in names if name not in splits and not _FILLER.fullmatch(name)]
    among_classes = len(others) > 1 or any(map(_VEHICLE.fullmatch, others))
    if not among_classes or len(set(splits.values())) > 1:
        return splits
    return {n: s for n, s in splits.items() if s == VAL or (s != TRAIN and is_split_folder(n))}


def folder_splits(folders: Collection[tuple[str, ...]]) -> dict[tuple[str, ...], str | None]:
    """Return the split that each chain of nested folders names, given all of a dataset's chains.

    The outermost folder that has another split beside it decides. Without one, a held-out split
    wins over `train`.
    """
    chains = set(folders)
    children = defaultdict(set)
    for chain in chains:
        for depth, name in enumerate(chain):
            children[chain[:depth]].add(name)
    everywhere = set.intersection(*map(set, chains)) if chains else set()
    levels = {parent: sibling_splits(names) for parent, names in children.items()}
    divided = {parent for parent, level in levels.items() if len(set(level.values())) > 1}

    def split_of(chain: tuple[str, ...]) -> str | None:
        found = None
        for depth, name in enumerate(chain):
            split = levels[chain[:depth]].get(name)
            if split and chain[:depth] in divided:
                return split
            if split and found in (None, TRAIN):
                certain = is_split_folder(name)
                found = split if certain or not (found or name in everywhere) else found
        return found

    return {chain: split_of(chain) for chain in chains}


def split_name(name: str) -> str:
    """Return `train`, `val` or `test`, or else the name in a form that is safe for a folder."""
    if (usual := usual_split(name)) in (TRAIN, VAL, "test"):
        return str(usual)
    return re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("_-") or "split"


def single_split(name: str, joined: bool) -> str:
    """Return the split of a dataset's only file: `train`, unless its name says `val`.

    Many such files are called test for no reason, so that counts only among `joined` sources.
    """
    split = usual_split(re.sub(r"(?i)mini", " ", name))
    return split if split == VAL or (split and joined) else TRAIN


def _words(name: str) -> list[str]:
    return re.findall(r"[A-Za-z]+\d*", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def is_wanted(own_name: str, wanted: Sequence[str]) -> bool:
    return not wanted or any(w == own_name or _requested(w) == split_name(own_name) for w in wanted)


def pick_splits(
    own_names: Mapping[K, str], wanted: Sequence[str], joined: bool, unread: Collection[str] = ()
) -> dict[str, K]:
    """Map each wanted split to its key in `own_names`. `unread` names the splits left unread."""
    lone = len(own_names) == 1 and not unread
    names = {
        p: single_split(own, joined) if lone else split_name(own) for p, own in own_names.items()
    }
    if TRAIN not in (*names.values(), *map(split_name, unread)):
        # VOC's trainval and CVAT's default subset can then only be for training.
        names = {
            p: TRAIN if is_trainval(n) or n.lower() == "default" else n for p, n in names.items()
        }
    # Beside train, trainval only repeats it.
    picked = [] if wanted else [p for p, n in names.items() if not is_trainval(n)]
    for name in wanted:
        exact = [path for path, own in own_names.items() if own == name]
        found = exact or [path for path in names if names[path] == _requested(name)]
        if not found:
            known = sorted({*names.values(), *map(split_name, unread)})
            raise NoSuchSplit(name, known)
        picked += found
    splits: dict[str, K] = {}
    for path in picked:
        if (first := splits.setdefault(names[path], path)) != path:
            raise DataError(
                f"{first} and {path} both hold the split {names[path]}. "
                f"Choose one with --split {shell_word(own_names[path])}, or with --src."
            )
    return {name: splits[name] for name in sorted(splits, key=train_first)}


def pick_named(names: Collection[str], wanted: Sequence[str]) -> list[str]:
    """Return the wanted splits among `names`, with `train` first."""
    for name in wanted:
        if split_name(name) not in names:
            raise NoSuchSplit(name, names)
    chosen = [name for name in names if not wanted or name in map(split_name, wanted)]
    return sorted(chosen, key=train_first)


def group_by_split(
    splits: Mapping[K, str | None], rest: str, wanted: Sequence[str]
) -> dict[str, list[K]]:
    """Return the members of each wanted split. Those with no split go to `rest`."""
    groups = defaultdict(list)
    for member, split in splits.items():
        groups[split or rest].append(member)
    return {name: groups[name] for name in pick_named(list(groups) or [rest], wanted)}


def train_first(name: str) -> tuple[bool, bool, str]:
    return name != TRAIN, name != "val", name


def _requested(name: str) -> str:
    """Normalise a value of --split: `valid` selects any file of `val`, `val2014` only its own."""
    return split_name(name) if name.isalpha() else name
