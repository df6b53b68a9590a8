"""`precomp.Loader`."""

import os
import weakref
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, Literal, Self

import msgspec

from precomp.errors import UsageError, check_choice, suggest, whole_number
from precomp.loading.batch import BatchMaker
from precomp.loading.info import describe
from precomp.loading.order import Order
from precomp.loading.prefetch import Prefetch, queue_depth
from precomp.loading.ranks import default_threads, find_rank
from precomp.loading.split import StoredSplit
from precomp.loading.tensors import Batch, converter
from precomp.store.keys import ALWAYS, batch_keys
from precomp.store.manifest import find_dataset, read_manifest
from precomp.store.members import SOURCE
from precomp_schemas.manifest import Layout


class _Epoch:
    def __init__(self, number: int) -> None:
        self.number = number
        self.started = False


class Loader:
    """Batches from a built dataset, as dicts that the caller owns.

    Each `iter()` after a started pass begins the next epoch, and epoch `e` reads stored view
    `e mod views`. `shuffle` and `augment` (a random crop and flip) are on for the split `train`
    alone. `batch_size` is per rank. Only the `fields` that are named are read. `tensors` is
    "torch" where that is installed. `layout="nhwc"` moves channels last. `verify`
    checks a sample's checksums on its first read.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        split: str = "train",
        batch_size: int = 32,
        *,
        seed: int = 0,
        device: Any = None,
        shuffle: bool | None = None,
        augment: bool | None = None,
        drop_last: bool = False,
        threads: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        fields: Iterable[str] | None = None,
        tensors: Literal["torch", "numpy"] | None = None,
        layout: Literal["nchw", "nhwc"] = "nchw",
        verify: bool = True,
    ) -> None:
        root = find_dataset(path)
        manifest = read_manifest(root)
        if split not in manifest.splits:
            raise UsageError(f"{root} has no split {split!r}. {suggest(split, manifest.splits)}")
        stored = manifest.splits[split]
        check_choice("layout", layout, ("nchw", "nhwc"))
        self._manifest, self._layout = manifest, stored.layout
        keys = _chosen_keys(stored.layout, fields)
        chosen = [field for field in stored.layout.fields if field.name in keys]

        self.num_samples: int = stored.samples
        """In the whole split, over all ranks."""
        self.batch_size: int = whole_number("batch_size", batch_size, 1)
        self.info: dict[str, Any] = describe(manifest, split, keys, layout)
        """What a model is sized from."""

        rank, world_size = find_rank(rank, world_size)
        self._order = Order(
            stored.samples,
            stored.views,
            stored.layout,
            whole_number("seed", seed),
            split == "train" if shuffle is None else shuffle,
            split == "train" if augment is None else augment,
            rank,
            world_size,
        )
        step = world_size * self.batch_size
        self._length = stored.samples // step if drop_last else -(-stored.samples // step)
        if not self._length:
            raise UsageError(
                f"{split} has {stored.samples} samples, so drop_last=True leaves no batch of "
                f"{step}. Lower batch_size, or pass drop_last=False."
            )
        if threads is None:
            threads = default_threads(any(getattr(f, "storage", "") == "jpeg" for f in chosen))
        self._threads = whole_number("threads", threads, 1)
        self._convert = converter(tensors, device)
        self._split = StoredSplit(root, manifest, split)
        self._make = BatchMaker(
            self._split,
            stored.layout,
            keys,
            min(self.batch_size, stored.samples),
            keep=queue_depth(self._threads) + 2,
            channels_last=layout == "nhwc",
            verify=verify,
        )
        self._epoch = _Epoch(0)
        self._passes: weakref.WeakSet[Prefetch[Batch]] = weakref.WeakSet()

    def __len__(self) -> int:
        """The batches in an epoch, which are as many on every rank."""
        return self._length

    def __iter__(self) -> Iterator[Batch]:
        if self._epoch.started:
            self._epoch = _Epoch(self._epoch.number + 1)
        epoch, size = self._epoch, self.batch_size
        picks = self._order.epoch(epoch.number)

        def hand_over(batch: Batch) -> Batch:
            epoch.started = True
            return self._convert(batch)

        jobs = (partial(self._make, picks.rows(n * size, size)) for n in range(self._length))
        batches: Prefetch[Batch] = Prefetch(jobs, self._threads, hand_over)
        self._passes.add(batches)
        return batches

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass this epoch."""
        self._epoch = _Epoch(whole_number("epoch", epoch, 0))

    def source(self, index: Any) -> dict[str, Any]:
        """The `file`, `image_id` and `size` of the image behind a value of `batch["index"]`.

        A one-person sample also has its `annotation_id`, and as `annotation` its place among
        those of the image.
        """
        number = index.item() if getattr(index, "ndim", None) == 0 else index
        number = whole_number("index", number, 0, self.num_samples - 1)
        return msgspec.json.decode(self._split.read(number, SOURCE), type=dict)

    def close(self) -> None:
        """End the threads of unfinished passes, and free the memory. Batches stay valid."""
        for batches in list(self._passes):
            batches.stop()
        self._split.release()
        self._make.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _chosen_keys(layout: Layout, fields: Iterable[str] | None) -> list[str]:
    keys = list(batch_keys(layout))
    names = keys if fields is None else [fields] if isinstance(fields, str) else list(fields)
    for name in names:
        check_choice("field", name, keys)
    return [key for key in keys if key in names or key in ALWAYS]
