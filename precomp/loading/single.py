"""Make one sample at a time, with the code that makes batches."""

import random
from typing import Any

import numpy as np

from precomp.loading.batches.maker import Batch
from precomp.loading.batches.tensors import destination
from precomp.loading.order.sampler import Picks
from precomp.loading.shards.addresses import Addresses
from precomp.loading.split import OpenSplit

_SPARE_SAMPLES = 64
"""This is about as many as a DataLoader's worker holds until it has collated them."""


class SampleMaker:
    def __init__(
        self, opened: OpenSplit, seed: int, augment: bool | None, tensors: str | None
    ) -> None:
        self._arguments = opened, seed, augment, tensors
        self._order = opened.order(seed, False, augment)
        self._destination = destination(tensors, None)
        self._make = opened.maker(self._destination, _SPARE_SAMPLES)
        self.columns = self._make.columns

    def pick(self, index: int, epoch: int | None, valid: bool = True) -> Picks:
        """Pick a sample. No `epoch` means a random one, which differs among a loader's workers."""
        if epoch is None:
            epoch = random.getrandbits(48) if self._order.augment else 0
        return self._order.pick(epoch, np.array([index]), np.array([valid]))

    def __call__(self, at: Addresses, picks: Picks) -> Batch:
        batch = self._make(at, picks)
        return self._destination.send({key: value[0, ...] for key, value in batch.items()})

    def __reduce__(self) -> tuple[Any, ...]:
        return SampleMaker, self._arguments
