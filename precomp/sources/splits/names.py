"""The names of splits, and the files and folders that they are read from."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import TypeVar

from precomp.errors import DataError, UsageError, suggest
from precomp.text.formatting import shell_word

TRAIN, VAL = "train", "val"

K = TypeVar("K")

_USUAL = re.compile(
    r"(?:(train)(?:ing)?|(val)(?:id|idation|idate)?|(test)(?:ing)?)(?:set|data|images|imgs?)?\d*",
    re.IGNORECASE,
)
_HELD_OUT = re.compile(r"(eval|evaluation|holdout|heldout|minival|dev)(?:set|data)?\d*")
_FILLER = re.compile(r"(?i)(images?|imgs?|labels?|masks?|annotations?|list|ids|files|split)\d*")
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
    return bool(re.fullmatch(r"(?i)train[_-]?val[_-]?\d*", name))


def is_plain(name: str) -> bool:
    """Check whether a name is a split's and nothing more, unlike `dog_train` or `train2017`."""
    return name.isalpha() and bool(
        _USUAL.fullmatch(name) or _HELD_OUT.fullmatch(name.lower()) or is_trainval(name)
    )


def folder_splits(folders: Collection[tuple[str, ...]]) -> dict[tuple[str, ...], str | None]:
    """Return the split that each chain of folders names.

    The outermost name counts, unless it is the same for all and holds other splits' folders.
    """
    named = {chain: list(filter(None, map(usual_split, chain))) for chain in set(folders)}
    chains = [splits for splits in named.values() if splits]
    nested = len({splits[0] for splits in chains}) == 1 and all(len(s) > 1 for s in chains)
    return {chain: splits[nested] if splits else None for chain, splits in named.items()}


def split_name(name: str) -> str:
    """Return a split's usual name, or else its own, as far as that is safe as a folder's."""
    if (usual := usual_split(name)) in (TRAIN, VAL, "test"):
        return str(usual)
    return re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("_-") or "split"


def lone_split(name: str, joined: bool) -> str:
    """Name the split of a file that has no others beside it: `train`, unless it says `val`.

    Many are called test for no reason, so that counts only where other sources are `joined` to it.
    """
    said = usual_split(re.sub(r"(?i)mini", " ", name))
    return said if said == VAL or (said and joined) else TRAIN


def _words(name: str) -> list[str]:
    return re.findall(r"[A-Za-z]+\d*", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def is_wanted(own_name: str, wanted: Sequence[str]) -> bool:
    return not wanted or any(w == own_name or _plain(w) == split_name(own_name) for w in wanted)


def pick_splits(
    own_names: Mapping[K, str], wanted: Sequence[str], joined: bool, unread: Collection[str] = ()
) -> dict[str, K]:
    """Choose each wanted split's file, `train` first. `unread` names the dataset's other splits."""
    lone = len(own_names) == 1 and not unread
    names = {
        p: lone_split(own, joined) if lone else split_name(own) for p, own in own_names.items()
    }
    if TRAIN not in (*names.values(), *map(split_name, unread)):
        # These can only be for training: VOC's two splits as one, and CVAT's unnamed subset.
        names = {
            p: TRAIN if is_trainval(n) or n.lower() == "default" else n for p, n in names.items()
        }
    # Beside train, trainval only repeats it.
    picked = [] if wanted else [p for p, n in names.items() if not is_trainval(n)]
    for name in wanted:
        exact = [path for path, own in own_names.items() if own == name]
        found = exact or [path for path in names if names[path] == _plain(name)]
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
    """Choose the wanted splits from those that already have their names."""
    for name in wanted:
        if split_name(name) not in names:
            raise NoSuchSplit(name, names)
    chosen = [name for name in names if not wanted or name in map(split_name, wanted)]
    return sorted(chosen, key=train_first)


def train_first(name: str) -> tuple[bool, bool, str]:
    return name != TRAIN, name != "val", name


def _plain(name: str) -> str:
    """`valid` asks for any file of `val`, but `val2014` only for its own."""
    return split_name(name) if name.isalpha() else name
