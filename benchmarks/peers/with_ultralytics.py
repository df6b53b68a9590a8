"""This is Ultralytics' own dataset with its default settings, in one process and one thread."""

import os
from collections.abc import Iterator
from pathlib import Path

import cv2
import torch

from benchmarks.peers.job import Batch, endless_batches

_FLIP = [0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15]


def batches(entry: tuple[str, Path, bool | str]) -> Iterator[Batch]:
    """Yield each batch's sample numbers, the row of each of its boxes, and the boxes."""
    task, folder, cache = entry
    os.environ.update(YOLO_OFFLINE="1", YOLO_CONFIG_DIR=str(folder), YOLO_VERBOSE="0")
    from ultralytics.cfg import get_cfg
    from ultralytics.data import build_yolo_dataset

    cv2.setNumThreads(0)
    settings = get_cfg(overrides={"task": task, "imgsz": 640, "cache": cache})
    names = dict(enumerate(map(str, range(int((folder / "classes").read_text())))))
    data = {"names": names, "nc": len(names), "channels": 3}
    if task == "pose":
        data |= {"kpt_shape": [len(_FLIP), 3], "flip_idx": _FLIP}
    dataset = build_yolo_dataset(settings, str(folder / task / "images"), 16, data)
    for numbers in endless_batches(len(dataset)):
        batch = dataset.collate_fn([dataset[n] for n in numbers])
        yield torch.tensor(numbers), batch["batch_idx"], batch["bboxes"]
