"""Shards have the same names in every format."""

import re

PENDING = "pending"
"""An overwrite writes into this subfolder of each split, until the new dataset is whole."""


def shard_name(split: str, view: int, task: int) -> str:
    """Return the start of the path of each of a shard's files."""
    return f"{split}/view{view:02d}-{task:05d}"


def task_number(path: str) -> int:
    """Return the task that wrote a shard's file, or raise ValueError for any other path."""
    if found := re.match(r"[^/]+/view[0-9]+-([0-9]{5,9})[./]", final_path(path)):
        return int(found[1])
    raise ValueError(f"{path!r} is no name for a shard's file")


def pending_path(path: str) -> str:
    """Return where a file lies while the one that it replaces is still in use."""
    return path.replace("/", f"/{PENDING}/", 1)


def final_path(path: str) -> str:
    """Undo `pending_path`. Any other path stays as it is."""
    folder, _, rest = path.partition("/")
    return f"{folder}/{rest.removeprefix(f'{PENDING}/')}" if rest else path
