"""This part times YOLOv2's post-processing against torch with a Python loop for NMS."""

import time
from collections.abc import Callable, Iterator

import numpy as np
import torch

from benchmarks.part import Row, Setup
from precomp.targets import yolo

ANCHORS = (
    (1.3221, 1.73145),
    (3.19275, 4.00944),
    (5.05587, 8.09892),
    (9.47112, 4.84053),
    (11.2364, 10.0071),
)
CONF, NMS = 0.14, 0.5


def random_output() -> torch.Tensor:
    return torch.randn(16, 125, 9, 9, generator=torch.Generator().manual_seed(0))


def torch_decode(output: torch.Tensor) -> list[torch.Tensor]:
    """Decode with whole-batch tensor operations, and run NMS as a loop over an IoU matrix."""
    images, _, height, width = output.shape
    slots = output.view(images, len(ANCHORS), -1, height, width)
    anchors = torch.tensor(ANCHORS)[:, :, None, None]
    shares, labels = slots[:, :, 5:].softmax(2).max(2)
    columns = [
        (slots[:, :, 0].sigmoid() + torch.arange(width)) / width,
        (slots[:, :, 1].sigmoid() + torch.arange(height)[:, None]) / height,
        slots[:, :, 2].exp() * anchors[:, 0] / width,
        slots[:, :, 3].exp() * anchors[:, 1] / height,
        slots[:, :, 4].sigmoid() * shares,
        labels.float(),
    ]
    found = []
    for boxes in torch.stack(columns, dim=-1).view(images, -1, 6):
        boxes = boxes[boxes[:, 4] > CONF]
        boxes = boxes[boxes[:, 4].argsort(descending=True, stable=True)]
        low, high = boxes[:, :2] - boxes[:, 2:4] / 2, boxes[:, :2] + boxes[:, 2:4] / 2
        sides = torch.minimum(high[:, None], high) - torch.maximum(low[:, None], low)
        shared, areas = sides.clamp(min=0).prod(2), boxes[:, 2] * boxes[:, 3]
        overlap = shared / (areas[:, None] + areas - shared) > NMS
        rivals = overlap & (boxes[:, None, 5] == boxes[:, 5])
        dropped, kept = torch.zeros(len(boxes), dtype=torch.bool), []
        for n in range(len(boxes)):
            if not dropped[n]:
                kept.append(n)
                dropped |= rivals[n]
        low, high = low[kept].clamp(0, 1), high[kept].clamp(0, 1)
        found.append(torch.cat([(low + high) / 2, high - low, boxes[kept, 4:]], dim=1))
    return found


def run(setup: Setup) -> Iterator[Row]:
    ours, theirs = decode_seconds(setup.scaled(50))
    measured = f"{theirs * 1e3:.1f} and {ours * 1e3:.2f} ms a batch"
    yield Row("torch's post-processing over ours", measured, theirs / ours, at_least=10)


def decode_seconds(rounds: int = 50) -> tuple[float, float]:
    """Return the best time for a batch in precomp and in torch, each on one thread."""
    output = random_output()
    for ours, theirs in zip(yolo.decode(output, ANCHORS), torch_decode(output), strict=True):
        np.testing.assert_allclose(ours, theirs.numpy(), atol=1e-5)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return (
            _best(lambda: yolo.decode(output, ANCHORS, CONF, NMS), rounds),
            _best(lambda: torch_decode(output), rounds),
        )
    finally:
        torch.set_num_threads(threads)


def _best(work: Callable[[], object], rounds: int) -> float:
    seconds = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return min(seconds)
