"""What splits are called."""

import re

TRAIN = "train"

_USUAL = re.compile(r"(?:(train)(?:ing)?|(val)(?:id|idation)?|(test)(?:ing)?)\d*", re.IGNORECASE)


def usual_split(name: str) -> str | None:
    """`train`, `val` or `test`, if the words of a file's or folder's name say just one of them."""
    found = {
        m[m.lastindex].lower() for m in map(_USUAL.fullmatch, _words(name)) if m and m.lastindex
    }
    return found.pop() if len(found) == 1 else None


def split_name(name: str) -> str:
    """Any other name is kept, as far as it is safe as a folder's."""
    return usual_split(name) or re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("_-") or "split"


def lone_split(name: str) -> str:
    """A file with no others beside it is for training, unless its name says otherwise."""
    return "val" if usual_split(re.sub(r"(?i)mini", " ", name)) == "val" else TRAIN


def _words(name: str) -> list[str]:
    return re.findall(r"[A-Za-z]+\d*", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
