"""This part compares the gain from a second worker with a second thread's in the bare build."""

from collections.abc import Iterator

from benchmarks.build_speed import build_seconds, compare
from benchmarks.part import Row, Setup
from benchmarks.workload import VIEWS

IMAGES = 11_000
"""One worker takes over a minute for these."""


def run(setup: Setup) -> Iterator[Row]:
    seconds = build_seconds(setup, 900, ["bare"], workers=(1, 2), rounds=3)
    yield compare("one thread over two, bare", seconds["bare", 1], seconds["bare", 2])
    seconds = build_seconds(setup, IMAGES, ["packed"], workers=(1, 2), rounds=2)
    one, two = (seconds["packed", n] * setup.scaled(IMAGES, least=8) * VIEWS for n in (1, 2))
    yield Row("one worker over two, packed", f"{one:.0f} and {two:.0f} s", one / two, at_least=1.8)
