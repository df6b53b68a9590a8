import itertools

import pytest

from precomp.loading.shards import readahead
from tests.datasets import loader
from tests.threads import still_running


@pytest.fixture
def hints(monkeypatch):
    """The address of each sample's pixels that was asked for."""
    asked, advise = [], readahead._will_need

    def note(addresses, sizes, columns):
        asked.extend(addresses[0].tolist())
        return advise(addresses, sizes, columns)

    monkeypatch.setattr(readahead, "_will_need", note)
    monkeypatch.setattr(readahead, "_WINDOW_BYTES", 1)
    monkeypatch.setattr(readahead, "_disk_reads", itertools.count(1).__next__)
    return asked


def read(batches, count, monkeypatch):
    """Yield the addresses of each batch's pixels, once its hints have been given."""
    stream = batches._current()
    fetch, found = stream.shards.fetch, []
    monkeypatch.setattr(stream.shards, "fetch", lambda *a: found.append(fetch(*a)) or found[-1])
    for job in itertools.islice(stream.jobs(0, 0), count):
        job()
        assert not still_running("read-ahead")
        yield found[-1].addresses[0].tolist()


def test_from_a_disk_each_sample_is_asked_for_once_and_ahead_also_across_epochs(
    built, hints, monkeypatch
):
    used = []
    for addresses in read(loader(built["raw"], batch_size=5), 30, monkeypatch):
        used += addresses
        assert len(hints) == len(used) + 5
    assert hints[:-5] == used


def test_from_memory_only_the_first_are(built, hints, monkeypatch):
    monkeypatch.setattr(readahead, "_disk_reads", lambda: 1)
    list(read(loader(built["raw"], batch_size=5), 14, monkeypatch))
    assert len(hints) == 10
