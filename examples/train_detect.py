"""Train and score a detector on mosaics, with shards from the `detect` recipe.

precomp build coco --src data/coco --recipe detect --out shards/
python examples/train_detect.py shards/
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

import centres
import trainer


def heads(info: dict[str, Any]) -> dict[str, int]:
    return {"centres": len(info["classes"]), "edges": 4}


def closeness(boxes: Tensor, maps: Tensor) -> Tensor:
    """Return `(N, rows, columns)`: a Gaussian of peak 1 about the centre of each box."""
    low, high = boxes[:, :2, None, None], boxes[:, 2:4, None, None]
    sigmas = ((high - low) / 8).clamp(min=centres.STRIDE / 2)
    offsets = (centres.cell_centres(maps) - (low + high) / 2) / sigmas
    return offsets.square().sum(dim=1).div(-2).exp()


def loss(outputs: dict[str, Tensor], batch: dict[str, Tensor]) -> Tensor:
    """Return a focal loss on the centres, plus the error of the boxes near them."""
    logits, guesses = centres.class_logits(outputs), centres.cell_boxes(outputs)
    target, counts = torch.zeros_like(logits), torch.zeros_like(logits[:, :1])
    errors = []
    for row in batch["valid"].nonzero()[:, 0].tolist():
        # Unused rows have the class -1, which as an index would be the last class.
        boxes, crowds = (batch[key][row] for key in ("boxes", "ignore_boxes"))
        boxes, crowds = boxes[boxes[:, 4] >= 0], crowds[crowds[:, 4] >= 0]
        near = closeness(boxes, logits)
        target[row].scatter_reduce_(0, boxes[:, 4, None, None].long().expand_as(near), near, "amax")
        counts[row] = ~centres.inside(crowds, logits).any(dim=0) | (near > 0.1).any(dim=0)
        sides = (boxes[:, 2:4] - boxes[:, :2]).repeat(1, 2)[..., None, None] + centres.STRIDE
        error = ((guesses[row] - boxes[:, :4, None, None]).abs() / sides).sum(dim=1)
        errors.append((error * near).sum(dim=(1, 2)) / near.sum(dim=(1, 2)))
    entropy = binary_cross_entropy_with_logits(logits, target, reduction="none")
    focal = (entropy * (logits.sigmoid() - target).square() * counts).sum() / (target.sum() + 1)
    objects = torch.cat([guesses.flatten()[:0], *errors])
    return 4 * focal + objects.sum() / max(len(objects), 1)


TASK = trainer.Task("ignore_boxes", heads, loss, ("map", "map50"), centres.STRIDE)

if __name__ == "__main__":
    trainer.main(TASK, __doc__)
