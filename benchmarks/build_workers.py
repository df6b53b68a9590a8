"""This part compares the gain from a second worker with a second thread's in the bare build."""

from collections.abc import Iterator

from benchmarks.build_speed import build_seconds, compare
from benchmarks.part import Row, Setup


def run(setup: Setup) -> Iterator[Row]:
    seconds = build_seconds(setup, 900, ("bare", "raw", "packed"), workers=(1, 2), rounds=2)
    yield compare("one thread over two, bare", seconds["bare", 1], seconds["bare", 2])
    for image in ("raw", "packed"):
        what = f"one worker over two, {image}"
        yield compare(what, seconds[image, 1], seconds[image, 2], at_least=1.6)
