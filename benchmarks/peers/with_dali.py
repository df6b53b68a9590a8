"""These are DALI's pipelines on the CPU, in one thread. Only what a crop shows is decoded."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from nvidia.dali import Pipeline, fn

from benchmarks.peers.job import Batch

_BATCH = 8


def batches(entry: tuple[str, Path]) -> Iterator[Batch]:
    """Yield sample numbers and pixels, which stay channels last."""
    name, folder = entry
    with Pipeline(_BATCH, num_threads=1, device_id=None, prefetch_queue_depth=1) as pipeline:
        pipeline.set_outputs(*{"classify": _classify, "detect": _detect}[name](folder))
    while True:
        numbers, images, *_ = pipeline.run()
        yield torch.tensor(numbers.as_array()).ravel(), torch.from_dlpack(images.as_tensor())


def _classify(folder: Path) -> tuple[Any, ...]:
    files = [str(file) for file in sorted(folder.glob("train/*/*"))]
    jpegs, numbers = fn.readers.file(files=files, shuffle_after_epoch=True)
    images = fn.resize(fn.decoders.image_random_crop(jpegs), size=(224, 224))
    return numbers, fn.flip(images, horizontal=fn.random.coin_flip())


def _detect(folder: Path) -> tuple[Any, ...]:
    """Crop around boxes as SSD does, resize to 640 and flip. `fn.hsv` would double the time."""
    jpegs, boxes, labels, numbers = fn.readers.coco(
        file_root=str(folder / "detect/images"),
        annotations_file=str(folder / "coco.json"),
        ratio=True,
        ltrb=True,
        image_ids=True,
        shuffle_after_epoch=True,
    )
    start, shape, boxes, labels = fn.random_bbox_crop(
        boxes, labels, aspect_ratio=(0.5, 2.0), scaling=(0.3, 1.0), bbox_layout="xyXY"
    )
    images = fn.resize(fn.decoders.image_slice(jpegs, start, shape), size=(640, 640))
    flip = fn.random.coin_flip()
    boxes = fn.bb_flip(boxes, ltrb=True, horizontal=flip)
    return numbers, fn.flip(images, horizontal=flip), boxes, labels
