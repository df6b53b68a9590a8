"""These functions divide a split's records among its tasks, and so among its shards.

A record is named by its position in the order of a fresh build, and a group holds the records of
one task. An update changes as few groups as it can, and keeps each within a half and one and a
half times the size that a fresh build would choose.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from precomp.building.output.receipts import Entry
from precomp.building.updates.matching import Match

Group = list[int]

_SMALLEST, _LARGEST = 0.5, 1.5
_DILUTION = 3
"""New samples are spread among this many times as many old ones."""


def even_groups(records: Sequence[int], entries: Sequence[Entry], count: int) -> list[Group]:
    """Cut records into `count` runs of about as many samples, each with at least one record."""
    count = min(count, len(records))
    firsts = np.cumsum([0, *(entries[n].samples for n in records)])
    even = np.searchsorted(firsts, np.arange(count + 1) * firsts[-1] // count)
    spare = np.maximum.accumulate(even - np.arange(count + 1)).clip(0, len(records) - count)
    return [list(records[a:b]) for a, b in pairwise((spare + np.arange(count + 1)).tolist())]


def stable_keys(entries: Sequence[Entry], matches: Sequence[Match | None]) -> list[int]:
    """Return each record's key. Old records keep theirs, and new ones follow the highest."""
    free = max((old.entry.key + old.entry.samples for old in matches if old), default=0)
    keys = []
    for entry, old in zip(entries, matches, strict=True):
        if old and old.entry.samples == entry.samples:
            keys.append(old.entry.key)
        else:
            keys.append(free)
            free += entry.samples
    return keys


def earlier_groups(matches: Sequence[Match | None]) -> dict[int, Group]:
    """Return, by task, the records that an earlier build has, in the order that it has them."""
    groups: dict[int, Group] = {}
    for task, _, record in sorted((m.task, m.place, n) for n, m in enumerate(matches) if m):
        groups.setdefault(task, []).append(record)
    return groups


def ordered_groups(
    entries: Sequence[Entry], matches: Sequence[Match | None], size: float
) -> list[Group]:
    """Keep the source's order, and cut it where the earlier shards were cut.

    `size` is the number of samples in a shard of a fresh build.
    """
    groups: list[Group] = [[]]
    task = None
    for record, old in enumerate(matches):
        if old and task is None:
            task = old.task
        elif old and task is not None and old.task > task:
            task = old.task
            if _samples(groups[-1], entries) >= _SMALLEST * size:
                groups.append([])
        groups[-1].append(record)
    if len(groups) > 1 and _samples(groups[-1], entries) < _SMALLEST * size:
        groups[-2:] = [groups[-2] + groups[-1]]
    return [piece for group in groups for piece in _divided(group, entries, size)]


def mixed_groups(
    entries: Sequence[Entry], matches: Sequence[Match | None], size: float
) -> list[Group]:
    """Leave old records where they are, and spread the new ones through a few groups.

    A remote loader mixes only a few shards at a time, so a shard of nothing but new images would
    give batches of nothing else. The groups that have waited longest for new images get them.
    """
    groups = earlier_groups(matches)
    for task in [t for t, group in groups.items() if _samples(group, entries) < _SMALLEST * size]:
        del groups[task]
    loose = sorted(set(range(len(entries))).difference(*groups.values()))
    if not groups:
        return _divided(loose, entries, size)

    hosts, wanted = [], _DILUTION * _samples(loose, entries)
    for task in sorted(groups, key=lambda task: max(entries[n].key for n in groups[task])):
        if wanted > 0:
            hosts.append(task)
            wanted -= _samples(groups[task], entries)
    lengths = np.cumsum([0, *(len(groups[task]) for task in hosts)])
    edges = (lengths * len(loose) // max(lengths[-1], 1)).tolist()
    for task, (start, stop) in zip(hosts, pairwise(edges), strict=True):
        groups[task] = _interleaved(groups[task], loose[start:stop])

    unnumbered = []
    for task, group in groups.items():
        groups[task], *rest = _divided(group, entries, size)
        unnumbered += rest
    # Numbers have no gaps, so the last groups move into those of groups that have gone.
    count = len(groups) + len(unnumbered)
    unnumbered += [group for task, group in groups.items() if task >= count]
    return [groups.get(task) or unnumbered.pop(0) for task in range(count)]


def _samples(group: Group, entries: Sequence[Entry]) -> int:
    return sum(entries[n].samples for n in group)


def _divided(group: Group, entries: Sequence[Entry], size: float) -> list[Group]:
    shards = _samples(group, entries) / size
    return even_groups(group, entries, round(shards)) if shards > _LARGEST else [group]


def _interleaved(first: Group, second: Group) -> Group:
    """Merge two groups evenly, each in its own order."""
    places = [((i + 0.5) / len(group), n) for group in (first, second) for i, n in enumerate(group)]
    return [record for _, record in sorted(places)]
