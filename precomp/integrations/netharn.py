"""This module gives netharn's `YoloHarn` its datasets and loaders."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from precomp.errors import UsageError
from precomp.loading.loader import Loader
from precomp.loading.split import Place

__all__ = ["YoloLoader"]


@dataclass
class _Dataset(Dataset[Any]):
    samples: int
    label_names: tuple[str, ...]
    input_id: str
    """netharn starts a new run when this changes."""
    letterbox: Any

    @property
    def num_classes(self) -> int:
        return len(self.label_names)

    def __len__(self) -> int:
        return self.samples


class YoloLoader(DataLoader[Any]):
    """This loader yields `(inputs, labels)` as netharn's `YoloVOCDataset.make_loader` does.

    It is a `DataLoader` because netharn accepts nothing else, and starts no worker. `letterbox` is
    netharn's `Resize`, which its harness reads from `dataset`. Other keywords go to
    `precomp.Loader`, which is kept as `loader`.
    """

    def __init__(
        self,
        path: Place,
        split: str = "train",
        batch_size: int = 16,
        *,
        letterbox: Any = None,
        **options: Any,
    ) -> None:
        self.loader = loader = Loader(path, split, batch_size, tensors="torch", **options)
        if "boxes" not in loader.info["fields"]:
            raise UsageError(f"{path} has no boxes. Build it with --recipe yolov2.")
        names = tuple(each["name"] for each in loader.info["classes"])
        identity = f"precomp_{split}_{loader.state_dict()['dataset']}"
        super().__init__(_Dataset(loader.num_samples, names, identity, letterbox), batch_size)
        self._source_size = cache(lambda index: loader.source(index)["size"])

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[tuple[Tensor, dict[str, Tensor]]]:  # type: ignore[override]
        for batch in self.loader:
            image, index = batch["image"], batch["index"]
            targets, weights = _targets(batch)
            labels = {
                "targets": targets,
                "gt_weights": weights,
                "orig_sizes": index.new_tensor([self._source_size(n) for n in index.tolist()]),
                "indices": index,
                "bg_weights": weights.new_ones(len(index), 1),
            }
            yield image.float().div_(255), labels


def _targets(batch: dict[str, Any]) -> tuple[Tensor, Tensor]:
    """Return `(B, N, 5)` rows of `class, cx, cy, w, h` in 0..1, and `(B, N)` weights.

    Difficult boxes have no weight. Unused rows are -1, and come last, as netharn's loss needs.
    """
    boxes, (height, width) = batch["boxes"], batch["image"].shape[-2:]
    weights = torch.ones_like(boxes[..., 0])
    if "ignore_boxes" in batch:
        boxes = torch.cat([boxes, batch["ignore_boxes"]], dim=1)
        weights = torch.cat([weights, torch.zeros_like(batch["ignore_boxes"][..., 0])], dim=1)
    size = boxes.new_tensor([width, height])
    low, high, classes = boxes[..., :2] / size, boxes[..., 2:4] / size, boxes[..., 4:]
    rows = torch.cat([classes, (low + high) / 2, high - low, weights[..., None]], dim=2)
    unused = classes < 0
    rows = rows.masked_fill(unused, -1).take_along_dim(unused.argsort(dim=1, stable=True), dim=1)
    return rows[..., :5].contiguous(), rows[..., 5].contiguous()
