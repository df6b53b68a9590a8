"""Choose and read the samples that a preview shows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product

import numpy as np

from precomp.annotations.kind import AnnotationKind
from precomp.errors import UsageError
from precomp.loading.batches.tensors import destination
from precomp.loading.order.sampler import Picks
from precomp.loading.shards.local import read_source
from precomp.loading.split import open_split
from precomp.reports.pictures.panels import Info, Sample
from precomp.store.remote import Remote, Root
from precomp.targets.target_set import TargetSet

_CANDIDATES = 32
_EPOCHS = 6
"""An image that is stored once has no views, so it is shown in this many epochs."""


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
    keys = reader.keys
    spread = keys[np.unique(np.linspace(0, len(keys) - 1, _CANDIDATES).round().astype(np.int64))]
    views = min(reader.views, 2) if remote else reader.views
    flips = 2 if reader.flips and split == "train" else 1
    ways = list(product(range(views), (False, True)[:flips]))
    try:
        kind = TargetSet.of(reader.opened.manifest).kinds[0]
        ranked = _ranked(spread.tolist(), reader.rows(0, spread.tolist(), False), kind)
        # A split of a few samples fills the sheet with their other views.
        turns = islice(product(range(len(ways)), enumerate(ranked)), count)
        shown = [reader.shown(key, *ways[(n + t) % len(ways)]) for t, (n, key) in turns]
        return [replace(each, load=each.sample.copy) for each in shown]
    finally:
        reader.shards.release()


def every_view(root: Root, split: str, index: int) -> list[Shown]:
    """Return one sample in each view. There may be hundreds, so each is read when drawn.

    An image that is stored once is shown in its first epochs or, for evaluation, in its windows.
    """
    reader = _Reader(root, split)
    stored = reader.opened.split
    if not 0 <= index < stored.samples:
        raise UsageError(
            f"{split} has the samples 0 to {stored.samples - 1}, and no sample {index}. "
            "Choose one of those, or another --split."
        )
    rows = reader.order.rows
    keys = [index] if reader.order.augment else rows.keys[rows.index == index].tolist()
    ways = product(keys, range(reader.views), (False, True)[: 1 + reader.flips])
    return [reader.shown(*way) for way in ways]


class _Reader:
    """This makes chosen samples, with the code that makes a loader's batches."""

    def __init__(self, root: Root, split: str) -> None:
        self.opened = opened = open_split(root, split, None, "nchw")
        self.shards, self._info = opened.shards(None, None), opened.info()
        self.order = order = opened.order(0, None, None)
        stored, once = opened.split, opened.split.layout.once
        self.views = _EPOCHS if once and order.augment else stored.views
        self.flips = stored.layout.flip and (order.augment or not once)
        reach = stored.by_view[0][0].samples if isinstance(root, Remote) else stored.samples
        near = order.rows.index < reach
        self.keys, self._partners = order.rows.keys[near], order.rows.index[near]
        """A key names a row of an epoch: a sample, or one of its windows."""
        self._make = opened.maker(destination("numpy", None), keep=0)

    def _picks(self, view: int, keys: Sequence[int], flipped: bool) -> Picks:
        order, pool = self.order, (self._partners, 0, len(self._partners))
        if order.cropping and self.flips:
            order = self.opened.recropped(
                order, {"flip_horizontal": flipped * 1, "flip_vertical": 0}
            )
        picks = order.pick(view, np.array(keys), np.ones(len(keys), np.bool_), pool)
        picks.crops[:, 2] = flipped
        return picks

    def rows(self, view: int, keys: Sequence[int], flipped: bool) -> list[Sample]:
        """Return samples with the crops that they have in the first epoch that reads `view`."""
        picks = self._picks(view, keys, flipped)
        batch = self._make(self.shards.fetch(picks, self._make.columns, True), picks)
        return [{key: np.array(rows[n]) for key, rows in batch.items()} for n in range(len(keys))]

    def shown(self, key: int, view: int, flipped: bool) -> Shown:
        split = self.opened.split
        window, index = divmod(key, split.samples)
        parts = [f"{self.opened.name} {index}", *[f"window {window}"] * bool(window)]
        parts += [f"{'epoch' if split.layout.once else 'view'} {view}"] * (self.views > 1)
        parts += ["flipped"] * flipped
        others = self._picks(view, [key], flipped).images[0, 1:].tolist()
        if set(others) - {index}:
            parts.append(f"mosaic with {' '.join(map(str, others))}")
        file = read_source(self.shards, index, split.samples)["file"]
        caption = f"{', '.join(parts)}: {file}"
        return Shown(caption, lambda: self.rows(view, [key], flipped)[0], self._info)


def _ranked(keys: list[int], samples: list[Sample], kind: AnnotationKind) -> list[int]:
    """Order keys by how many new joints or classes each sample shows. Empty ones come last."""
    left = dict(zip(keys, map(kind.present, samples), strict=True))
    ranked: list[int] = []
    shown: set[int] = set()
    while left:
        order = list(left)
        order = order[len(ranked) * 7 % len(order) :] + order  # Neighbours tend to look alike.
        ranked.append(max(order, key=lambda n: (len(left[n] - shown), bool(left[n]))))
        shown |= left.pop(ranked[-1])
    return ranked
