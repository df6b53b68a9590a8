"""Make one sample at a time, with the code that makes batches."""

import random
from typing import Any

import numpy as np

from precomp.errors import UsageError
from precomp.loading.batches.maker import Batch
from precomp.loading.batches.tensors import destination
from precomp.loading.order.sampler import Order, Picks, Pool
from precomp.loading.shards.addresses import Addresses
from precomp.loading.split import OpenSplit

_SPARE_SAMPLES = 64
"""This is about as many as a DataLoader's worker holds until it has collated them."""


class SampleMaker:
    def __init__(self, opened: OpenSplit, order: Order, tensors: str | None) -> None:
        if order.cropping and len(order.cropping.sizes) > 1:
            raise UsageError(
                "Samples of several sizes cannot be collated. Give one size, or use a Loader, "
                "which draws a size for whole batches."
            )
        self._arguments = opened, order, tensors
        self.order = order
        self._destination = destination(tensors, None)
        self._make = opened.maker(self._destination, _SPARE_SAMPLES)
        self.columns = self._make.columns
        fields = opened.split.layout.fields
        self._ragged = [f.name for f in fields if f.ragged and f.name in opened.keys]

    def pick(
        self, key: int, epoch: int | None, valid: bool = True, pool: Pool | None = None
    ) -> Picks:
        """Pick a row. No `epoch` means a random one, which differs among a loader's workers."""
        if epoch is None:
            epoch = random.getrandbits(48) if self.order.is_random else 0
        return self.order.pick(epoch, np.array([key]), np.array([valid]), pool)

    def __call__(self, at: Addresses, picks: Picks) -> Batch:
        batch = self._make(at, picks)
        row = self._destination.send({key: value[0, ...] for key, value in batch.items()})
        for key in self._ragged if self._destination.place else ():
            from precomp.loading.batches.mask_tensor import MaskRuns

            row[key] = row[key].as_subclass(MaskRuns)
        return row

    def __reduce__(self) -> tuple[Any, ...]:
        return SampleMaker, self._arguments
