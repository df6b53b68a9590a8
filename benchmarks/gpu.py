"""Time batches onto a device, beside a stock DataLoader: `make bench-gpu`.

Both loaders scale, shift and flip single images with their boxes, at 640x640. The stock one decodes
JPEG files in worker processes. precomp is also timed on mosaics, instance masks and pose maps.
The data is the demo's stick figures unless `--src` names a dataset, so no network is needed.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np
import torch

from benchmarks.workload import make_workload, read_training
from precomp import Loader, normalize
from precomp.kernels.cores import usable_cores
from precomp.loading.batches.device import Device
from precomp.sources.record import Record
from precomp.text.formatting import size_text

SIDE = 640
_VARIANTS: dict[str, dict[str, dict[str, Any]]] = {
    "detect": {"`detect`, the same work": {"crop": {"mosaic": 0}}, "`detect`": {}},
    "instances": {"`instances`": {}},
    "openpose": {"`openpose`": {}},
}
Batches = Callable[[], Iterable[dict[str, Any]]]


class Photos(torch.utils.data.Dataset[dict[str, Any]]):
    """This is the usual dataset: it decodes and warps a photo for each sample."""

    def __init__(self, records: list[Record]) -> None:
        self.records = records
        self.rows = max(len(each.boxes) for each in records if each.boxes is not None)

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> dict[str, Any]:
        record, (zoom, across, down, flip) = self.records[index], torch.rand(4).tolist()
        photo = cv2.imread(record.path, cv2.IMREAD_COLOR_RGB)
        assert photo is not None and record.boxes is not None
        scale = SIDE / max(photo.shape) * (0.5 + zoom) * np.array([1 if flip < 0.5 else -1, 1])
        shift = SIDE * (0.4 + 0.2 * np.array([across, down])) - scale * photo.shape[1::-1] / 2
        matrix = np.column_stack([np.diag(scale), shift])
        image = cv2.warpAffine(photo, matrix, (SIDE, SIDE), borderValue=(114, 114, 114))
        corners = np.sort(record.boxes[:, :4].reshape(-1, 2, 2) * scale + shift, axis=1)
        boxes = np.full((self.rows, 5), -1, np.float32)
        boxes[: len(corners)] = np.c_[corners.reshape(-1, 4).clip(0, SIDE), record.boxes[:, 4]]
        return {"image": image.transpose(2, 0, 1).copy(), "boxes": boxes}


def _stock(records: list[Record], batch_size: int, device: torch.device) -> Batches:
    loader = torch.utils.data.DataLoader(
        Photos(records),
        batch_size,
        shuffle=True,
        num_workers=usable_cores(),
        pin_memory=device.type == "cuda",
        persistent_workers=True,
        worker_init_fn=lambda _: cv2.setNumThreads(0),
        multiprocessing_context="fork",
    )
    return lambda: (
        {key: value.to(device, non_blocking=True, copy=True) for key, value in batch.items()}
        for batch in loader
    )


def _training_step(device: torch.device) -> Callable[[dict[str, Any]], None]:
    """Return one step of a network of five strided convolutions."""
    widths = 3, 16, 32, 64, 128, 256
    layers = [
        layer
        for before, after in pairwise(widths)
        for layer in (torch.nn.Conv2d(before, after, 3, 2, 1), torch.nn.ReLU())
    ]
    network = torch.nn.Sequential(*layers).to(device)
    optimizer = torch.optim.SGD(network.parameters(), 1e-4)

    def step(batch: dict[str, Any]) -> None:
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            loss = network(normalize(batch["image"])).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return step


def _endless(batches: Batches) -> Iterator[dict[str, Any]]:
    while True:
        yield from batches()


def _rate(stream: Iterator[Any], step: Callable[[Any], object], seconds: float) -> float:
    """Return samples a second, counting the time that the device needs to finish."""
    module = torch.get_device_module((first := next(stream))["image"].device)
    step(first)
    module.synchronize()
    samples, start = 0, time.perf_counter()
    while time.perf_counter() - start < seconds:
        step(batch := next(stream))
        samples += len(batch["image"])
    module.synchronize()
    return samples / (time.perf_counter() - start)


def _row(name: str, batches: Batches, sent: float, device: torch.device, seconds: float) -> str:
    stream, step = _endless(batches), _training_step(device)
    _rate(stream, step, seconds / 4)  # Starts the workers, and loads the kernels.
    alone, fed = _rate(stream, len, seconds), _rate(stream, step, seconds)
    batch = next(stream)
    unfed = _rate(_endless(lambda: [batch]), step, seconds)
    waiting = max(0, 1 - fed / unfed)
    return f"| {name} | {alone:,.0f} | {size_text(sent)} | {fed:,.0f} | {waiting:.0%} |"


def _bytes_sent(make: Callable[[], Loader]) -> float:
    """Return the bytes a sample that an epoch copies to the device, where maps travel sparse."""
    sizes, copy = [], Device._copy

    def counted(self: Device, array: Any) -> Any:
        sizes.append((array.nbytes, len(array) if array.shape[1:] == (2, 3) else 0))
        return copy(self, array)

    with patch.object(Device, "_copy", counted), make() as loader:
        for _ in loader:
            pass
    # Batches are made ahead, so samples are counted as they are sent, by their `to_source`.
    size, samples = np.sum(sizes or [(0, 1)], axis=0)
    return float(size / samples)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--src", type=Path, help="a dataset in COCO's layout")
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--images", type=int, default=4096)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=8, help="for each measurement")
    options = parser.parse_args()
    device, batch_size, seconds = options.device, options.batch_size, options.seconds
    if device.type == "cuda" and not torch.cuda.is_available():
        parser.error("torch finds no GPU. --device cpu tries the benchmark without one.")
    print(f"{torch.cuda.get_device_name(device) if device.type == 'cuda' else device}, ", end="")
    print(f"{usable_cores()} cores, batches of {batch_size}\n")
    print("| loader | samples/s | sent a sample | samples/s while training | the network waits |")
    print("|---" * 5 + "|")
    for recipe, variants in _VARIANTS.items():
        with tempfile.TemporaryDirectory() as scratch:
            workload = make_workload(options.src, options.images, Path(scratch), recipe)
            shards = workload.build(
                Path(scratch, "shards"), image="packed", views=None if recipe != "openpose" else 1
            )
            if recipe == "detect":
                records = (
                    read_training(workload.annotations, workload.root, recipe)
                    .splits["train"]
                    .records
                )
                sent = sum(value.nbytes for value in Photos(records)[0].values())
                print(
                    _row(
                        "stock DataLoader",
                        _stock(records, batch_size, device),
                        sent,
                        device,
                        seconds,
                    )
                )
            for name, settings in variants.items():
                make = partial(Loader, shards, "train", batch_size, device=device, **settings)
                with make() as loader:
                    print(
                        _row(name, loader.__iter__, _bytes_sent(make), device, seconds), flush=True
                    )


if __name__ == "__main__":
    main()
