"""Every reader starts from an `OpenSplit`: one split, with the keys and layout of its rows."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import repeat
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from precomp.arrays import Ints
from precomp.errors import DataError, UsageError, check_choice, suggest, whole_number
from precomp.loading.batches.maker import BatchMaker, chosen_keys
from precomp.loading.batches.tensors import Destination
from precomp.loading.info import describe
from precomp.loading.order.cropping import Changes, read_colour, read_cropping
from precomp.loading.order.rows import chosen_samples, numbered_rows, windowed
from precomp.loading.order.sampler import Order
from precomp.loading.order.zooming import read_zooming
from precomp.loading.shards.local import ShardSource, StoredSplit
from precomp.store.formats import STORES
from precomp.store.manifest import JOB, MANIFEST, find_dataset, read_manifest
from precomp.store.members import layout_members
from precomp.store.remote import Root
from precomp.store.remote.retries import RemoteError
from precomp_schemas.manifest import File, Manifest, Split

Place = str | os.PathLike[str] | Root

_READERS = 8


@dataclass(frozen=True)
class OpenSplit:
    root: Root
    manifest: Manifest
    name: str
    keys: list[str]
    layout: str

    @property
    def split(self) -> Split:
        return self.manifest.splits[self.name]

    @cached_property
    def fingerprint(self) -> str:
        """Return a hash of the split's contents, which a build of another split leaves as it is."""
        files = [(file.size, file.crc32c) for shard in self.split.shards for file in shard.files]
        return hashlib.sha256(msgspec.json.encode([self.split.layout, files])).hexdigest()[:12]

    def raise_if_rebuilt(self, error: DataError) -> None:
        """Raise a better error if the files behind `error` are sound, and from a later build."""
        if isinstance(error, RemoteError) and error.status not in (404, 412, 416):
            return
        change = None
        try:
            split = read_manifest(self.root).splits.get(self.name)
            if not split or _files(split) != _files(self.split):
                change = "was updated or rebuilt"
        except DataError:
            with suppress(DataError, OSError):
                if not (self.root / MANIFEST).exists() and (self.root / JOB).exists():
                    change = "is being rebuilt"
        if change:
            raise DataError(
                f"The dataset in {self.root} {change} while its split {self.name} was being read. "
                "Open it again once the build has ended, and resume a checkpoint with "
                "strict=False. To leave a running job alone, build into another folder."
            ) from None

    @contextmanager
    def reporting_rebuilds(self) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            self.raise_if_rebuilt(error)
            raise

    @cached_property
    def source_sizes(self) -> Ints:
        """Return the width and height of each source image that is stored once, as `(N, 2)`."""
        members = layout_members(self.split.layout)
        read = partial(STORES[self.manifest.format].read_sizes, self.root)
        with self.reporting_rebuilds(), ThreadPoolExecutor(_READERS, "precomp-sizes") as pool:
            sizes = list(pool.map(read, self.split.shards, repeat(members)))
        return np.concatenate(sizes)[:, 2:].astype(np.int64)

    def info(self, order: Order | None = None) -> dict[str, Any]:
        order = order or self.order(0, None, None)
        return describe(self.manifest, self.name, self.keys, self.layout, order)

    def order(
        self,
        seed: int,
        shuffle: bool | None,
        augment: bool | None,
        changes: Changes | None = None,
        colour: Changes | None = None,
        samples: Iterable[int] | None = None,
    ) -> Order:
        """Return a lone rank's order. By default, only `train` is shuffled and augmented.

        `changes` is from `crop_changes`.
        """
        split, training = self.split, self.name == "train"
        order = Order(
            split.samples,
            split.views,
            split.layout,
            whole_number("seed", seed),
            training if shuffle is None else bool(shuffle),
            training if augment is None else bool(augment),
            colour=read_colour(colour, split.layout),
            chosen=None if samples is None else chosen_samples(samples, split.samples),
        )
        return self.recropped(order, changes or {})

    def recropped(self, order: Order, changes: Changes) -> Order:
        """Return an order with further changes to its size and crop, and the rows that follow."""
        recipe, changes = self.manifest.recipe, {**(order.crop_changes or {}), **changes}
        zooming = read_zooming(recipe.view, order.layout, changes) if order.layout.zoom else None
        cropping = None if zooming else read_cropping(recipe, order.layout, changes)
        index = order.chosen
        if index is not None and order.shuffle:
            index = np.sort(index)  # A remote epoch shuffles shards, and then their samples.
        if cropping and cropping.crop.evaluation_fit == "none":
            index = np.arange(order.samples) if index is None else index
            index = windowed(index, self.source_sizes, cropping, order.augment)
        listed = None if index is None else numbered_rows(index, order.samples)
        return replace(order, cropping=cropping, zooming=zooming, listed=listed)

    def shards(
        self, cache: str | os.PathLike[str] | None, cache_size: int | str | None
    ) -> ShardSource:
        if isinstance(self.root, Path):
            return StoredSplit(self.root, self.manifest, self.name)
        from precomp.loading.shards.remote import RemoteSplit

        return RemoteSplit(self.root, self.manifest, self.name, cache, cache_size)

    def maker(self, to: Destination, keep: int) -> BatchMaker:
        channels_last = self.layout == "nhwc"
        return BatchMaker(
            self.split.layout, self.keys, channels_last, keep, to.allocate, to.is_device
        )


def _files(split: Split) -> list[tuple[File, ...]]:
    return [shard.files for shard in split.shards]


def open_split(path: Place, split: str, fields: Iterable[str] | None, layout: str) -> OpenSplit:
    root = find_dataset(path)
    manifest = read_manifest(root)
    if split not in manifest.splits:
        raise UsageError(f"{root} has no split {split!r}. {suggest(split, manifest.splits)}")
    check_choice("layout", layout, ("nchw", "nhwc"))
    keys = chosen_keys(manifest.splits[split].layout, fields)
    return OpenSplit(
        root.absolute() if isinstance(root, Path) else root, manifest, split, keys, layout
    )
