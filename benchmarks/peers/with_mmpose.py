"""These are mmpose's top-down pipelines, with only the steps that the recipe also has."""

import sys
import warnings
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import cv2
import torch

from benchmarks.peers.job import Batch, endless_batches

_HEATMAPS = {"type": "MSRAHeatmap", "input_size": (192, 256), "heatmap_size": (48, 64), "sigma": 2}
_CODECS: dict[str, dict[str, Any]] = {
    "hrnet": _HEATMAPS,
    "topdown": _HEATMAPS | {"unbiased": True},
    "hourglass": _HEATMAPS | {"input_size": (256, 256), "heatmap_size": (64, 64), "sigma": 1},
    "rtmpose": {
        "type": "SimCCLabel",
        "input_size": (192, 256),
        "sigma": (4.9, 5.66),
        "normalize": False,
    },
}


def batches(entry: tuple[str, Path]) -> Iterator[Batch]:
    recipe, folder = entry
    # mmpose imports a fork of pycocotools whose wheels do not load with NumPy 2.
    for module in ("", ".coco", ".cocoeval", ".mask"):
        sys.modules[f"xtcocotools{module}"] = import_module(f"pycocotools{module}")
    from mmengine.registry import init_default_scope
    from mmpose.datasets import CocoDataset

    warnings.filterwarnings("ignore", "The metainfo config file")
    cv2.setNumThreads(0)
    init_default_scope("mmpose")
    codec = _CODECS[recipe]
    steps = [
        {"type": "LoadImage"},
        {"type": "GetBBoxCenterScale"},
        {"type": "RandomFlip", "direction": "horizontal"},
        *[{"type": "RandomHalfBody"}] * (recipe in ("hrnet", "rtmpose")),
        {"type": "RandomBBoxTransform"},
        {"type": "TopdownAffine", "input_size": codec["input_size"]},
        {"type": "GenerateTarget", "encoder": codec},
        {"type": "PackPoseInputs"},
    ]
    images = {"img": str(folder / "pose/images")}
    dataset = CocoDataset(str(folder / "people.json"), data_prefix=images, pipeline=steps)
    for numbers in endless_batches(len(dataset)):
        yield torch.tensor(numbers), torch.stack([dataset[n]["inputs"] for n in numbers])
