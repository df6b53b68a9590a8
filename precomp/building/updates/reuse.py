"""A task takes unchanged samples, or only their pixels, from the shards of an earlier build."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from precomp.building.rendering.renderer import Values
from precomp.building.rendering.statistics import Measures
from precomp.building.updates.matching import Match
from precomp.errors import DataError
from precomp.fields import Member
from precomp.store.disk.reader import ShardReader
from precomp.store.formats import STORES, ShardWriter
from precomp.store.remote import RemoteError, Root
from precomp_schemas.manifest import Shard

_MOST_READERS = 64
"""Each holds some megabytes that it has read ahead."""


class Reuse(NamedTuple):
    """This says what can be taken from an earlier build for one record."""

    match: Match
    whole: bool
    """Its samples are copied as they are. Otherwise, only their pixels may still be right."""

    def measures(self) -> Measures:
        try:
            return Measures.decode(self.match.entry.measures)
        except ValueError as error:
            raise Unreadable from error


@dataclass(frozen=True)
class StoredSplit:
    """This is as much of an earlier build's split as a task reads from."""

    root: Root
    format: str
    members: tuple[Member, ...]
    shards: dict[int, tuple[Shard, ...]]
    """These are each task's shards, in the order of their views."""


class Unreadable(Exception):
    """A file of the earlier build is missing or damaged, so its samples must be rendered."""


class Copier:
    """This copies stored samples to a task's writers, a run of neighbours at a time."""

    def __init__(self, stored: StoredSplit | None, writers: Mapping[int, ShardWriter]) -> None:
        self._stored, self._writers = stored, writers
        self._readers: dict[tuple[int, int], ShardReader] = {}
        self._task, self._rows = -1, range(0)

    def copy(self, match: Match) -> None:
        """Queue a record's samples. `flush` must come before anything else is written."""
        if (match.task, match.row) != (self._task, self._rows.stop):
            self.flush()
            self._task, self._rows = match.task, range(match.row, match.row)
        self._rows = range(self._rows.start, self._rows.stop + match.entry.samples)

    def flush(self) -> None:
        if self._rows:
            for view, writer in self._writers.items():
                with _reading():
                    reader = self._reader(self._task, view)
                    for rows in reader.pieces(self._rows):
                        writer.copy(reader, rows)
        self._rows = range(self._rows.stop, self._rows.stop)

    def values(self, match: Match, sample: int, view: int, count: int) -> Values:
        """Return the first `count` members of one view of a record's sample."""
        with _reading():
            reader = self._reader(match.task, view)
            return [reader.value(match.row + sample, column) for column in range(count)]

    def _reader(self, task: int, view: int) -> ShardReader:
        if (task, view) not in self._readers:
            if len(self._readers) >= _MOST_READERS + len(self._writers):
                del self._readers[next(iter(self._readers))]
            stored = self._stored
            assert stored
            shard = stored.shards[task][view]
            index = STORES[stored.format].open_index(stored.root, shard, stored.members)
            self._readers[task, view] = ShardReader(stored.root, *index, stored.members)
        return self._readers[task, view]


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except RemoteError as error:
        if error.status not in (404, 416):  # Other failures say nothing about the shard.
            raise
        raise Unreadable from error
    except DataError as error:
        raise Unreadable from error
