"""This module serves torchvision's detectors, such as Faster, Mask and Keypoint R-CNN.

It was tested with torchvision 0.29.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

import precomp
from precomp.errors import UsageError
from precomp.integrations.classes import Classes, model_labels
from precomp.integrations.rows import (
    Batch,
    check_loader,
    for_whole_batch,
    found_boxes,
    model_rows,
    real_rows,
    used_boxes,
)
from precomp.loading.loader import Loader

__all__ = ["Adapter"]


class Adapter:
    """An adapter turns batches into a detector's lists, and its outputs into an Evaluator's.

    Class `n` gets the label `n + 1`, since 0 is the background. For a pretrained head, pass
    `categories=weights.meta["categories"]`, and classes are matched to those names, or as `classes`
    says. Batches are moved to `device`, if one is given.
    """

    def __init__(
        self,
        loader: Loader,
        categories: Sequence[str] | None = None,
        classes: Classes = None,
        device: Any = None,
    ) -> None:
        info, self._device = check_loader(loader, "torchvision's Adapter").info, device
        if "boxes" not in info["fields"]:
            raise UsageError(
                "torchvision's detectors need boxes. Build with --recipe detect, instances or "
                "detect-pose, and name boxes among any fields=."
            )
        own = info["classes"]
        if categories is not None:
            self.labels = model_labels(own, categories, classes)
        elif classes is None:
            self.labels = list(range(1, len(own) + 1))
        else:
            raise UsageError('classes= needs categories=, as in weights.meta["categories"].')
        if 0 in self.labels:
            raise UsageError(
                f"The class {own[self.labels.index(0)]['name']!r} would get the label 0, which is "
                "torchvision's background. Begin categories= with a name for the background."
            )
        self.num_classes = len(own) + 1 if categories is None else len(categories)
        """This counts the background too, as the models' argument of that name does."""

    def inputs(self, batch: Batch) -> tuple[list[Tensor], list[dict[str, Tensor]]]:
        """Return `(3, H, W)` images in 0..1, and each one's `boxes`, `labels`, `masks` and
        `keypoints`, as far as the batch has them. Padding rows and unused boxes are left out.
        """
        keys, rows = ("image", "boxes", "masks", "keypoints"), model_rows(batch)
        moved = {key: batch[key][:rows].to(self._device) for key in keys if key in batch}
        masks = precomp.instance_masks(moved) if "masks" in moved else None
        labels, targets = torch.tensor(self.labels, device=moved["boxes"].device), []
        for n, boxes in enumerate(moved["boxes"]):
            used = used_boxes(boxes)
            target = {"boxes": boxes[used, :4], "labels": labels[boxes[used, 4].long()]}
            if masks is not None:
                target["masks"] = masks[n][used].to(torch.uint8)
            if "keypoints" in moved:
                target["keypoints"] = moved["keypoints"][n, used]
            targets.append(target)
        return list(moved["image"].float().div_(255)), targets

    def loss(self, batch: Batch, losses: Mapping[str, Tensor]) -> Tensor:
        """Return the sum of the model's losses, times 0 on a rank that has only a padding row."""
        return torch.stack(list(losses.values())).sum() * bool(real_rows(batch))

    def results(self, batch: Batch, outputs: Sequence[Mapping[str, Tensor]]) -> dict[str, Any]:
        """Return the model's detections as `Evaluator.update` takes them."""
        if isinstance(outputs, Mapping):
            raise UsageError("These are the model's losses. Call model.eval() for its detections.")
        found = for_whole_batch(list(outputs), batch)
        extras = [key for key in ("masks", "keypoints") if key in found[0]]
        results = {key: [each[key] for each in found] for key in extras}
        return results | {"boxes": [found_boxes(each, self.labels) for each in found]}
