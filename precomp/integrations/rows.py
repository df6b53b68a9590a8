"""Other projects' models know nothing of padding rows and unused boxes, so these are taken out."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from precomp.errors import UsageError
from precomp.loading.loader import Loader

Batch = Mapping[str, Any]


def check_loader(loader: object, who: str) -> Loader:
    """Return `loader` if it is a Loader that gives images as channels-first tensors."""
    if not isinstance(loader, Loader):
        raise UsageError(f"{who} takes a precomp.Loader, not {type(loader).__name__}.")
    if loader.device is None or loader.info["layout"] != "nchw":
        raise UsageError(f'{who} needs a Loader with tensors="torch" and layout="nchw".')
    if "image" not in loader.info["fields"]:
        raise UsageError(f"{who} needs a Loader with the field image.")
    return loader


def real_rows(batch: Batch) -> int:
    """Return the number of rows before the padding row, which is always a batch's last."""
    return int(batch["valid"].sum())


def model_rows(batch: Batch) -> int:
    """Return how many rows the model gets.

    A rank that has only a padding row runs the model on it, since the other ranks wait for its
    gradients. That loss must be multiplied by 0.
    """
    return max(real_rows(batch), 1)


def used_boxes(boxes: Tensor) -> Tensor:
    """Return the numbers of those of an image's `(N, 5)` boxes that have a class and an area."""
    return ((boxes[:, 4] >= 0) & (boxes[:, 2:4] > boxes[:, :2]).all(dim=1)).nonzero()[:, 0]


def found_boxes(found: Mapping[str, Tensor], labels: Sequence[int]) -> Tensor:
    """Return a detector's `boxes`, `labels` and `scores` as `x1, y1, x2, y2, class, score` rows.

    `labels` has the model's label for each class. Other labels get the class -1, of unused rows.
    """
    same = found["labels"][:, None] == found["labels"].new_tensor(labels)
    classes = torch.where(same.any(dim=1), same.byte().argmax(dim=1), -1)
    return torch.column_stack([found["boxes"].float(), classes, found["scores"].float()])


def for_whole_batch(results: list[Any], batch: Batch) -> list[Any]:
    """Return a result for each row of the batch. The Evaluator skips the padding row's."""
    if len(results) != model_rows(batch):
        raise UsageError(
            f"There are outputs for {len(results)} images, and inputs(batch) gave "
            f"{model_rows(batch)}. Pass the batch that the outputs came from."
        )
    return results + results[-1:] * (len(batch["valid"]) - len(results))
