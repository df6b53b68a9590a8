"""Finished runs, kept one a line so that the experiment resumes, and the table of them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import mean, stdev

import msgspec

from experiments.accuracy.arms import ARMS

TELLS_APART = 3.0
"""The points by which fresh augmentation must beat crop and flip, for the runs to show anything."""
CLOSE_ENOUGH = 1.0
"""The points by which the default may fall short of fresh augmentation."""


class Run(msgspec.Struct, frozen=True):
    arm: str
    images: int
    epochs: int
    seed: int


class Result(Run, frozen=True):
    pck: float
    loss: float
    """The mean of the last epoch."""

    @property
    def run(self) -> Run:
        return Run(self.arm, self.images, self.epochs, self.seed)


def read_results(file: Path) -> list[Result]:
    return msgspec.json.Decoder(Result).decode_lines(file.read_bytes()) if file.exists() else []


def add_result(file: Path, result: Result) -> None:
    with file.open("ab") as stream:
        stream.write(msgspec.json.encode(result) + b"\n")


def report(results: Iterable[Result]) -> str:
    """A Markdown table and a verdict for each number of images and epochs."""
    groups: dict[tuple[int, int], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for result in sorted(results, key=lambda one: (-one.images, one.epochs, one.seed)):
        groups[result.images, result.epochs][result.arm].append(result.pck)
    return "\n\n".join(
        f"### {images:,} images, {epochs} epochs\n\n{_table(scores)}\n\n{verdict(scores)}"
        for (images, epochs), scores in groups.items()
    )


def verdict(scores: dict[str, list[float]]) -> str:
    if not {"crop-and-flip", "default", "fresh"} <= set(scores):
        return "There is no verdict without the arms `crop-and-flip`, `default` and `fresh`."
    gain, cost = (mean(scores["fresh"]) - mean(scores[arm]) for arm in ("crop-and-flip", "default"))
    start = f"Fresh augmentation gains {gain:.1f} points on crop and flip"
    if gain < TELLS_APART:
        return f"{start}. That is under {TELLS_APART:g}, so these runs are inconclusive."
    met = "within" if cost <= CLOSE_ENOUGH else "not within"
    return f"{start}, and the default is {met} {CLOSE_ENOUGH:g} point of it."


def _table(scores: dict[str, list[float]]) -> str:
    lines = ["| arm | PCK@0.1 | each seed | against `fresh` |", "|---|---|---|---|"]
    for arm in filter(scores.__contains__, ARMS):
        own = scores[arm]
        spread = f" ± {stdev(own):.1f}" if len(own) > 1 else ""
        against = _difference(own, scores["fresh"]) if arm != "fresh" and "fresh" in scores else ""
        seeds = ", ".join(f"{score:.1f}" for score in own)
        lines.append(f"| `{arm}` | {mean(own):.1f}{spread} | {seeds} | {against} |")
    return "\n".join(lines)


def _difference(one: Sequence[float], other: Sequence[float]) -> str:
    """Of the means, with its standard error."""
    text = f"{mean(one) - mean(other):+.1f}"
    if min(len(one), len(other)) < 2:
        return text
    return f"{text} ± {math.hypot(*(stdev(arm) / len(arm) ** 0.5 for arm in (one, other))):.1f}"
