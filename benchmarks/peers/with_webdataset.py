"""Stock webdataset runs with one member a sample, no decoder and a small shuffle buffer."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import webdataset

from benchmarks.peers.dataloader import Fill, load
from benchmarks.peers.job import Batch, Entry, Records
from benchmarks.peers.kernels import Cropper

_SHARDS = 16
_SHUFFLE = 100


def write(records: Records, folder: Path) -> None:
    most = -(-len(records) // _SHARDS)
    with webdataset.ShardWriter(str(folder / "%03d.tar"), maxcount=most, verbose=0) as writer:
        for n in range(len(records)):
            writer.write({"__key__": f"{n:09d}", "bin": records[n]})


def batches(entry: Entry) -> Iterator[Batch]:
    cropper, shards = Cropper(entry), sorted(map(str, entry.folder.glob("*.tar")))
    dataset = webdataset.WebDataset(shards, shardshuffle=_SHARDS).shuffle(_SHUFFLE).repeat()

    def start(worker: int, workers: int) -> Fill:
        return partial(cropper.from_records, (sample["bin"] for sample in dataset))

    return load(cropper.stored, entry.parallel, start)
