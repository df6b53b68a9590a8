"""The records of a split are matched with the entries of an earlier build."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from precomp.building.output.receipts import Entry, Receipt


class Match(NamedTuple):
    """A match says where an earlier build has a record."""

    task: int
    place: int
    """This is the record's position in the task."""
    row: int
    """The record's samples start at this row of the task's shards."""
    entry: Entry


@dataclass(frozen=True)
class Comparison:
    matches: list[Match | None]
    """There is one for each record, which is None for a new record."""
    added: int
    removed: int
    changed: int
    """So many images have other bytes."""
    relabelled: int
    """So many have the same bytes, and other labels."""

    @property
    def differs(self) -> bool:
        return bool(self.added or self.removed or self.changed or self.relabelled)


def compare(entries: Sequence[Entry], receipts: Mapping[int, Receipt]) -> Comparison:
    """Match by file name, since tools renumber ids. Ids only pair off a file's several records."""
    unmatched = []
    for task, receipt in receipts.items():
        row = 0
        for place, entry in enumerate(receipt.entries):
            unmatched.append(Match(task, place, row, entry))
            row += entry.samples * entry.stored
    matches: list[Match | None] = [None] * len(entries)
    for key in attrgetter("labels"), attrgetter("file", "image_id"), attrgetter("file"):
        waiting = defaultdict[object, deque[Match]](deque)
        for match in unmatched:
            waiting[key(match.entry)].append(match)
        for n, entry in enumerate(entries):
            if matches[n] is None and (same := waiting.get(key(entry))):
                matches[n] = same.popleft()
        unmatched = [match for same in waiting.values() for match in same]
    pairs = [(new, old.entry) for new, old in zip(entries, matches, strict=True) if old]
    return Comparison(
        matches,
        added=len(entries) - len(pairs),
        removed=len(unmatched),
        changed=sum(new.photo != old.photo for new, old in pairs),
        relabelled=sum(new.photo == old.photo and new.labels != old.labels for new, old in pairs),
    )
