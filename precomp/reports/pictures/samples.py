"""Choose and read the samples that a preview shows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product

import numpy as np

from precomp.annotations.kind import AnnotationKind
from precomp.errors import UsageError
from precomp.loading.batches.tensors import destination
from precomp.loading.shards.local import read_source
from precomp.loading.split import open_split
from precomp.reports.pictures.panels import Info, Sample
from precomp.store.remote import Remote, Root
from precomp.targets.target_set import TargetSet

_CANDIDATES = 32


@dataclass(frozen=True)
class Shown:
    caption: str
    load: Callable[[], Sample]
    info: Info

    @property
    def sample(self) -> Sample:
        return self.load()


def some_samples(root: Root, split: str, count: int) -> list[Shown]:
    """Choose samples from all over a split, taking its views and, in training, flips in turn.

    Of a remote split, only the first shard of two views is read.
    """
    reader, remote = _Reader(root, split), isinstance(root, Remote)
    stored = reader.opened.split
    reach = stored.by_view[0][0].samples if remote else stored.samples
    spread = np.unique(np.linspace(0, reach - 1, _CANDIDATES).round().astype(np.int64))
    views = min(stored.views, 2) if remote else stored.views
    flips = 2 if stored.layout.flip and split == "train" else 1
    ways = list(product(range(views), (False, True)[:flips]))
    try:
        kind = TargetSet.of(reader.opened.manifest).kinds[0]
        ranked = _ranked(reader.rows(0, spread.tolist(), False), kind)
        # A split of a few samples fills the sheet with their other views.
        turns = islice(product(range(len(ways)), enumerate(ranked)), count)
        shown = [reader.shown(index, *ways[(n + t) % len(ways)]) for t, (n, index) in turns]
        return [replace(each, load=each.sample.copy) for each in shown]
    finally:
        reader.shards.release()


def every_view(root: Root, split: str, index: int) -> list[Shown]:
    """Return one sample in each view. There may be hundreds, so each is read when drawn."""
    reader = _Reader(root, split)
    stored = reader.opened.split
    if not 0 <= index < stored.samples:
        raise UsageError(
            f"{split} has the samples 0 to {stored.samples - 1}, and no sample {index}. "
            "Choose one of those, or another --split."
        )
    ways = product(range(stored.views), (False, True)[: 1 + stored.layout.flip])
    return [reader.shown(index, view, flipped) for view, flipped in ways]


class _Reader:
    """This makes chosen samples, with the code that makes a loader's batches."""

    def __init__(self, root: Root, split: str) -> None:
        self.opened = opened = open_split(root, split, None, "nchw")
        self.shards, self._info = opened.shards(None, None), opened.info()
        self._order = opened.order(0, None, None)
        self._make = opened.maker(destination("numpy", None), keep=0)

    def rows(self, view: int, index: Sequence[int], flipped: bool) -> list[Sample]:
        """Return samples with the crops that they have in the first epoch that reads `view`."""
        picks = self._order.pick(view, np.array(index), np.ones(len(index), np.bool_))
        picks.crops[:, 2] = flipped
        batch = self._make(self.shards.fetch(picks, self._make.columns, True), picks)
        return [{key: np.array(rows[n]) for key, rows in batch.items()} for n in range(len(index))]

    def shown(self, index: int, view: int, flipped: bool) -> Shown:
        split = self.opened.split
        parts = [f"{self.opened.name} {index}", *[f"view {view}"] * (split.views > 1)]
        file = read_source(self.shards, index, split.samples)["file"]
        caption = f"{', '.join(parts + ['flipped'] * flipped)}: {file}"
        return Shown(caption, lambda: self.rows(view, [index], flipped)[0], self._info)


def _ranked(samples: list[Sample], kind: AnnotationKind) -> list[int]:
    """Order samples by how many new joints or classes each shows. Empty ones come last."""
    left = {int(sample["index"]): kind.present(sample) for sample in samples}
    ranked: list[int] = []
    shown: set[int] = set()
    while left:
        order = list(left)
        order = order[len(ranked) * 7 % len(order) :] + order  # Neighbours tend to look alike.
        ranked.append(max(order, key=lambda n: (len(left[n] - shown), bool(left[n]))))
        shown |= left.pop(ranked[-1])
    return ranked
