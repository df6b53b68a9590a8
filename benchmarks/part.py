"""This module defines the input and the output of each part of the benchmark.

A part is a module with `run(setup) -> Iterator[Row]`. If it needs data that is slow to make, it
also has `prepare(setup)`, which makes it through `setup.cached` and times nothing.
"""

import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

T = TypeVar("T")


class Row(Struct, frozen=True):
    """A row is a ratio within one run. If not run, `ratio` is None and `measured` says why."""

    what: str
    measured: str
    ratio: float | None
    at_most: float | None = None
    at_least: float | None = None

    @property
    def missed(self) -> bool:
        if self.ratio is None:
            return False
        too_high = self.at_most is not None and self.ratio > self.at_most
        return too_high or (self.at_least is not None and self.ratio < self.at_least)

    def cells(self) -> list[str]:
        bounds = {"at most": self.at_most, "at least": self.at_least}
        target = " and ".join(f"{word} {n:g}" for word, n in bounds.items() if n is not None)
        ratio = "not run" if self.ratio is None else f"{self.ratio:.2f}"
        if self.missed:
            ratio, target = f"**{ratio}**", f"{target}: **missed**"
        return [self.what, self.measured, ratio, target]

    def __str__(self) -> str:
        return f"| {' | '.join(self.cells())} |"


@dataclass(frozen=True)
class Setup:
    src: Path | None
    """This dataset is in COCO's layout. Without one, parts use the demo's stick figures."""
    scratch: Path
    """This folder lies on the disk to be measured, and is kept between runs."""
    scale: float = 1.0
    """This factor applies to every size and duration. Results count only at 1."""
    peers: Path | None = None
    """The other loaders are installed in this environment."""
    cityscapes: Path | None = None
    """This folder has Cityscapes' leftImg8bit and gtFine."""

    def scaled(self, count: int, least: int = 1) -> int:
        return max(least, round(count * self.scale))

    def cached(self, name: str, make: Callable[[Path], object]) -> Path:
        """Return a folder that `make` has filled, now or in an earlier run."""
        folder, done = self.scratch / name, self.scratch / f"{name}.done"
        if not (done.exists() and folder.is_dir()):
            done.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            make(folder)
            done.touch()
        return folder


def turns(contenders: Iterable[T], rounds: int) -> Iterator[T]:
    """Yield every contender once a round. Each round starts further along than the last."""
    order = list(contenders)
    step = max(1, len(order) // rounds)
    for number in range(rounds):
        first = number * step % max(1, len(order))
        yield from order[first:] + order[:first]
