"""A split's totals are summed from its manifest, and warnings are drawn from them.

The warnings' limits leave room for what sound public datasets show. docs/inspecting.md lists them.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from precomp.arrays import Ints
from precomp_schemas.manifest import Manifest

FEW = 5
"""Fewer objects than this show no pattern."""


class DataWarning(NamedTuple):
    """Programs tell a warning by its `code`. Its `text` names the cause and a way out."""

    code: str
    text: str


class Totals:
    """This class sums the fields of `Statistics` over a split's shards."""

    def __init__(self, manifest: Manifest, name: str) -> None:
        self.manifest, self.name, self.split = manifest, name, manifest.splits[name]
        self._parts = [shard.statistics for shard in self.split.shards if shard.statistics]
        self.known = self.count("samples") == self.split.samples

    def count(self, name: str) -> int:
        return sum(getattr(part, name) for part in self._parts)

    def counts(self, name: str, length: int | None = None) -> Ints:
        """Return a list's sums. Without a `length`, they end with the last that is not 0."""
        texts = (getattr(part, name).strip() for part in self._parts)
        rows = [np.fromstring(text, np.int64, sep=" ")[:length] for text in texts if text]
        total = np.zeros(max(map(len, rows), default=0) if length is None else length, np.int64)
        for row in rows:
            total[: len(row)] += row
        return total

    @property
    def objects(self) -> int:
        per_image = self.counts("per_image")
        return int(np.arange(len(per_image)) @ per_image)


class Reporter:
    """Annotation kinds and built-in targets report on a dataset through these methods."""

    def describe(self) -> list[str]:
        """Return phrases for the line that says what a recipe stores."""
        return []

    def statistics(self, totals: Totals) -> dict[str, Any]:
        """Return plain values for `loader.info["statistics"]`."""
        return {}

    def warnings(self, totals: Totals) -> Iterator[DataWarning]:
        """Yield warnings about one split. Their texts go on from "In train, "."""
        return iter(())

    def lost_objects(self, totals: Totals) -> Iterator[str]:
        """Yield a line for each way in which labelled objects fail to reach a target."""
        return iter(())


def over(part: int, whole: int, share: float) -> bool:
    return part >= FEW and part > share * whole
