"""A split is divided into tasks, either as a fresh build does it or around the shards it has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from msgspec.structs import replace

from precomp.building.output.receipts import Entry, Receipt
from precomp.building.updates.matching import Comparison, compare
from precomp.building.updates.reuse import Reuse
from precomp.building.updates.sharding import (
    Group,
    earlier_groups,
    even_groups,
    mixed_groups,
    ordered_groups,
    stable_keys,
)


@dataclass(frozen=True)
class Division:
    entries: list[Entry]
    """These have their keys, and are in the order of a fresh build."""
    groups: list[Group]
    """Each task has these records."""
    comparison: Comparison | None
    """This compares the records with an earlier build's, if that listed its own."""
    updated: bool = False
    """The groups or keys differ from those of a fresh build with as many tasks."""
    unlisted: bool = False
    """The split has not changed, and its receipts are lost."""

    def reuse(
        self, receipts: Mapping[int, Receipt], settings: tuple[str, str], views: int
    ) -> list[Reuse | None]:
        """Return what each record can take from the build that it was compared with."""
        found: list[Reuse | None] = [None] * len(self.entries)
        for n, match in enumerate(self.comparison.matches if self.comparison else ()):
            if not (match and match.entry.stored):
                continue
            new, old, receipt = self.entries[n], match.entry, receipts[match.task]
            if receipt.settings == settings[0] and old.matches(new):
                found[n] = Reuse(match, whole=True)
            elif receipt.pixel_settings == settings[1] and len(receipt.shards) >= views:
                same = (old.photo, old.samples) == (new.photo, new.samples)
                found[n] = Reuse(match, whole=False) if same else None
        return found


def fresh_division(
    entries: Sequence[Entry], tasks: int, receipts: Mapping[int, Receipt]
) -> Division:
    keys = accumulate((entry.samples for entry in entries), initial=0)
    keyed = [replace(entry, key=key) for entry, key in zip(entries, keys, strict=False)]
    groups = even_groups(range(len(entries)), entries, tasks)
    return Division(keyed, groups, compare(entries, receipts) if receipts else None)


def updated_division(
    entries: Sequence[Entry], tasks: int, receipts: Mapping[int, Receipt], mixed: bool
) -> Division:
    """Change few of the earlier groups. `tasks` is the number that a fresh build would have."""
    comparison = compare(entries, receipts)
    matches, keys = comparison.matches, stable_keys(entries, comparison.matches)
    keyed = [replace(entry, key=key) for entry, key in zip(entries, keys, strict=True)]
    earlier, size = earlier_groups(matches), sum(entry.samples for entry in entries) / tasks
    groups = [earlier.get(task, []) for task in range(len(earlier))]
    order = [record for group in groups for record in group]
    rekeyed = any(not old or old.entry.key != key for old, key in zip(matches, keys, strict=True))
    moved = not mixed and order != sorted(order)
    if rekeyed or moved or comparison.removed or len(order) < len(entries):
        groups = (mixed_groups if mixed else ordered_groups)(keyed, matches, size)
    fresh = fresh_division(entries, len(groups), {})
    updated = groups != fresh.groups or keys != [entry.key for entry in fresh.entries]
    return Division(keyed, groups, comparison, updated)
