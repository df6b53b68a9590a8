"""What a shard is called, in every format."""

import re


def shard_name(split: str, view: int, task: int) -> str:
    """The start of the path of each of its files."""
    return f"{split}/view{view:02d}-{task:05d}"


def task_number(path: str) -> int:
    """Of the task that wrote one of a shard's files. Raises ValueError for any other path."""
    if found := re.match(r"[^/]+/view[0-9]+-([0-9]{5,9})[./]", path):
        return int(found[1])
    raise ValueError(f"{path!r} is no name for a shard's file")
