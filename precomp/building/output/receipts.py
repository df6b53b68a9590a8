"""A receipt proves that a task is done, and records what its shards were made from."""

from collections.abc import Iterable
from contextlib import suppress

import msgspec
from msgspec import Raw, Struct

from precomp.building.output.destination import Destination
from precomp.store.manifest import RECEIPTS
from precomp_schemas.manifest import File, Problem, Shard

NOT_STORED = Raw(b"null")


class Entry(Struct, frozen=True, array_like=True, gc=False):
    """An entry describes one record of a task, for comparison with the sources of a later build."""

    file: str
    image_id: int | str | None
    samples: int
    photo: str
    """This is a digest of the image file."""
    labels: str
    """This is a digest of everything else that the record's samples are made from."""
    key: int = 0
    """This is the first sample's key in a tar. An update never changes it."""
    measures: Raw = NOT_STORED
    """These are the record's share of the statistics, which only a task decodes."""

    @property
    def stored(self) -> bool:
        """Say whether the record has samples in the shards, which a bad one does not."""
        return self.measures != NOT_STORED

    def matches(self, other: "Entry") -> bool:
        return (self.key, self.photo, self.labels) == (other.key, other.photo, other.labels)


class Receipt(Struct, frozen=True):
    """A receipt is written after its shards. It has none if all its samples were bad."""

    job: str
    """This is the task's digest."""
    shards: tuple[Shard, ...]
    bad_samples: tuple[Problem, ...]
    settings: str = ""
    """This is a digest of the settings that decide any member."""
    pixel_settings: str = ""
    """This is a digest of those that decide the pixels."""
    entries: tuple[Entry, ...] = ()

    @property
    def files(self) -> list[File]:
        return [file for shard in self.shards for file in shard.files]

    def encode(self) -> bytes:
        return msgspec.json.encode(self) + b"\n"


def receipt_path(split: str, task: int) -> str:
    return f"{RECEIPTS}/{split}-{task:05d}.json"


def read_receipts(out: Destination, paths: Iterable[str]) -> dict[str, Receipt]:
    """Return receipts by their paths, without those that are missing or damaged."""
    receipts = {}
    for path, data in out.read(list(paths)).items():
        with suppress(ValueError, RecursionError):
            receipt = msgspec.json.decode(data, type=Receipt)
            stored = sum(entry.samples for entry in receipt.entries if entry.stored)
            if not receipt.entries or all(shard.samples == stored for shard in receipt.shards):
                receipts[path] = receipt
    return receipts
