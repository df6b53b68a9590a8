"""FFCV crops and resizes raw photos with its own decoder, in one thread."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from ffcv.fields import IntField, RGBImageField
from ffcv.fields.decoders import IntDecoder, RandomResizedCropRGBImageDecoder
from ffcv.loader import Loader, OrderOption
from ffcv.writer import DatasetWriter
from PIL import Image

from benchmarks.peers.job import Batch, shuffled


def batches(folder: Path) -> Iterator[Batch]:
    """Read over 1 GB of raw pixels, which are written on first use. The flip is left out."""
    files, path = sorted(folder.glob("train/*/*"))[:1400], folder / "raw.beton"

    class Photos:
        def __len__(self) -> int:
            return len(files)

        def __getitem__(self, n: int) -> tuple[int, Any]:
            return n, Image.open(files[n]).convert("RGB")

    if not path.exists():
        fields = {"number": IntField(), "image": RGBImageField("raw")}
        DatasetWriter(f"{path}.part", fields, num_workers=1).from_indexed_dataset(Photos())
        Path(f"{path}.part").rename(path)
    pipelines = {"number": [IntDecoder()], "image": [RandomResizedCropRGBImageDecoder((224, 224))]}
    epochs = [n for epoch in range(20) for n in shuffled(len(files), epoch).tolist()]
    order = {"order": OrderOption.SEQUENTIAL, "indices": epochs}
    loader = Loader(str(path), 32, num_workers=1, os_cache=True, pipelines=pipelines, **order)
    while True:
        yield from ((torch.tensor(numbers[:, 0]), images) for numbers, images in loader)
