import itertools
import threading

import pytest

from precomp.loading.shards import readahead
from tests.datasets import loader


@pytest.fixture
def hints(monkeypatch):
    asked, ask = [], readahead._ask

    def note(at, columns):
        asked.extend(at.addresses[0].tolist())
        ask(at, columns)

    monkeypatch.setattr(readahead, "_ask", note)
    monkeypatch.setattr(readahead, "_WINDOW_BYTES", 1)
    return asked


def read(batches):
    """Yields the addresses of each batch's pixels, once its hints have been given."""
    stream, plan = batches._current(), batches._order.epoch(0)
    for start in range(0, 70, 5):
        at = stream.supply.fetch(plan.rows(start, 5), stream.make.columns, True)
        for thread in threading.enumerate():
            if thread.name == "read-ahead":
                thread.join()
        yield at.addresses[0].tolist()


def test_from_a_disk_each_sample_is_asked_for_once_and_ahead_of_its_batch(
    built, hints, monkeypatch
):
    monkeypatch.setattr(readahead, "_disk_reads", itertools.count(1).__next__)
    used = []
    for addresses in read(loader(built["raw"])):
        used += addresses
        assert len(hints) == min(len(used) + 5, 70)
    assert hints == used


def test_from_memory_only_the_first_are(built, hints, monkeypatch):
    monkeypatch.setattr(readahead, "_disk_reads", lambda: 1)
    assert len(list(read(loader(built["raw"])))) == 14
    assert len(hints) == 10
