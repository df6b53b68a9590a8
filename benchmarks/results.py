"""This module stores each part's latest results, and makes the docs' tables from them."""

import platform
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from benchmarks.part import Row
from precomp.kernels.cores import usable_cores
from precomp.store.manifest import pretty_json
from precomp.text.formatting import size_text


class Standing(Struct, frozen=True):
    """A standing holds a contender's results. `cpu` and `size` are for one sample.

    Times are in seconds, and rates in samples a second. `memory` and `first_batch` were measured at
    `cpu_setting`.
    """

    name: str
    cpu: float
    cpu_setting: str
    rate: float
    rate_setting: str
    first_cpu: float | None
    cold_rate: float | None
    memory: int
    first_batch: float
    size: float | None

    def cells(self) -> list[str]:
        return [
            self.name,
            f"{microseconds(self.cpu)} ({self.cpu_setting})",
            "" if self.first_cpu is None else microseconds(self.first_cpu),
            f"{self.rate:,.0f} ({self.rate_setting})",
            "" if self.cold_rate is None else f"{self.cold_rate:,.0f}",
            size_text(self.memory),
            f"{self.first_batch:.1f} s",
            "" if self.size is None else size_text(self.size),
        ]

    def __str__(self) -> str:
        return f"| {' | '.join(self.cells())} |"


class Matchup(Struct, frozen=True, omit_defaults=True):
    """A matchup holds the CPU seconds for a sample of a recipe, its limit and other loaders."""

    name: str
    cpu: float
    limit: float
    others: dict[str, float]
    at_most: float | None = None
    """This is the target for `cpu` over `limit`."""
    at_least: dict[str, float] = {}
    """These are the targets for some of the `others` over `cpu`."""

    def lines(self) -> list[str]:
        own = [self.name, microseconds(self.cpu), f"{self.cpu / self.limit:.2f}×"]
        others = [
            [name, microseconds(cpu), f"{cpu / self.cpu:,.{int(cpu < 10 * self.cpu)}f}×"]
            for name, cpu in self.others.items()
        ]
        return [
            f"| {' | '.join([*([''] * len(own) if n else own), *other])} |"
            for n, other in enumerate(others or [["not run", "", ""]])
        ]

    def __str__(self) -> str:
        bounds = [Row(f"{self.name}, over its limit", "", self.cpu / self.limit, self.at_most)]
        bounds += [
            Row(f"{name}, over {self.name}", "", cpu / self.cpu, at_least=self.at_least.get(name))
            for name, cpu in self.others.items()
        ]
        return "\n".join([*self.lines(), *(str(row) for row in bounds if row.missed)])


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.0f} µs"


class Result(Struct, frozen=True, omit_defaults=True):
    """A result comes from one run of one part."""

    machine: str
    data: str
    seconds: int
    rows: list[Row]
    standings: list[Standing] = []
    matchups: list[Matchup] = []


_ROW_HEADS = ("what", "measured", "result")
_STANDING_HEADS = (
    *("loader", "CPU a sample", "in the first epoch", "samples/s", "from a cold cache"),
    *("peak memory", "first batch", "disk a sample"),
)
_MATCHUP_HEADS = "recipe", "precomp", "over its limit", "in place of", "which takes", "over precomp"
_BLOCK = re.compile(r"(<!-- bench (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def machine() -> str:
    found = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return f"{usable_cores()} cores of {found[1] if found else platform.machine()}"


def read_results(path: Path) -> dict[str, Result]:
    return msgspec.json.decode(path.read_bytes(), type=dict[str, Result]) if path.exists() else {}


def write_results(path: Path, results: Mapping[str, Result]) -> None:
    path.write_bytes(pretty_json(dict(sorted(results.items()))))


def fill_page(page: str, results: Mapping[str, Result]) -> str:
    """Put each part's tables between `<!-- bench PART -->` and `<!-- end -->`."""

    def block(found: re.Match[str]) -> str:
        text = "Not measured yet."
        if found[2] == "summary" and results:
            text = _summary(results)
        elif result := results.get(found[2]):
            rows = [_measurement(row) for row in result.rows]
            tables = (
                _table(_MATCHUP_HEADS, [line for each in result.matchups for line in each.lines()]),
                _table(_STANDING_HEADS, result.standings),
                _table(_ROW_HEADS, rows),
            )
            text = "\n\n".join(filter(None, tables))
        return f"{found[1]}{text}\n{found[3]}"

    return _BLOCK.sub(block, page)


def _summary(results: Mapping[str, Result]) -> str:
    places: dict[str, list[str]] = {}
    for name, result in results.items():
        places.setdefault(f"{result.machine}, with {result.data}", []).append(f"`{name}`")
    where = "; ".join(
        place if len(places) == 1 else f"{place} ({', '.join(names)})"
        for place, names in places.items()
    )
    return f"Measured on {where}."


def _measurement(row: Row) -> str:
    """Return a row without its bound, which only the benchmark's own output shows."""
    ratio = "not run" if row.ratio is None else f"{row.ratio:.2f}"
    return f"| {row.what} | {row.measured} | {ratio} |"


def _table(heads: Sequence[str], lines: Sequence[str | Standing]) -> str:
    top = [f"| {' | '.join(heads)} |", "|---" * len(heads) + "|"]
    return "\n".join([*top, *map(str, lines)]) if lines else ""
