"""What splits are called."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from precomp.errors import DataError, UsageError, suggest
from precomp.text import shell_word

TRAIN, VAL = "train", "val"

_USUAL = re.compile(r"(?:(train)(?:ing)?|(val)(?:id|idation)?|(test)(?:ing)?)\d*", re.IGNORECASE)


class NoSuchSplit(UsageError):
    def __init__(self, name: str, known: Collection[str]) -> None:
        super().__init__(f"The dataset has no split {name!r}. {suggest(name, known)}")
        self.name = name


@lru_cache(maxsize=4096)
def usual_split(name: str) -> str | None:
    """`train`, `val` or `test`, if the words of a file's or folder's name say just one of them."""
    found = {
        m[m.lastindex].lower() for m in map(_USUAL.fullmatch, _words(name)) if m and m.lastindex
    }
    return found.pop() if len(found) == 1 else None


def split_name(name: str) -> str:
    """Any other name is kept, as far as it is safe as a folder's."""
    return usual_split(name) or re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("_-") or "split"


def lone_split(name: str, joined: bool) -> str:
    """A file with no others beside it is for training, unless its name says otherwise.

    Many are called test for no reason, so that counts only where other sources are `joined` to it.
    """
    said = usual_split(re.sub(r"(?i)mini", " ", name))
    return said if said == VAL or (said and joined) else TRAIN


def _words(name: str) -> list[str]:
    return re.findall(r"[A-Za-z]+\d*", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def is_wanted(own_name: str, wanted: Sequence[str]) -> bool:
    return not wanted or any(w == own_name or _plain(w) == split_name(own_name) for w in wanted)


def pick_splits(
    own_names: Mapping[Path, str], wanted: Sequence[str], joined: bool, unread: Collection[str] = ()
) -> dict[str, Path]:
    """Each wanted split's file or folder, `train` first. `unread` are the own names of others."""
    lone = len(own_names) == 1 and not unread
    names = {
        p: lone_split(own, joined) if lone else split_name(own) for p, own in own_names.items()
    }
    if TRAIN not in (*names.values(), *map(split_name, unread)):
        # These can only be for training: VOC's two splits as one, and CVAT's unnamed subset.
        names = {
            p: TRAIN if re.fullmatch(r"(?i)trainval\d*|default", n) else n for p, n in names.items()
        }
    # Beside train, trainval only repeats it.
    picked = (
        [] if wanted else [p for p, n in names.items() if not re.fullmatch(r"(?i)trainval\d*", n)]
    )
    for name in wanted:
        exact = [path for path, own in own_names.items() if own == name]
        found = exact or [path for path in names if names[path] == _plain(name)]
        if not found:
            known = sorted({*names.values(), *map(split_name, unread)})
            raise NoSuchSplit(name, known)
        picked += found
    splits: dict[str, Path] = {}
    for path in picked:
        if (first := splits.setdefault(names[path], path)) != path:
            raise DataError(
                f"{first} and {path} both hold the split {names[path]}. "
                f"Choose one with --split {shell_word(own_names[path])}, or with --src."
            )
    return {name: splits[name] for name in sorted(splits, key=train_first)}


def pick_named(names: Collection[str], wanted: Sequence[str]) -> list[str]:
    """Those of a dataset's splits, already named, that are wanted."""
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
