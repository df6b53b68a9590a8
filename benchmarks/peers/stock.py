"""These are the stock pipelines of today's trainers, each in one process and one thread.

`batches` yields each batch's sample numbers and then its arrays. Ultralytics' yield their boxes.
"""

import os
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

Batches = Iterator[tuple[Any, ...]]

_BATCH = 8


def batches(entry: tuple[str, Path]) -> Batches:
    name, folder = entry
    cv2.setNumThreads(0)
    pipelines: dict[str, Callable[[], Batches]] = {
        "detect": lambda: _ultralytics(folder, "detect", cache=False),
        "detect, cached": lambda: _ultralytics(folder, "detect", cache="ram"),
        "segment": lambda: _ultralytics(folder, "segment", cache=False),
        "jitter": lambda: _jitter(folder),
        "cityscapes": lambda: _cityscapes(folder),
        "classify": lambda: _classify(folder),
        "ffcv": lambda: _ffcv(folder),
    }
    return pipelines[name]()


def _shuffled(count: int, batch: int = _BATCH) -> Iterator[list[int]]:
    while True:
        order = random.sample(range(count), count)
        yield from (order[at : at + batch] for at in range(0, count, batch))


def _ultralytics(folder: Path, task: str, cache: bool | str) -> Batches:
    os.environ.update(YOLO_OFFLINE="1", YOLO_CONFIG_DIR=str(folder), YOLO_VERBOSE="0")
    from ultralytics.cfg import get_cfg
    from ultralytics.data import build_yolo_dataset

    settings = get_cfg(overrides={"task": task, "imgsz": 640, "cache": cache})
    names = dict(enumerate(map(str, range(int((folder / "classes").read_text())))))
    data = {"names": names, "nc": len(names), "channels": 3}
    dataset = build_yolo_dataset(settings, str(folder / task / "images"), 16, data)
    for numbers in _shuffled(len(dataset)):
        batch = dataset.collate_fn([dataset[n] for n in numbers])
        yield torch.tensor(numbers), batch["batch_idx"], batch["bboxes"]


def _jitter(folder: Path) -> Batches:
    """Follow the "lsj" preset of torchvision's detection reference, and leave the pixels bytes."""
    from torchvision import datasets, tv_tensors
    from torchvision.transforms import v2

    class FixedSize(v2.Transform):  # type: ignore[misc]
        """Crop what is larger than the output at random, and pad the rest at the far sides."""

        def forward(self, image: Any, target: Any) -> Any:
            height, width = (min(side, 1024) for side in image.shape[1:])
            fill = {tv_tensors.Image: 114, "others": 0}
            pad = v2.Pad([0, 0, 1024 - width, 1024 - height], fill=fill)
            return pad(*v2.RandomCrop((height, width))(image, target))

    steps = [v2.ToImage(), v2.ScaleJitter((1024, 1024), antialias=True), FixedSize()]
    transforms = v2.Compose([*steps, v2.RandomHorizontalFlip(), v2.SanitizeBoundingBoxes()])
    coco = datasets.CocoDetection(
        folder / "detect/images", folder / "coco.json", None, None, transforms
    )
    dataset = datasets.wrap_dataset_for_transforms_v2(coco, ("boxes", "labels", "masks"))
    for numbers in _shuffled(len(dataset), 2):
        yield torch.tensor(numbers), torch.stack([dataset[n][0] for n in numbers])


def _cityscapes(folder: Path) -> Batches:
    """Scale by 0.5 to 2, crop 1024x512 and flip, in the order of mmsegmentation's pipeline."""
    files = sorted((folder / "train/images").iterdir())

    def sample(file: Path) -> tuple[Any, Any]:
        scale, way = random.uniform(0.5, 2), random.choice((1, -1))
        photo = cv2.imread(str(file), cv2.IMREAD_COLOR_RGB)
        ids = cv2.imread(str(folder / "train/masks" / file.name), cv2.IMREAD_GRAYSCALE)
        assert photo is not None and ids is not None
        photo = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_LINEAR)
        ids = cv2.resize(ids, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST)
        top, left = random.randint(0, len(ids) - 512), random.randint(0, ids.shape[1] - 1024)
        window = np.s_[top : top + 512, left : left + 1024]
        return photo[window][:, ::way].transpose(2, 0, 1), ids[window][:, ::way]

    for numbers in _shuffled(len(files), 2):
        photos, labels = zip(*(sample(files[n]) for n in numbers), strict=True)
        yield torch.tensor(numbers), *map(torch.from_numpy, (np.stack(photos), np.stack(labels)))


def _classify(folder: Path) -> Batches:
    from torchvision import datasets
    from torchvision.transforms import v2

    steps = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.PILToTensor()]
    dataset = datasets.ImageFolder(folder / "train", v2.Compose(steps))
    for numbers in _shuffled(len(dataset)):
        yield torch.tensor(numbers), torch.stack([dataset[n][0] for n in numbers])


def _ffcv(folder: Path) -> Batches:
    """Read over 1 GB of raw pixels, which are written on first use. The flip is left out."""
    from ffcv.fields import IntField, RGBImageField
    from ffcv.fields.decoders import IntDecoder, RandomResizedCropRGBImageDecoder
    from ffcv.loader import Loader, OrderOption
    from ffcv.writer import DatasetWriter
    from PIL import Image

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
    order = {"order": OrderOption.RANDOM, "indices": list(range(len(files))) * 20}
    loader = Loader(str(path), 32, num_workers=1, os_cache=True, pipelines=pipelines, **order)
    while True:
        yield from ((torch.tensor(numbers[:, 0]), images) for numbers, images in loader)
