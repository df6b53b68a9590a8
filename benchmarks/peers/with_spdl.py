"""SPDL has no format of its own, so its threads read the files of np.memmap."""

from collections.abc import Iterator

import torch
from spdl.pipeline import PipelineBuilder

from benchmarks.peers.dataloader import empty_batch
from benchmarks.peers.job import Array, Batch, Entry
from benchmarks.peers.kernels import Cropper
from benchmarks.peers.with_memmap import batch_spans, mapped


def batches(entry: Entry) -> Iterator[Batch]:
    cropper, data = Cropper(entry), mapped(entry.folder)
    spare: list[Batch] = []

    def fill(spans: Array) -> Batch:
        try:
            batch = spare.pop()
        except IndexError:
            batch = empty_batch(cropper.stored)
        cropper.from_map(data, spans, *batch)
        return batch

    pipeline = (
        PipelineBuilder()
        .add_source(batch_spans(entry.folder))
        .pipe(fill, concurrency=entry.parallel)
        .add_sink(2)
        .build(num_threads=entry.parallel, use_thread_output_queue=True)
    )
    with pipeline.auto_stop():
        for batch in pipeline:
            yield tuple(map(torch.from_numpy, batch))
            spare.append(batch)
