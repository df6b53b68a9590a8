"""FFCV runs one custom decoder, which goes from its memory map straight into its batches."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ffcv.fields import BytesField
from ffcv.libffcv import imdecode
from ffcv.loader import Loader, OrderOption
from ffcv.pipeline import PipelineSpec
from ffcv.pipeline.allocation_query import AllocationQuery
from ffcv.pipeline.compiler import Compiler
from ffcv.pipeline.operation import Operation
from ffcv.writer import DatasetWriter

from benchmarks.peers.job import BATCH, Array, Batch, Entry, Records, shuffled
from benchmarks.peers.kernels import Cropper, pixel_bytes, place

_FILE = "records.beton"
_PASS = 120_000
"""FFCV takes fresh memory for each pass, so it is given passes as long as COCO's."""


class _Rows:
    def __init__(self, records: Records) -> None:
        self._records = records

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, number: int) -> tuple[Array]:
        return (np.frombuffer(self._records[number], np.uint8),)


def write(records: Records, folder: Path) -> None:
    # A record cannot span two pages, so large pages waste least.
    writer = DatasetWriter(str(folder / _FILE), {"record": BytesField()}, 32 << 20, num_workers=1)
    writer.from_indexed_dataset(_Rows(records))


class _Decoder(Operation):  # type: ignore[misc]
    def __init__(self, cropper: Cropper) -> None:
        super().__init__()
        self._cropper = cropper

    def declare_state_and_memory(self, state: Any) -> Any:
        pixels, maps = self._cropper.stored.shapes
        wanted = ((), "i8"), (pixels, "u1"), (maps, "f4")
        queries = tuple(AllocationQuery(shape, np.dtype(dtype)) for shape, dtype in wanted)
        return replace(state, jit_mode=True, shape=pixels, dtype=np.dtype("u1")), queries

    def generate_code(self) -> Any:
        read, each = self.memory_read, Compiler.get_iterator()
        decode_jpeg = Compiler.compile(imdecode)
        canvas, stride, dense, fill, channels, signs = self._cropper.rule
        side = self._cropper.decoded_shape[0]

        # Numba's parallel loops cannot hold constant arrays, and lose stores into a tuple's arrays.
        def decode_one(record: Array, n: int, numbers: Array, images: Array, maps: Array) -> None:
            decoded = np.empty((side, side, 3), np.uint8)
            if side:
                jpeg = pixel_bytes(record)
                decode_jpeg(jpeg, decoded, side, side, side, side, 0, 0, 1, 1, False, False)
            rule = canvas, stride, dense, fill, channels, signs
            numbers[n] = place(record, decoded, rule, images[n], maps[n])

        one = Compiler.compile(decode_one)

        def decode(indices: Array, batch: Batch, metadata: Array, storage: Any) -> Batch:
            numbers, images, maps = batch
            for n in each(len(indices)):
                one(read(metadata[indices[n]]["ptr"], storage), n, numbers, images, maps)
            return batch

        decode.is_parallel = True  # type: ignore[attr-defined]
        return decode


def batches(entry: Entry) -> Iterator[Batch]:
    cropper = Cropper(entry)
    samples = len(cropper.stored)
    loader = Loader(
        str(entry.folder / _FILE),
        BATCH,
        num_workers=entry.parallel,
        os_cache=True,
        order=OrderOption.SEQUENTIAL,
        indices=np.concatenate([shuffled(samples, n) for n in range(-(-_PASS // samples))]),
        pipelines={"record": PipelineSpec("record", decoder=_Decoder(cropper))},
        batches_ahead=1,
    )
    while True:
        for (batch,) in loader:
            yield tuple(map(torch.from_numpy, batch))
