"""`precomp.Dataset` gives samples by number, for a sampler of the user's own."""

import ctypes
import multiprocessing
import multiprocessing.context
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

from precomp.errors import DataError, UsageError, whole_number
from precomp.loading.batches.maker import Batch
from precomp.loading.order.cropping import Changes, Sizes, crop_changes
from precomp.loading.shards.local import read_source, sample_number
from precomp.loading.single import SampleMaker
from precomp.loading.split import Place, open_split

_UNSET = -1


class Dataset:
    """Each item of this map-style dataset is one row of a `Loader`'s batch.

    Each read draws its view, crop and flip afresh, from Python's `random`. After `set_epoch(e)`,
    they are those of a loader's epoch `e`, also in a DataLoader's persistent workers. With
    `crop.fit = "none"`, an image has an item for each of its windows, and `index` names the image.
    """

    def __init__(
        self,
        path: Place,
        split: str = "train",
        *,
        seed: int = 0,
        augment: bool | None = None,
        size: Sizes | None = None,
        crop: Changes | None = None,
        colour: Changes | None = None,
        fields: Iterable[str] | None = None,
        tensors: Literal["torch", "numpy"] | None = None,
        layout: Literal["nchw", "nhwc"] = "nchw",
        verify: bool = True,
    ) -> None:
        self._opened = opened = open_split(path, split, fields, layout)
        if not isinstance(opened.root, Path):
            raise UsageError(
                f"{opened.root} is remote, where each sample in a free order would be a request. "
                "Use a Loader, which streams it, or copy it to a local folder."
            )
        order = opened.order(seed, False, augment, crop_changes(size, crop), colour)
        self.info: dict[str, Any] = opened.info(order)
        """This describes the split, as `Loader.info` does."""
        self._make = SampleMaker(opened, order, tensors)
        self._verify = verify
        self._epoch = multiprocessing.RawValue(ctypes.c_int64, _UNSET)
        self._connect()

    def _connect(self) -> None:
        self._shards, self._process = self._opened.shards(None, None), os.getpid()

    def __len__(self) -> int:
        return self._make.order.length

    def __getitem__(self, index: Any) -> Batch:
        if self._process != os.getpid():
            self._connect()
        try:
            number = sample_number(index, len(self), from_end=True)
        except UsageError as error:
            raise _NoSuchSample(*error.args) from None
        epoch = self._epoch.value
        picks = self._make.pick(
            self._make.order.rows.keys[number], None if epoch == _UNSET else epoch
        )
        try:
            return self._make(self._shards.fetch(picks, self._make.columns, self._verify), picks)
        except DataError as error:
            self._opened.raise_if_rebuilt(error)
            raise

    def __iter__(self) -> Iterator[Batch]:
        return map(self.__getitem__, range(len(self)))

    def set_epoch(self, epoch: int) -> None:
        self._epoch.value = whole_number("epoch", epoch, 0, 2**63 - 1)

    def source(self, index: Any) -> dict[str, Any]:
        """Return the image behind a sample, as `Loader.source` does."""
        with self._opened.reporting_rebuilds():
            return read_source(self._shards, index, self._opened.split.samples)

    def __getstate__(self) -> dict[str, Any]:
        """A worker that is being started shares the epoch. Any other copy gets its own."""
        starting = multiprocessing.context.get_spawning_popen()
        return vars(self) | {"_shards": None} | ({} if starting else {"_epoch": self._epoch.value})

    def __setstate__(self, values: dict[str, Any]) -> None:
        vars(self).update(values)
        if isinstance(values["_epoch"], int):
            self._epoch = multiprocessing.RawValue(ctypes.c_int64, values["_epoch"])
        self._connect()


class _NoSuchSample(UsageError, IndexError):
    pass
