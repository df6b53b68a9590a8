"""The samples that a preview shows, as the loader gives them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product
from typing import Any

import numpy as np

from precomp.errors import UsageError
from precomp.loading.loader import Loader
from precomp.reports.pictures.panels import Info, Sample
from precomp.store.remote import Remote, Root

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
    """From all over the split, in turn in each view and, in training, flipped and not.

    Of a remote split, only the first shard of two views is read.
    """
    with _loader(root, split) as loader:
        stored, remote = loader._manifest.splits[split], isinstance(root, Remote)
        reach = next(s.samples for s in stored.shards if s.view == 0) if remote else stored.samples
        spread = np.unique(np.linspace(0, reach - 1, _CANDIDATES).round().astype(np.int64))
        ranked = _ranked(_rows(loader, 0, spread.tolist(), False))
        views = min(stored.views, 2) if remote else stored.views
        flips = 2 if stored.layout.flip and split == "train" else 1
        ways = list(product(range(views), (False, True)[:flips]))
        # A split of a few samples fills the sheet with their other views.
        turns = islice(product(range(len(ways)), enumerate(ranked)), count)
        shown = [
            _shown(loader, split, index, *ways[(n + t) % len(ways)]) for t, (n, index) in turns
        ]
        return [replace(each, load=each.sample.copy) for each in shown]


def every_view(root: Root, split: str, index: int) -> list[Shown]:
    """Return one sample in each view. There may be hundreds, so each is read when drawn."""
    with _loader(root, split) as loader:
        if not 0 <= index < loader.num_samples:
            raise UsageError(
                f"{split} has the samples 0 to {loader.num_samples - 1}, and no sample {index}. "
                "Choose one of those, or another --split."
            )
        ways = product(range(loader.info["views"]), (False, True)[: 1 + loader.info["flip"]])
        return [_shown(loader, split, index, view, flipped) for view, flipped in ways]


def _loader(root: Root, split: str) -> Loader:
    return Loader(root, split, _CANDIDATES, tensors="numpy", threads=1, rank=0, world_size=1)


def _rows(loader: Loader, view: int, index: Sequence[int], flipped: bool) -> list[Sample]:
    """With the crops that they have in the first epoch that reads `view`."""
    picks = loader._order.pick(view, np.array(index), np.ones(len(index), np.bool_))
    crops = picks.crops.copy()
    crops[:, 2] = flipped
    batch: dict[str, Any] = loader._current().batch(replace(picks, crops=crops))
    return [{key: np.array(rows[n]) for key, rows in batch.items()} for n in range(len(index))]


def _shown(loader: Loader, split: str, index: int, view: int, flipped: bool) -> Shown:
    parts = [f"{split} {index}", *[f"view {view}"] * (loader.info["views"] > 1)]
    caption = f"{', '.join(parts + ['flipped'] * flipped)}: {loader.source(index)['file']}"
    return Shown(caption, lambda: _rows(loader, view, [index], flipped)[0], loader.info)


def _ranked(samples: list[Sample]) -> list[int]:
    """First those that show most joints or classes not shown before, and last the empty ones."""
    left = {int(sample["index"]): _contents(sample) for sample in samples}
    ranked: list[int] = []
    shown: set[int] = set()
    while left:
        order = list(left)
        order = order[len(ranked) * 7 % len(order) :] + order  # Neighbours tend to look alike.
        ranked.append(max(order, key=lambda n: (len(left[n] - shown), bool(left[n]))))
        shown |= left.pop(ranked[-1])
    return ranked


def _contents(sample: Sample) -> set[int]:
    if "keypoints" in sample:
        return set(np.nonzero(sample["keypoints"][..., 2])[1].tolist())
    if "boxes" in sample:
        return set(sample["boxes"][:, 4].astype(int).tolist()) - {-1}
    return set(np.unique(sample["labels"][::4, ::4]).tolist())
