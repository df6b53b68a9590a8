"""In a contest, our loaders, their limits and other projects' pipelines take turns."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import count, cycle
from pathlib import Path
from typing import Any

import numpy as np

import precomp
from benchmarks import pagecache
from benchmarks.part import Setup, turns
from benchmarks.peers.job import BATCH
from benchmarks.peers.process import NotRun, Process, foreign_python
from precomp.arrays import Bytes
from precomp.loading.shards.local import StoredSplit
from precomp.reports.bench.limit import Steps, limit_steps
from precomp.reports.bench.speed import written_bytes
from precomp.reports.bench.timing import Timing, median, take_turn
from precomp.store.disk.mapping import map_file

_ROUNDS, _SECONDS = 7, 0.3
_OWN_MODULES = "fresh_usual", "with_opencv"
"""These pipelines need nothing that precomp does not."""


class Contest(ExitStack):
    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self._setup = setup
        self._turns: dict[str, Callable[[float], Timing]] = {}
        self.absent: dict[str, str] = {}
        """This gives the reason for each pipeline that was not run."""

    def ours(self, name: str, path: Path, limit: str = "", **options: Any) -> None:
        """Add a loader that has read all of its data once, and its limit if that is named."""
        loader = precomp.Loader(path, "train", BATCH, threads=1, world_size=1, **options)
        self.callback(pagecache.evict, pagecache.warm(path))
        self.enter_context(loader)
        views = range(loader.info["views"])
        picks = [(view, np.asarray(batch["index"])) for view in views for batch in loader]
        if limit:
            split = StoredSplit(path, loader.manifest, "train")
            self._steps(limit, limit_steps(split, picks, written_bytes(loader)))
        sizes = (len(batch["index"]) for _ in count() for batch in loader)
        self._turns[name] = partial(take_turn, sizes)

    def copy(self, name: str, path: Path, sample_bytes: int) -> None:
        """Add a NumPy copy of so many bytes a sample, from random places in the mapped shards."""
        maps = [map_file(file) for file in path.rglob("*.tar")]
        maps = [data for data in maps if len(data) > sample_bytes]
        out, random = np.empty((BATCH, sample_bytes), np.uint8), np.random.default_rng(0)

        def step(parts: list[Bytes]) -> int:
            for n, part in enumerate(parts):
                out[n] = part
            return len(parts)

        def part() -> Bytes:
            data = maps[random.integers(len(maps))]
            return data[random.integers(len(data) - sample_bytes) // 64 * 64 :][:sample_bytes]

        batches = [[part() for _ in range(BATCH)] for _ in range(self._setup.scaled(30))]
        self._steps(name, [partial(step, parts) for parts in batches])

    def _steps(self, name: str, steps: Steps) -> None:
        for step in steps:
            step()  # Its pages are mapped here.
        self._turns[name] = partial(take_turn, (step() for step in cycle(steps)))

    def peer(self, name: str, module: str, entry: object) -> Process | None:
        """Add a pipeline in a process of its own, and let it warm up."""
        try:
            python = None if module in _OWN_MODULES else foreign_python(self._setup.peers)
            process = self.enter_context(Process(python, tuned=True))
            process.call("open", module, entry, self._setup.scaled(128, 40), 2.0)
        except NotRun as error:
            self.absent[name] = str(error)
            return None
        self._turns[name] = partial(process.call, "turn")
        return process

    def run(self) -> dict[str, float]:
        """Return each contender's median CPU seconds for a sample."""
        timings = defaultdict(list)

        for name in turns(self._turns, _ROUNDS):
            timings[name].append(self._turns[name](_SECONDS * self._setup.scale))
        return {name: median(each).cpu for name, each in timings.items()}
