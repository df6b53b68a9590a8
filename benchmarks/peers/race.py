"""Contenders take turns, each at each of its settings, and each one's best counts."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Literal

from benchmarks import pagecache
from benchmarks.part import Row, Setup, turns
from benchmarks.peers.check import Tolerance, WrongBatch, check_batches
from benchmarks.peers.job import Entry, Stored
from benchmarks.peers.process import NotRun, Process, foreign_python
from benchmarks.results import Standing
from benchmarks.workload import openpose_shards
from precomp.kernels.cores import usable_cores
from precomp.reports.bench.timing import Timing, median

ROUNDS = 11
_TURN, _COLD = 0.2, 1.0
"""A turn and a cold read last this many seconds."""


@dataclass(frozen=True)
class Contender:
    name: str
    module: str
    image: str
    """Its samples come from the dataset with this pixel storage."""
    unit: Literal["thread", "process"]
    maps: Literal["dense", "sparse"] = "sparse"
    writer: str | None = None
    """This module writes its files. Only the other loaders have one."""
    tolerance: Tolerance = field(default_factory=Tolerance)
    online: bool = False

    def entry(self, setup: Setup) -> Entry:
        """Return its entry at the lowest setting, and write its files if needed. Raise `NotRun`."""
        shards = openpose_shards(setup, self.image)
        entry = Entry(shards, shards, self.maps, 1)
        if self.online:
            return replace(entry, folder=setup.src or shards.parent / "figures")
        if not self.writer:
            return entry

        def write(folder: Path) -> None:
            with self.start(setup) as process:
                process.call("write", self.writer, replace(entry, folder=folder))

        name = f"{self.writer}-{self.image}-{self.maps}"
        return replace(entry, folder=setup.cached(name, write))

    def start(self, setup: Setup) -> Process:
        python = foreign_python(setup.peers) if self.writer else None
        return Process(python, tuned=self.online or python is not None)

    def setting(self, parallel: int) -> str:
        return f"{parallel} {self.unit}{('es' if self.unit == 'process' else 's') * (parallel > 1)}"


def ours(image: str) -> Contender:
    return Contender(f"precomp, {image}", "with_precomp", image, "thread")


def others(image: str, maps: Literal["dense", "sparse"], tolerance: Tolerance) -> list[Contender]:
    return [
        Contender("FFCV", "with_ffcv", image, "thread", maps, "with_ffcv", tolerance),
        Contender("np.memmap", "with_memmap", image, "process", maps, "with_memmap", tolerance),
        Contender("SPDL", "with_spdl", image, "thread", maps, "with_memmap", tolerance),
        Contender("litdata", "with_litdata", image, "process", maps, "with_litdata", tolerance),
        Contender(
            "webdataset", "with_webdataset", image, "process", maps, "with_webdataset", tolerance
        ),
    ]


def prepare_all(setup: Setup, contenders: Sequence[Contender]) -> None:
    for contender in contenders:
        with suppress(NotRun):  # The race reports it.
            contender.entry(setup)


@dataclass
class _Lane:
    contender: Contender
    entry: Entry
    process: Process
    first_batch: float = 0.0
    first_epoch: Timing | None = None
    timings: list[Timing] = field(default_factory=list)

    def open(self, seconds: float = math.inf, apart: bool = False) -> Timing:
        samples = len(Stored(self.entry.shards))
        self.first_batch, timing = self.process.call(
            "open", self.contender.module, self.entry, samples, seconds, apart=apart
        )
        assert isinstance(timing, Timing)
        return timing

    def cold_rate(self, seconds: float) -> float | None:
        """Return samples a second from a cold page cache. This also fills numba's cache."""
        if self.contender.online:
            self.open(0, apart=True)
            return None
        pagecache.evict(self.entry.folder)
        timing = self.open(seconds, apart=True)
        self.process.call("ready")  # The fork has ended, and its files are unmapped.
        return 1 / timing.wall

    def turn(self, seconds: float) -> None:
        self.timings.append(self.process.call("turn", seconds))

    def check(self) -> None:
        batches = [self.process.call("batch") for _ in range(2)]
        try:
            check_batches(Stored(self.entry.shards), batches, self.contender.tolerance)
        except WrongBatch as error:
            setting = self.contender.setting(self.entry.parallel)
            raise WrongBatch(f"{self.contender.name}, with {setting}: {error}") from None


@dataclass
class Race:
    standings: dict[str, Standing] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)
    """This gives the reason for each contender that was not run."""

    @contextmanager
    def unless_absent(self, contender: Contender) -> Iterator[None]:
        try:
            yield
        except NotRun as why:
            self.absent[contender.name] = str(why)

    def lines(self) -> Iterator[Standing | Row]:
        yield from self.standings.values()
        yield from (Row(name, why, None) for name, why in self.absent.items())

    def lead(self, what: str, over: Sequence[Contender], at_least: float) -> Row:
        """Return the CPU time of the cheapest of `over`, divided by that of packed pixels."""
        ran = [self.standings[each.name] for each in over if each.name in self.standings]
        if not ran:
            return Row(what, self.absent[over[0].name], None, at_least=at_least)
        packed, best = self.standings[ours("packed").name], min(ran, key=lambda each: each.cpu)
        measured = (
            f"{best.cpu * 1e6:,.0f} µs{f' ({best.name})' * (len(over) > 1)} and "
            f"{packed.cpu * 1e6:,.0f} µs; {packed.rate / max(each.rate for each in ran):.1f}× in "
            "samples/s"
        )
        if missing := [each.name for each in over if each.name in self.absent]:
            measured += f"; without {', '.join(missing)}"
        return Row(what, measured, best.cpu / packed.cpu, at_least=at_least)


def race(
    setup: Setup, contenders: Sequence[Contender], guest: Callable[[], None] | None = None
) -> Race:
    """Time the contenders in turns, with a turn for `guest` in each round. Raise `WrongBatch`."""
    result, cores = Race(), usable_cores()
    settings = sorted({1, min(cores, 4), min(cores, 16)})
    with ExitStack() as stack:
        by_contender: dict[Contender, list[_Lane]] = {}
        for each in contenders:
            with result.unless_absent(each):
                entry = each.entry(setup)
                by_contender[each] = [
                    _Lane(each, replace(entry, parallel=n), stack.enter_context(each.start(setup)))
                    for n in settings
                ]
        for lane in chain(*by_contender.values()):
            lane.process.call("ready")
        cold = {}
        for each, own in by_contender.items():
            with result.unless_absent(each):
                cold[each] = own[-1].cold_rate(_COLD * setup.scale)

        lanes = [by_contender[each][n] for n in range(len(settings)) for each in cold]
        folders = {lane.entry.folder for lane in lanes if not lane.contender.online}
        for folder in folders:
            pagecache.warm(folder)
        for lane in lanes:
            if lane.contender.online:  # All its epochs are alike.
                lane.open(_TURN * setup.scale)
            else:
                lane.first_epoch = lane.open()
        steps: list[Callable[[], None]] = [
            partial(lane.turn, _TURN * setup.scale) for lane in lanes
        ]
        for step in turns([*steps, guest] if guest else steps, ROUNDS):
            step()
        for lane in lanes:
            lane.check()
        result.standings = {each.name: _standing(by_contender[each], cold[each]) for each in cold}
    for folder in folders:
        pagecache.evict(folder)
    return result


def _standing(lanes: Sequence[_Lane], cold_rate: float | None) -> Standing:
    cheapest = min(lanes, key=lambda lane: median(lane.timings).cpu)
    fastest = min(lanes, key=lambda lane: median(lane.timings).wall)
    contender, entry = cheapest.contender, cheapest.entry
    firsts = [lane.first_epoch.cpu for lane in lanes if lane.first_epoch]
    stored = None if contender.online else pagecache.folder_bytes(entry.folder)
    return Standing(
        contender.name,
        median(cheapest.timings).cpu,
        contender.setting(entry.parallel),
        1 / median(fastest.timings).wall,
        contender.setting(fastest.entry.parallel),
        min(firsts, default=None),
        cold_rate,
        cheapest.process.call("peak_memory"),
        cheapest.first_batch,
        stored and stored / len(Stored(entry.shards)),
    )
