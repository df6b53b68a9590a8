"""These are torchvision's reference pipelines, in one process and one thread."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torchvision import datasets, tv_tensors
from torchvision.transforms import v2

from benchmarks.peers.job import Batch, endless_batches


def batches(entry: tuple[str, Path]) -> Iterator[Batch]:
    name, folder = entry
    return {"jitter": _jitter, "classify": _classify}[name](folder)


def _jitter(folder: Path) -> Iterator[Batch]:
    """Follow the "lsj" preset of torchvision's detection reference, and leave the pixels bytes."""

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
    for numbers in endless_batches(len(dataset), 2):
        yield torch.tensor(numbers), torch.stack([dataset[n][0] for n in numbers])


def _classify(folder: Path) -> Iterator[Batch]:
    steps = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.PILToTensor()]
    dataset = datasets.ImageFolder(folder / "train", v2.Compose(steps))
    for numbers in endless_batches(len(dataset)):
        yield torch.tensor(numbers), torch.stack([dataset[n][0] for n in numbers])
