import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from precomp import DataError, UsageError
from precomp.store.disk.files import write_file
from precomp.store.manifest import find_dataset
from precomp.store.remote.cache import Cache, parse_size

NEVER = threading.Event()
FORK = multiprocessing.get_context("fork")


class Shards:
    """Six of 1,000 bytes, and a cache for three."""

    def __init__(self, folder, serve):
        self.files = [[write_file(folder, f"in/{n}", bytes([n]) * 1000)] for n in range(6)]
        self.server = serve(folder)
        self.root = find_dataset(self.server.url.replace("//", "//ann:hush@") + "?sig=hush")
        self.cache = Cache(folder / "cache", 3000)

    def claim(self, n):
        return self.cache.claim(self.root, self.files[n], NEVER)

    def read(self, n):
        claim = self.claim(n)
        with claim.lock, claim.filled(NEVER):
            return (claim.folder / f"in/{n}").read_bytes()

    def cached(self):
        return sorted(int(path.name) for path in self.cache.folder.glob("*/in/*"))


@pytest.fixture
def shards(tmp_path, serve):
    return Shards(tmp_path, serve)


def test_the_longest_unused_shard_goes_and_other_files_stay(shards):
    notes = write_file(shards.cache.folder, "shard-notes/a.txt", b"mine")
    for age, n in enumerate((0, 1, 2)):
        shards.read(n)
        os.utime(shards.cache.entry_folder(shards.root, shards.files[n]), (age, age))
    shards.read(0)
    assert shards.read(3) == bytes([3]) * 1000
    assert shards.cached() == [0, 2, 3]
    assert shards.server.sent() == 4000
    assert (shards.cache.folder / notes.path).exists()
    assert not [path for path in shards.cache.folder.rglob("*") if "hush" in path.name]


def test_room_counts_before_the_first_byte_and_a_shard_in_use_stays(shards):
    claims = [shards.claim(n) for n in range(3)]
    assert shards.claim(3) is None
    assert shards.claim(0)
    claims[1].lock.close()
    assert shards.claim(3)
    assert [claim.folder.exists() for claim in claims] == [True, False, True]


def test_of_those_who_want_a_shard_at_once_one_downloads_it(shards):
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(shards.read, [1] * 6)) == {bytes([1]) * 1000}
    assert shards.server.sent() == 1000


def test_a_killed_process_leaves_nothing_in_the_way(shards):
    asked = threading.Event()
    shards.server.fault = lambda request: asked.set() or "stall"
    child = FORK.Process(target=lambda: [shards.claim(1), shards.claim(2), shards.read(0)])
    child.start()
    try:
        assert asked.wait(60)
        assert shards.claim(3) is None
    finally:
        os.kill(child.pid, signal.SIGKILL)
        child.join()
    shards.server.fault = lambda request: None
    assert shards.read(0) == bytes(1000)
    assert all([shards.claim(3), shards.claim(4), shards.claim(5)])
    assert shards.cached() == []


def test_a_forked_child_does_not_end_its_parents_claims(shards):
    claims = [shards.claim(n) for n in range(3)]
    child = FORK.Process(target=claims[0].lock.close)
    child.start()
    child.join()
    assert shards.claim(3) is None


@pytest.mark.parametrize("wrong", [b"", b"x" * 1000, bytes(1001)])
def test_a_damaged_file_is_fetched_again_and_a_damaged_object_is_named(shards, wrong):
    shards.read(0)
    cached = shards.cache.entry_folder(shards.root, shards.files[0]) / "in/0"
    cached.write_bytes(wrong)
    faults = iter(["flip"])
    shards.server.fault = lambda request: next(faults, None)
    assert shards.read(0) == bytes(1000)
    (shards.server.folder / "in/1").write_bytes(wrong)
    with pytest.raises(DataError, match=f"{shards.server.url}/in/1 .* in 3 downloads"):
        shards.read(1)
    assert shards.cached() == [0]


def test_sizes_read_as_people_write_them():
    sizes = [5, 2e9, "300", "20GB", "1.5 gib", "2T"]
    assert list(map(parse_size, sizes)) == [5, 2 * 10**9, 300, 20 * 10**9, 3 * 2**29, 2 * 10**12]
    for wrong in ["", "lots", "-1GB", 0, True, float("inf"), float("nan")]:
        with pytest.raises(UsageError, match="cache_size must be"):
            parse_size(wrong)
