"""Read one epoch through webdataset, shared among ranks and DataLoader workers.

webdataset's own splitters deal out whole shards, so ranks get unequal numbers of batches and
DistributedDataParallel hangs. Here the shards are laid end to end and cut into equal ranges.
"""

import io
import random
import sys
import tarfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import webdataset
from webdataset.tariterators import group_by_keys, tar_file_expander

from precomp.draws import random_bits
from precomp.loading.batches.maker import Batch
from precomp.loading.order.ranks import check_sharing
from precomp.loading.order.sampler import Order, view_of
from precomp.loading.split import OpenSplit
from precomp.store.disk.shard import damaged
from precomp_schemas.manifest import Shard

Sample = Mapping[str, Any]


@dataclass(frozen=True)
class EpochReader:
    """This is a pipeline's first stage. A call yields the calling worker's rows."""

    opened: OpenSplit
    order: Order
    epoch: int
    buffer: int
    check: Callable[[Sample], Any]
    make: Callable[[Any, int, bool], Batch]
    """This takes what `check` returned, a row's key, and whether the row is valid."""

    def __call__(self) -> Iterator[Batch]:
        order, (worker, workers) = self.order, _worker()
        check_sharing(order.world_size, detected=False)
        each, extra = divmod(order.length, order.world_size)
        first, count = order.rank * each + min(order.rank, extra), each + (order.rank < extra)
        # Workers split the rows alike on every rank, so that the ranks' batches have equal sizes.
        start, stop = (order.rows_left(0) * n // workers for n in (worker, worker + 1))
        with self.opened.reporting_rebuilds():
            samples = self._samples(first + start, first + min(stop, count))
            if order.shuffle:
                draws = random.Random(f"{order.seed} {self.epoch} {order.rank} {worker}")
                samples = webdataset.shuffle(self.buffer, self.buffer, draws)(samples)
            for sample in samples:
                yield self._row(*sample, True)
            if start <= count < stop:
                yield from (self._row(*sample, False) for sample in self._samples(0, 1))

    def _row(self, checked: Any, key: int, name: str, valid: bool) -> Batch:
        """Keep the sample's name, which webdataset's later stages expect."""
        return self.make(checked, key, valid) | {"__key__": name}

    def _samples(self, start: int, stop: int) -> Iterator[tuple[Any, int, str]]:
        """Yield a range of the epoch's rows: the encoded sample, the row's key, and its name."""
        shards = self.opened.split.by_view[view_of(self.epoch, self.order.views)]
        firsts, rows = np.cumsum([0, *(shard.samples for shard in shards)]), self.order.rows
        edges, turns = rows.index.searchsorted(firsts), np.arange(len(shards))
        if self.order.shuffle:
            turns = np.argsort(random_bits(len(shards), "shards", self.order.seed, self.epoch))
        for n in turns.tolist():
            count = int(edges[n + 1] - edges[n])
            part = slice(edges[n] + max(start, 0), edges[n] + min(max(stop, 0), count))
            start, stop = start - count, stop - count
            if numbers := (rows.index[part] - firsts[n]).tolist():
                samples = self._read(shards[n], range(numbers[0], numbers[-1] + 1))
                keys = iter(rows.keys[part].tolist())
                for sample, windows in zip(samples, Counter(numbers).values(), strict=True):
                    checked = self.check(sample)
                    yield from ((checked, key, sample["__key__"]) for key in islice(keys, windows))

    def _read(self, shard: Shard, rows: range) -> Iterator[Sample]:
        path, count = self.opened.root / shard.files[0].path, 0
        try:
            with (
                path.open("rb") if isinstance(path, Path) else io.BytesIO(path.read_bytes()) as tar
            ):
                samples = group_by_keys(tar_file_expander([{"url": str(path), "stream": tar}]))
                for sample in islice(samples, rows.start, rows.stop):
                    count += 1
                    yield sample
        except (OSError, tarfile.TarError) as error:
            cause = getattr(error, "strerror", None) or "it is not a whole tar file"
            raise damaged(str(path), f"cannot be read ({cause})") from error
        if count < len(rows):
            raise damaged(str(path), f"ends before its {shard.samples:,} samples do")


def make_pipeline(reader: EpochReader) -> Any:
    return webdataset.FluidWrapper(reader)


def _worker() -> tuple[int, int]:
    """Return this DataLoader worker's number, and the count of workers."""
    data = sys.modules.get("torch.utils.data")
    info = data and data.get_worker_info()
    return (info.id, info.num_workers) if info else (0, 1)
