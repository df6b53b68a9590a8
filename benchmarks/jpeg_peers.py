"""This part compares precomp with the other loaders on JPEG pixels and sparse targets."""

from collections.abc import Iterator

from benchmarks.part import Row, Setup
from benchmarks.peers.check import Tolerance
from benchmarks.peers.race import others, ours, prepare_all, race
from benchmarks.results import Standing

OTHERS = others("jpeg", "sparse", Tolerance(pixels=4))
CONTENDERS = (ours("packed"), ours("jpeg"), *OTHERS)


def prepare(setup: Setup) -> None:
    prepare_all(setup, CONTENDERS)


def run(setup: Setup) -> Iterator[Standing | Row]:
    result = race(setup, CONTENDERS)
    yield from result.lines()
    yield result.lead("the best on JPEG, over packed", OTHERS, at_least=12)
