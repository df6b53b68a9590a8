"""Any run of updates keeps shards few, even and mixed."""

import random

import pytest
from msgspec import Raw
from msgspec.structs import replace

from precomp.building.fingerprint import digest
from precomp.building.output.receipts import Entry, Receipt
from precomp.building.updates.division import fresh_division, updated_division

SIZE = 40


class Split:
    """A split that is only planned. An image's id is the number of the batch that brought it."""

    def __init__(self, count, mixed=True):
        self.mixed, self.entries, self.batches = mixed, [], 0
        self.add(count)
        self.keep(fresh_division(self.entries, count // SIZE, {}))

    def add(self, count):
        names = [f"{self.batches}/{n}" for n in range(count)]
        self.entries += [Entry(name, self.batches, 1, name, name) for name in names]
        self.entries.sort(key=lambda entry: digest(entry.file) if self.mixed else entry.file[::-1])
        self.batches += 1

    def keep(self, division):
        stored = [replace(entry, measures=Raw(b"0")) for entry in division.entries]
        self.shards = [tuple(stored[n] for n in group) for group in division.groups]

    def update(self):
        """Return how many shards differ."""
        before = dict(enumerate(self.shards))
        receipts = {n: Receipt("", (), (), entries=shard) for n, shard in before.items()}
        tasks = -(-len(self.entries) // SIZE)
        self.keep(updated_division(self.entries, tasks, receipts, self.mixed))
        return sum(shard != before.get(n) for n, shard in enumerate(self.shards))


@pytest.mark.parametrize("mixed", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_shards_stay_near_their_size_and_hold_each_image_once_under_its_key(seed, mixed):
    draw, split, keys = random.Random(seed), Split(400, mixed), {}
    for _ in range(40):
        for _ in range(min(draw.choice([0, 0, 1, 30, 200]), len(split.entries) - 50)):
            split.entries.pop(draw.randrange(len(split.entries)))
        split.add(draw.choice([0, 1, 3, 50, 150]))
        split.update()
        stored = [entry for shard in split.shards for entry in shard]
        files, wanted = ([entry.file for entry in each] for each in (stored, split.entries))
        assert sorted(files) == sorted(wanted) if mixed else files == wanted
        assert len({entry.key for entry in stored}) == len(stored)
        assert all(keys.setdefault(entry.file, entry.key) == entry.key for entry in stored)
        size = len(stored) / -(-len(stored) // SIZE)
        assert all(size / 2 <= len(shard) <= 1.5 * size for shard in split.shards)
        assert split.update() == 0


def test_batches_of_one_class_each_never_fill_a_shard_and_rewrite_few():
    split = Split(4000)
    assert (split.add(200), split.update()) == (None, 15)
    for _ in range(12):
        split.add(200)
        assert split.update() <= 30
        newest = [[entry.image_id for entry in shard] for shard in split.shards]
        assert max(ids.count(split.batches - 1) / len(ids) for ids in newest) <= 0.3


def test_small_batches_take_turns_among_the_shards():
    split = Split(400)
    for _ in range(10):
        split.add(5)
        assert split.update() == 1
    assert [sum(entry.image_id > 0 for entry in shard) for shard in split.shards] == [5] * 10
