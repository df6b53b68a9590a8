from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from precomp.reports.bench import speed as bench
from precomp.reports.bench import timing
from precomp.store.manifest import read_manifest
from precomp_cli.main import commands


class Pretend:
    """A loader with its own clock, whose batches of 10 take a second, and which works ahead."""

    def __init__(self, depth):
        self.now, self.depth, self.ready = 0.0, depth, depth

    def __iter__(self):
        return self

    def __next__(self):
        if self.ready:
            self.ready -= 1
        else:
            self.now += 1
        return 10

    def idle(self, seconds):
        if self.ready < self.depth:
            self.ready, self.now = self.ready + 1, self.now + 1


@pytest.mark.parametrize("depth", [0, 3, 50])
def test_work_done_ahead_is_neither_free_nor_left_to_the_next_turn(monkeypatch, depth):
    stream = Pretend(depth)
    clocks = SimpleNamespace(perf_counter=lambda: stream.now, sleep=stream.idle)
    monkeypatch.setattr(timing, "time", clocks)
    assert timing.take_turn(stream, 4, clock=clocks.perf_counter) == timing.Timing(0.1, 0.1)
    assert stream.ready == depth


def test_a_large_dataset_is_timed_on_a_part(built, monkeypatch):
    manifest = read_manifest(built["raw"])
    monkeypatch.setattr(bench, "_READ_AT_MOST", manifest.splits["train"].size / 2)
    speed = bench.measure(built["raw"], manifest, "train", batch_size=10, seconds=0.01)
    assert speed.samples == 100


def test_bench_says_what_to_do_with_a_url():
    result = CliRunner().invoke(commands, ["bench", "http://me:secret@127.0.0.1:9/shards"])
    assert result.exit_code == 2
    assert "http://127.0.0.1:9/shards is remote" in result.stderr
    assert "Copy the dataset" in result.stderr
