"""What every way of reading starts from: a split of a dataset, and the choices about its rows."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from precomp.errors import UsageError, check_choice, suggest, whole_number
from precomp.loading.batch import BatchMaker, chosen_keys
from precomp.loading.info import describe
from precomp.loading.order import Order
from precomp.loading.split import StoredSplit, Supply
from precomp.loading.tensors import Destination
from precomp.store.manifest import find_dataset, read_manifest
from precomp.store.remote import Root
from precomp_schemas.manifest import Manifest, Split

Place = str | os.PathLike[str] | Root


@dataclass(frozen=True)
class Opened:
    root: Root
    manifest: Manifest
    name: str
    keys: list[str]
    layout: str

    @property
    def split(self) -> Split:
        return self.manifest.splits[self.name]

    def info(self) -> dict[str, Any]:
        return describe(self.manifest, self.name, self.keys, self.layout)

    def order(self, seed: int, shuffle: bool | None, augment: bool | None) -> Order:
        """For one rank. Without a choice, only the split `train` is shuffled and augmented."""
        split, training = self.split, self.name == "train"
        return Order(
            split.samples,
            split.views,
            split.layout,
            whole_number("seed", seed),
            training if shuffle is None else bool(shuffle),
            training if augment is None else bool(augment),
        )

    def supply(self, cache: str | os.PathLike[str] | None, cache_size: int | str | None) -> Supply:
        if isinstance(self.root, Path):
            return StoredSplit(self.root, self.manifest, self.name)
        from precomp.loading.remote import RemoteSplit

        return RemoteSplit(self.root, self.manifest, self.name, cache, cache_size)

    def maker(self, to: Destination, keep: int) -> BatchMaker:
        channels_last = self.layout == "nhwc"
        return BatchMaker(
            self.split.layout, self.keys, channels_last, keep, to.allocate, to.as_cells
        )


def open_split(path: Place, split: str, fields: Iterable[str] | None, layout: str) -> Opened:
    root = find_dataset(path)
    manifest = read_manifest(root)
    if split not in manifest.splits:
        raise UsageError(f"{root} has no split {split!r}. {suggest(split, manifest.splits)}")
    check_choice("layout", layout, ("nchw", "nhwc"))
    keys = chosen_keys(manifest.splits[split].layout, fields)
    return Opened(
        root.absolute() if isinstance(root, Path) else root, manifest, split, keys, layout
    )
