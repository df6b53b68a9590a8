"""`precomp.Loader` gives the batches of a built dataset."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import msgspec
import numpy as np

from precomp.arrays import Floats, Ints
from precomp.errors import UsageError, whole_number
from precomp.loading.batches.maker import Batch
from precomp.loading.batches.prefetch import queue_depth
from precomp.loading.batches.stream import Stream
from precomp.loading.batches.tensors import destination
from precomp.loading.order.agreement import Settings, ledger_of
from precomp.loading.order.cropping import Changes, Sizes, crop_changes
from precomp.loading.order.epochs import Cursor, Epochs, Transform
from precomp.loading.order.ranks import (
    UnknownRank,
    check_sharing,
    default_threads,
    find_rank,
    group_rank,
    joined_distributed,
)
from precomp.loading.order.sampler import Order
from precomp.loading.order.state import State, obstacle, read_state
from precomp.loading.shards.local import read_source, read_source_boxes, sample_number
from precomp.loading.split import Place, open_split


@dataclass(frozen=True)
class _Choices:
    drop_last: bool
    threads: int | None
    rank: int | None
    world_size: int | None
    process_group: Any
    tensors: str | None
    device: object
    verify: bool


class Loader:
    """A loader gives batches from a built dataset, as dicts that the caller owns.

    Each `iter()` after a started pass begins the next epoch, and each epoch reads one stored view.
    `shuffle` and `augment` (a random crop and flip) are on for the split `train` alone.
    `batch_size` is per rank. Only the `fields` that are named are read. `tensors` is "torch" where
    that is installed. `layout="nhwc"` moves channels last. `verify` checks a sample's checksums on
    its first read. `transform` takes each batch, on its device and in the caller's thread, and
    returns what is handed over. A dataset at an s3://, gs://, hf:// or https:// `path` streams
    through the folder `cache`, which holds at most `cache_size`. Each epoch is shared among the
    ranks of the data-parallel `process_group`, or by default among all ranks.

    `samples` restricts the epochs to those sample numbers, in that order unless they are shuffled.
    `colour` jitters the image. Where images are stored once, `size` is `(W, H)` or, for multi-scale
    training, a list of sizes, and `crop` changes keys of the recipe's [crop] table. Where views
    were built with `view.fresh`, `crop` takes `scale` and `shift`.
    """

    def __init__(
        self,
        path: Place,
        split: str = "train",
        batch_size: int = 32,
        *,
        seed: int = 0,
        device: Any = None,
        shuffle: bool | None = None,
        augment: bool | None = None,
        size: Sizes | None = None,
        crop: Changes | None = None,
        colour: Changes | None = None,
        samples: Iterable[int] | None = None,
        drop_last: bool = False,
        threads: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        process_group: Any = None,
        fields: Iterable[str] | None = None,
        tensors: Literal["torch", "numpy"] | None = None,
        layout: Literal["nchw", "nhwc"] = "nchw",
        verify: bool = True,
        transform: Transform | None = None,
        cache: str | os.PathLike[str] | None = None,
        cache_size: int | str | None = None,
    ) -> None:
        self._opened = opened = open_split(path, split, fields, layout)
        self.manifest, self.split = opened.manifest, split
        self.num_samples: int = opened.split.samples
        """This counts the whole split, over all ranks."""
        self.batch_size: int = whole_number("batch_size", batch_size, 1)
        self._draws = opened.order(
            seed, shuffle, augment, crop_changes(size, crop), colour, samples
        )
        self._held: tuple[Cursor, Order] | None = None
        """An epoch that has begun keeps the draws that it began with."""
        self.info: dict[str, Any] = opened.info(self._draws)
        """This describes the split in plain values, from which a model can be sized."""

        if not (transform is None or callable(transform)):
            raise UsageError(f"transform must be a function of a batch, not {transform!r}.")
        threads = None if threads is None else whole_number("threads", threads, 1)
        if process_group is not None:
            if (rank, world_size) != (None, None):
                raise UsageError("Pass either process_group, or rank and world_size.")
            rank, world_size = group_rank(process_group)
        self._choices = _Choices(
            drop_last, threads, rank, world_size, process_group, tensors, device, verify
        )
        self._epochs = Epochs(opened, transform)
        self._resumed: tuple[State, bool] | None = None
        self._cache = cache, cache_size
        self._connect()
        with suppress(UnknownRank):
            self._current()

    def _connect(self) -> None:
        """Make the state that cannot be shared with another process."""
        self._shards = self._opened.shards(*self._cache)
        self._stream: Stream | None = None
        self._stream_draws: Order | None = None
        self._joined = False
        self._process = os.getpid()
        _register_as_iterable_dataset()

    def _current(self) -> Stream:
        """Return the stream, remade if the ranks or device changed, as they do under Lightning."""
        if self._process != os.getpid():
            self._connect()
        same_ranks = self._joined or not joined_distributed()
        draws = self._draws if self._epochs.cursor.started else self._cursor_draws()
        same = same_ranks and draws is self._stream_draws
        if self._stream and same and not self._stream.destination.outdated:
            return self._stream
        choices = self._choices
        rank, world_size = find_rank(choices.rank, choices.world_size)
        decodes = self.manifest.image == "jpeg" and "image" in self._opened.keys
        threads = choices.threads or default_threads(decodes, world_size)
        to = destination(choices.tensors, choices.device)
        order = replace(draws, rank=rank, world_size=world_size)
        distributed = joined_distributed()
        shared = distributed and 1 < world_size == distributed.get_world_size(choices.process_group)
        stream = Stream(
            order,
            self.batch_size,
            choices.drop_last,
            choices.verify,
            threads,
            self._shards,
            self._opened.maker(to, keep=queue_depth(threads) + 2),
            to,
            self._settings(order) if shared else None,
        )
        if not stream.batches_left(0):
            raise UsageError(
                f"{self._opened.name} has {order.length} samples, so drop_last=True leaves no "
                f"batch of {stream.step}. Lower batch_size, or pass drop_last=False."
            )
        if self._resumed and self._epochs.cursor.position and not self._epochs.cursor.started:
            self._resume(*self._resumed, stream, draws)  # The ranks may be others by now.
        self._stream, self._stream_draws, self._joined = stream, draws, bool(distributed)
        self._epochs.share(stream.shared, ledger_of(choices.process_group))
        _register_as_iterable_dataset()
        return stream

    def _cursor_draws(self) -> Order:
        """Return the draws of the epoch that the cursor stands in."""
        held = self._held
        return held[1] if held and held[0] is self._epochs.cursor else self._draws

    def _settings(self, order: Order) -> Settings:
        return Settings(
            self._opened.name,
            self._opened.fingerprint,
            "remote" if self._shards.is_remote else "local",
            order.shuffle,
            order.seed if order.shuffle or order.is_random else None,
            self.batch_size,
            bool(self._choices.drop_last),
            order.listed.digest if order.listed else None,
        )

    @property
    def device(self) -> Any:
        """Return the `torch.device` that batches are on, or None if they are NumPy arrays."""
        return self._current().destination.place

    @property
    def world_size(self) -> int:
        """Return the number of ranks that share each epoch."""
        return self._current().order.world_size

    @property
    def process_group(self) -> Any:
        """Return the group of ranks that was given, or None."""
        return self._choices.process_group

    @property
    def samples(self) -> Ints:
        """Return the sample number of each row of an epoch, over all ranks and before any shuffle.

        With `crop.fit = "none"`, an image is there once for each of its windows.
        """
        return self._draws.rows.index.copy()

    @property
    def _order(self) -> Order:
        return self._current().order

    def __len__(self) -> int:
        """Return the number of batches in a whole epoch, which is the same on every rank."""
        return self._current().batches_left(0)

    def __iter__(self) -> Iterator[Batch]:
        data = sys.modules.get("torch.utils.data")
        if data and data.get_worker_info():
            raise UsageError(
                "A precomp Loader cannot run in a DataLoader's workers, where each would serve "
                "the same samples. It has its own threads: use it directly, or pass "
                "num_workers=0. For workers and a sampler, there is precomp.Dataset."
            )
        check_sharing(self.world_size, detected=self._choices.world_size is None)
        return self._epochs.open(self._current)

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass this epoch. One that was just resumed goes on where it stood."""
        cursor = self._epochs.cursor
        if whole_number("epoch", epoch, 0) != cursor.epoch or cursor.started:
            self._epochs.jump(Cursor(int(epoch)))

    def set_crop(self, size: Sizes | None = None, **crop: Any) -> None:
        """Change the size, or keys of `crop`, for every epoch that has not yet begun."""
        draws = self._opened.recropped(self._draws, crop_changes(size, crop))
        if (cursor := self._epochs.cursor).position:
            self._held = cursor, self._cursor_draws()
        self._set_draws(draws)

    def _set_draws(self, draws: Order) -> None:
        if draws.crop_changes != self._draws.crop_changes:
            self.info.update(self._opened.info(draws))
        self._draws = draws

    @property
    def sampler(self) -> "_Sampler":
        """Serve code that calls `loader.sampler.set_epoch`, as Lightning does."""
        return _Sampler(self)

    batch_sampler = None  # Lightning asks for it, of whatever has a sampler.

    def state_dict(self) -> dict[str, Any]:
        """Return the position, as a few plain values that are the same on every rank."""
        return dict(msgspec.to_builtins(self._state(self._current())))

    def _state(self, stream: Stream) -> State:
        cursor, draws = self._epochs.cursor, self._cursor_draws()
        if not stream.batches_left(cursor.position, draws.length):
            cursor, draws = Cursor(cursor.epoch + 1), self._draws
        crop, next_crop = draws.crop_changes, self._draws.crop_changes
        return State(
            self._opened.fingerprint,
            self._opened.name,
            draws.seed,
            draws.shuffle,
            cursor.epoch,
            cursor.position,
            stream.order.world_size if self._shards.is_remote else None,
            draws.listed.digest if draws.listed else None,
            crop or None,
            next_crop if next_crop != crop else None,
        )

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """Make the next pass the rest of the state's epoch, with the state's seed, size and crop.

        Where that cannot be, as after the dataset was built anew, `strict=False` goes on from the
        start of the next epoch.
        """
        saved, self._resumed = read_state(state), None
        first = self._draws
        if saved.seed != first.seed:
            first = replace(first, seed=saved.seed)
        if saved.crop and first.crop_changes is not None:
            first = self._opened.recropped(first, saved.crop)
        later = first
        if saved.next_crop and first.crop_changes is not None:
            later = self._opened.recropped(first, saved.next_crop)
        self._resume(saved, strict, self._current(), first)
        self._set_draws(later)

    def _resume(self, saved: State, strict: bool, stream: Stream, draws: Order) -> None:
        cursor, rows = Cursor(saved.epoch, saved.position), draws.listed and draws.listed.digest
        own = msgspec.structs.replace(self._state(stream), rows=rows)
        if cause := obstacle(saved, own, self.manifest.checksum):
            if strict:
                raise UsageError(
                    f"Cannot resume on {self._opened.root}: the state {cause}. To go on from the "
                    "next epoch instead, pass strict=False."
                )
            cursor = Cursor(saved.epoch + bool(saved.position))
        self._epochs.jump(cursor)
        self._resumed, self._held = (saved, strict), (cursor, draws) if cursor.position else None

    def stats(self, reset: bool = False) -> dict[str, float]:
        """Return `batches`, `seconds`, `wait_seconds` and `wait_share` for the batches so far.

        `seconds` runs from asking for the first batch to getting the last.
        """
        return self._epochs.waits.summary(reset)

    def source(self, index: Any) -> dict[str, Any]:
        """Return the `file`, `image_id` and `size` of the image behind a `batch["index"]`.

        A one-person sample also has its `annotation_id`, and as `annotation` its place among
        those of the image. An image that is stored once has `annotation_ids` and `annotations`,
        with an entry for each of its `source_boxes`.
        """
        with self._opened.reporting_rebuilds():
            return read_source(self._shards, index, self.num_samples)

    def source_sizes(self) -> Ints:
        """Return the width and height of every sample's source image, as `(num_samples, 2)`."""
        if self._opened.split.layout.once:
            return self._opened.source_sizes.copy()
        return np.array([self.source(n)["size"] for n in range(self.num_samples)], np.int64)

    def source_boxes(self, index: Any) -> Floats:
        """Return the boxes of an image that is stored once, as `(N, 5)` in the source's pixels."""
        number = sample_number(index, self.num_samples)
        with self._opened.reporting_rebuilds():
            return read_source_boxes(self._shards, self._opened.split.layout, number)

    def read_member(self, index: int, member: str) -> bytes:
        """Return the stored bytes of one member of a sample's first view, after checking them."""
        with self._opened.reporting_rebuilds():
            return self._shards.read(index, member)

    def close(self) -> None:
        """End the threads, and free the memory. Batches stay valid."""
        self._epochs.close()
        self._shards.release()
        if self._stream:
            self._stream.make.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        """A copy, as a spawned rank gets, stands at the same place and finds its own rank."""
        if self.process_group is not None:
            raise UsageError(
                "A Loader with a process_group cannot be copied. Make it in each rank."
            )
        return vars(self) | {"_shards": None, "_stream": None}

    def __setstate__(self, values: dict[str, Any]) -> None:
        vars(self).update(values)
        self._connect()


def _register_as_iterable_dataset() -> None:
    """Let `DataLoader(loader, batch_size=None)` iterate over a loader, without importing torch."""
    if data := sys.modules.get("torch.utils.data"):
        data.IterableDataset.register(Loader)


@dataclass(frozen=True)
class _Sampler:
    loader: Loader

    def set_epoch(self, epoch: int) -> None:
        self.loader.set_epoch(epoch)
