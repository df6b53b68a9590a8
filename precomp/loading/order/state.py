"""A loader's checkpoint is only a position, since all its draws are pure functions."""

from collections.abc import Mapping
from typing import Any

import msgspec

from precomp.errors import UsageError
from precomp_schemas.manifest import Count, Positive


class State(msgspec.Struct, frozen=True, omit_defaults=True):
    dataset: str
    """This is the split's fingerprint, or in older states the manifest's checksum."""
    split: str
    seed: int
    shuffle: bool
    epoch: Count
    position: Count
    """This counts the rows of the epoch that all ranks together have handed over."""
    world_size: Positive | None
    """A remote dataset's order depends on the number of ranks. For a local one this is None."""
    rows: str | None = None
    """This is a hash of the epoch's rows, unless each sample has one."""
    crop: dict[str, Any] | None = None
    next_crop: dict[str, Any] | None = None
    """These are the user's size and crop keys in this epoch, and from the next if they differ."""


def read_state(values: Mapping[str, Any]) -> State:
    try:
        return msgspec.convert(values, State)
    except msgspec.ValidationError as error:
        raise UsageError(
            f"load_state_dict takes what Loader.state_dict() gave, and this is not it: {error}."
        ) from error


def obstacle(saved: State, own: State, checksum: str) -> str | None:
    """Say why a loader in the state `own`, whose manifest has `checksum`, cannot resume `saved`."""
    if saved.split != own.split:
        return f"is from the split {saved.split}, and this loader reads {own.split}"
    if saved.dataset not in (own.dataset, checksum):
        return "is from another dataset, or this one has been rebuilt"
    if not saved.position:
        return None
    if saved.shuffle != own.shuffle:
        return f"is from the middle of an epoch with shuffle={saved.shuffle}"
    if saved.rows != own.rows:
        return "is from the middle of an epoch with other samples=, or other windows of them"
    if saved.world_size == own.world_size:
        return None
    if saved.world_size is None or own.world_size is None:
        where = "local" if saved.world_size is None else "remote"
        return f"is from the middle of an epoch on a {where} copy, which has another order"
    return (
        f"is from the middle of an epoch on {saved.world_size} ranks, and a remote dataset's "
        f"order cannot be redistributed among {own.world_size}. Resume on {saved.world_size}"
    )
