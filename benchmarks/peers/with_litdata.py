"""This contender is litdata's StreamingDataset on local, uncompressed chunks."""

from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

from litdata import StreamingDataset
from litdata.streaming.cache import Cache

from benchmarks.peers.dataloader import Fill, load
from benchmarks.peers.job import Batch, Entry, Records
from benchmarks.peers.kernels import Cropper


def write(records: Records, folder: Path) -> None:
    cache = Cache(str(folder), chunk_bytes="64MB")
    for n in range(len(records)):
        cache[n] = records[n]
    cache.done()
    cache.merge()


def batches(entry: Entry) -> Iterator[Batch]:
    cropper = Cropper(entry)
    dataset = StreamingDataset(str(entry.folder), shuffle=True, batch_decode=0)

    def start(worker: int, workers: int) -> Fill:
        return partial(cropper.from_records, (record for _ in count() for record in dataset))

    return load(cropper.stored, entry.parallel, start)
