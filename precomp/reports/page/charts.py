"""This module turns a dataset's statistics into the rows of bar charts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from precomp.reports.summary import size_range
from precomp.summary.statistics import split_statistics
from precomp.targets.target_set import TargetSet
from precomp_schemas.manifest import Manifest

Columns = dict[str, list[int]]
"""This maps a split's name to its count in each row of a chart."""

_SINGLE_COUNTS = 10
"""Images with more objects than this are counted in ranges that double."""


@dataclass(frozen=True)
class Chart:
    """A chart has one row for each of `names`, and a column of bars for each split."""

    title: str
    names: Sequence[str]
    counts: Columns
    flag_zeros: bool = False
    weights: dict[str, list[float]] = field(default_factory=dict)

    @cached_property
    def largest(self) -> dict[str, int]:
        """Return the count that fills a bar in each split."""
        return {split: max(counts) or 1 for split, counts in self.counts.items()}


def charts(manifest: Manifest) -> Iterator[Chart]:
    values = {name: split_statistics(manifest, name) for name in manifest.splits}

    def columns(key: str) -> Columns:
        found = {name: each[key] for name, each in values.items() if key in each}
        length = max(map(len, found.values()), default=0)
        return {name: each + [0] * (length - len(each)) for name, each in found.items() if length}

    kinds = TargetSet.of(manifest).kinds
    by_category = {kind.category[0]: kind for kind in kinds}
    if joints := columns("joint_counts"):
        yield Chart("Labels of each joint", by_category["joint"].names, joints, flag_zeros=True)
    if classes := columns("class_counts"):
        first = "train" if "train" in classes else next(iter(classes))
        order = np.argsort(np.negative(classes[first]), kind="stable").tolist()
        yield Chart(
            f"{by_category['class'].noun.capitalize()} of each class",
            [manifest.classes[n].name for n in order],
            {name: [counts[n] for n in order] for name, counts in classes.items()},
            flag_zeros=True,
            weights={first: [values[first]["class_weights"][n] for n in order]},
        )
    noun = kinds[0].noun
    if per_image := columns("objects_per_image"):
        yield Chart(f"Images by their number of {noun}", *_in_ranges(per_image))
    if sizes := columns("object_sizes"):
        used = np.flatnonzero(np.sum(list(sizes.values()), axis=0))
        rows = range(used[0], used[-1] + 1)
        title = f"{noun.capitalize()} by their longer side (a cell is {manifest.recipe.stride} px)"
        shown = {name: counts[rows.start : rows.stop] for name, counts in sizes.items()}
        yield Chart(title, list(map(size_range, rows)), shown)


def _in_ranges(per_image: Columns) -> tuple[list[str], Columns]:
    length = len(next(iter(per_image.values())))
    starts = [*range(_SINGLE_COUNTS), *(_SINGLE_COUNTS * 2**n for n in range(16))]
    starts = [start for start in starts if start < length]
    ends = [start - 1 for start in (*starts[1:], length)]
    names = [f"{a}" if a == b else f"{a} to {b}" for a, b in zip(starts, ends, strict=True)]
    return names, {name: np.add.reduceat(each, starts).tolist() for name, each in per_image.items()}
