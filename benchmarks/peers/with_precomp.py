"""precomp runs as users get it: with checksums, every key, and batches that the caller owns."""

from collections.abc import Iterator
from itertools import count

from benchmarks.peers.job import BATCH, Batch, Entry
from precomp import Loader
from precomp.loading.order.sampler import view_of


def batches(entry: Entry) -> Iterator[Batch]:
    with Loader(entry.folder, batch_size=BATCH, threads=entry.parallel) as loader:
        for epoch in count():
            first = view_of(epoch, loader.info["views"]) * loader.num_samples
            for batch in loader:
                maps = batch["heatmaps"], batch["pafs"], batch["loss_mask"]
                yield batch["index"] + first, batch["image"], *maps
