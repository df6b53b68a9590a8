"""This module keeps one finished run a line, so that the experiment resumes, and tabulates them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import mean, stdev

import msgspec

from experiments.accuracy.arms import ARMS

LEAST_GAIN = 3.0
"""Fresh augmentation must beat crop and flip by this many points, or the runs show nothing."""
MOST_LOSS = 1.0
"""The default may fall short of fresh augmentation by this many points."""


class Run(msgspec.Struct, frozen=True):
    arm: str
    images: int
    epochs: int
    seed: int


class Result(Run, frozen=True):
    pck: float
    loss: float
    """This is the mean loss of the last epoch."""

    @property
    def run(self) -> Run:
        return Run(self.arm, self.images, self.epochs, self.seed)


def read_results(file: Path) -> list[Result]:
    return msgspec.json.Decoder(Result).decode_lines(file.read_bytes()) if file.exists() else []


def add_result(file: Path, result: Result) -> None:
    with file.open("ab") as stream:
        stream.write(msgspec.json.encode(result) + b"\n")


def report(results: Iterable[Result]) -> str:
    """Return a Markdown table and a verdict for each number of images and epochs."""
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
    if gain < LEAST_GAIN:
        return f"{start}. That is under {LEAST_GAIN:g}, so these runs are inconclusive."
    met = "within" if cost <= MOST_LOSS else "not within"
    return f"{start}, and the default is {met} {MOST_LOSS:g} point of it."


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
    """Return the difference of the means as text, with its standard error."""
    text = f"{mean(one) - mean(other):+.1f}"
    if min(len(one), len(other)) < 2:
        return text
    return f"{text} ± {math.hypot(*(stdev(arm) / len(arm) ** 0.5 for arm in (one, other))):.1f}"
