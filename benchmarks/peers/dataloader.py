"""This is torch's DataLoader at its cheapest, with batches written in place into reused memory."""

import math
import mmap
from collections.abc import Callable, Iterator
from itertools import cycle

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from benchmarks.peers.job import BATCH, Array, Batch, Stored

Fill = Callable[[Array, Array, Array], None]
"""Such a function writes the next batch's numbers, pixels and maps."""

_PREFETCH = 2


def empty_batch(job: Stored, shared: bool = False) -> tuple[Array, Array, Array]:
    def array(shape: tuple[int, ...], dtype: str) -> Array:
        if not shared:
            return np.empty((BATCH, *shape), dtype)
        memory = mmap.mmap(-1, BATCH * math.prod(shape) * np.dtype(dtype).itemsize)
        return np.frombuffer(memory, dtype).reshape(BATCH, *shape)

    return array((), "i8"), array(job.shapes[0], "u1"), array(job.shapes[1], "f4")


class _Slots(IterableDataset[int]):
    """This dataset yields only the slot that it has filled, so nothing is pickled or collated."""

    def __init__(self, job: Stored, workers: int, start: Callable[[int, int], Fill]) -> None:
        self._start = start
        count = (_PREFETCH + 1) * workers or 1
        self.slots = [empty_batch(job, shared=workers > 0) for _ in range(count)]

    def __iter__(self) -> Iterator[int]:
        info = get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        fill = self._start(worker, workers)
        for slot in cycle(range(worker, len(self.slots), workers)):
            fill(*self.slots[slot])
            yield slot


def load(job: Stored, parallel: int, start: Callable[[int, int], Fill]) -> Iterator[Batch]:
    """Yield batches. Each worker calls `start(worker, workers)`, and `parallel=1` starts none."""
    workers = parallel if parallel > 1 else 0
    dataset = _Slots(job, workers, start)
    ahead = _PREFETCH if workers else None
    for slot in DataLoader(dataset, batch_size=None, num_workers=workers, prefetch_factor=ahead):
        yield tuple(map(torch.from_numpy, dataset.slots[slot]))
