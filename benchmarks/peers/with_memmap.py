"""This contender is np.memmap in a DataLoader."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np

from benchmarks.peers.dataloader import Fill, load
from benchmarks.peers.job import BATCH, Array, Batch, Entry, Records, shuffled
from benchmarks.peers.kernels import Cropper


def write(records: Records, folder: Path) -> None:
    with (folder / "records.bin").open("wb") as file:
        ends = np.cumsum([0, *(file.write(records[n]) for n in range(len(records)))])
    np.save(folder / "spans.npy", np.stack([ends[:-1], ends[1:]], axis=1))


def mapped(folder: Path) -> Array:
    return np.asarray(np.memmap(folder / "records.bin", np.uint8, "r"))


def batch_spans(folder: Path, worker: int = 0, workers: int = 1) -> Iterator[Array]:
    """Yield where each batch's records start and end, epoch after epoch."""
    spans = np.load(folder / "spans.npy")
    for epoch in count():
        yield from spans[shuffled(len(spans), epoch)].reshape(-1, BATCH, 2)[worker::workers]


def batches(entry: Entry) -> Iterator[Batch]:
    cropper = Cropper(entry)

    def start(worker: int, workers: int) -> Fill:
        data, spans = mapped(entry.folder), batch_spans(entry.folder, worker, workers)
        return lambda *batch: cropper.from_map(data, next(spans), *batch)

    return load(cropper.stored, entry.parallel, start)
