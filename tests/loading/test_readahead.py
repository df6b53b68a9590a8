import itertools
import mmap
import sys
import threading

import pytest

from precomp.loading.shards import readahead
from tests.datasets import loader

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture
def hints(monkeypatch):
    """The address of each sample's pixels that was asked for, and the advice."""
    asked, advise = [], readahead._advise

    def note(addresses, sizes, columns, advice):
        asked.extend((address, advice) for address in addresses[0].tolist())
        return advise(addresses, sizes, columns, advice)

    monkeypatch.setattr(readahead, "_advise", note)
    monkeypatch.setattr(readahead, "_WINDOW_BYTES", 1)
    monkeypatch.setattr(readahead, "_GRACE", 1e9)
    monkeypatch.setattr(readahead, "_disk_reads", itertools.count(1).__next__)
    return asked


def read(batches, count, monkeypatch):
    """Yield the addresses of each batch's pixels, once its hints have been given."""
    stream = batches._current()
    fetch, found = stream.shards.fetch, []
    monkeypatch.setattr(stream.shards, "fetch", lambda *a: found.append(fetch(*a)) or found[-1])
    for job in itertools.islice(stream.jobs(0, 0), count):
        job()
        for thread in threading.enumerate():
            if thread.name == "read-ahead":
                thread.join()
        yield found[-1].addresses[0].tolist()


def test_from_a_disk_each_sample_is_asked_for_once_and_ahead_also_across_epochs(
    built, hints, monkeypatch
):
    used = []
    for addresses in read(loader(built["raw"], batch_size=5), 30, monkeypatch):
        used += addresses
        assert len(hints) == len(used) + 5
    assert [address for address, _ in hints[:-5]] == used


def test_from_memory_only_the_first_are(built, hints, monkeypatch):
    monkeypatch.setattr(readahead, "_disk_reads", lambda: 1)
    list(read(loader(built["raw"], batch_size=5), 14, monkeypatch))
    assert len(hints) == 10


@linux
@pytest.mark.parametrize(
    "obstacle", [None, "little memory", "other machines", "few fields", "a slow disk"]
)
def test_whole_blocks_are_read_only_where_their_other_samples_will_serve(
    built, hints, monkeypatch, obstacle
):
    options = {}
    if obstacle == "little memory":
        monkeypatch.setattr(readahead, "available_memory", lambda: 100_000)
    elif obstacle == "other machines":
        monkeypatch.setenv("LOCAL_WORLD_SIZE", "1")
        options = {"rank": 0, "world_size": 2}
    elif obstacle == "few fields":
        options = {"fields": ["keypoints"]}
    elif obstacle == "a slow disk":
        monkeypatch.setattr(readahead, "_GRACE", -1e9)
    list(read(loader(built["raw"], batch_size=5, **options), 3, monkeypatch))
    assert (hints[-1][1] == mmap.MADV_WILLNEED) == bool(obstacle)
