"""Train and score a detector with a mask for each object, on shards from the `instances` recipe.

precomp build coco --src data/coco --recipe instances --out shards/
python examples/train_instances.py shards/
"""

from typing import Any

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

import centres
import train_detect
import trainer
from precomp import instance_masks


def heads(info: dict[str, Any]) -> dict[str, int]:
    return train_detect.heads(info) | dict.fromkeys(("weights", "prototypes"), centres.PROTOTYPES)


def loss(outputs: dict[str, Tensor], batch: dict[str, Tensor]) -> Tensor:
    """Return the detector's loss, plus each mask's cross-entropy within its box."""
    total, objects = 0 * outputs["prototypes"].sum(), 0
    for row, masks in enumerate(instance_masks(batch, stride=centres.STRIDE)):
        boxes = batch["boxes"][row, : len(masks)]  # Mask n belongs to row n.
        cells = train_detect.closeness(boxes, masks).flatten(1).argmax(dim=1)
        logits, within = centres.mask_logits(outputs, row, cells), centres.inside(boxes, masks)
        entropy = binary_cross_entropy_with_logits(logits, masks.float(), reduction="none")
        total = total + ((entropy * within).sum((1, 2)) / within.sum((1, 2)).clamp(min=1)).sum()
        objects += len(masks)
    return train_detect.loss(outputs, batch) + 2 * total / max(objects, 1)


TASK = trainer.Task("masks", heads, loss, ("map50", "mask_map", "mask_map50"), centres.STRIDE)

if __name__ == "__main__":
    trainer.main(TASK, __doc__)
