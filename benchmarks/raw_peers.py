"""This part compares precomp with the other loaders on raw pixels, dense and sparse targets."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.part import Row, Setup
from benchmarks.peers.check import Tolerance
from benchmarks.peers.race import others, ours, prepare_all, race
from benchmarks.results import Standing
from precomp.text.formatting import size_text

DENSE = others("raw", "dense", Tolerance())
FFCV, *_, WEBDATASET = DENSE
SPARSE = replace(FFCV, name="FFCV, sparse kernels", maps="sparse")
CONTENDERS = (ours("packed"), ours("raw"), SPARSE, *DENSE)


def prepare(setup: Setup) -> None:
    prepare_all(setup, CONTENDERS)


def run(setup: Setup) -> Iterator[Standing | Row]:
    result = race(setup, CONTENDERS)
    yield from result.lines()
    yield result.lead("the best on dense targets, over packed", DENSE, at_least=3)
    ran = (result.standings[each.name] for each in DENSE if each.name in result.standings)
    if theirs := min((each.size or 0 for each in ran), default=0):
        packed = result.standings[CONTENDERS[0].name].size or 0
        measured = f"{size_text(theirs)} and {size_text(packed)}"
        yield Row("their fewest bytes, over packed", measured, theirs / packed, at_least=3)
    yield result.lead("stock webdataset, over packed", [WEBDATASET], at_least=10)
    yield result.lead("FFCV with sparse kernels, over packed", [SPARSE], at_least=1)
