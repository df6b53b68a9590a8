"""Train and score a detector, on shards from the `yolov2` recipe.

precomp build voc --src VOCdevkit/VOC2012 --out shards/
python examples/train_yolov2.py shards/
"""

from typing import Any

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

import trainer


def heads(info: dict[str, Any]) -> dict[str, int]:
    return {"grid": len(info["anchors"]) * (5 + len(info["classes"]))}


def loss(outputs: dict[str, Tensor], batch: dict[str, Tensor]) -> Tensor:
    """Return YOLO's loss. The grid has each box at its cell and anchor, so nothing is matched."""
    target = batch["grid"].movedim(2, -1)[batch["valid"]]  # (B, anchors, rows, columns, 6)
    raw = outputs["grid"].unflatten(1, (target.shape[1], -1)).movedim(2, -1)[batch["valid"]]
    total = binary_cross_entropy_with_logits(raw[..., 4], target[..., 4], reduction="sum")
    taken = target[..., 4] > 0
    guess, box = raw[taken], target[taken]
    total += 5 * (guess[:, :2].sigmoid() - box[:, :2]).square().sum()
    total += 5 * (guess[:, 2:4] - box[:, 2:4]).square().sum()
    total += cross_entropy(guess[:, 5:], box[:, 5].long(), reduction="sum")
    return total / len(batch["valid"])


TASK = trainer.Task("grid", heads, loss, ("map", "map50"))

if __name__ == "__main__":
    trainer.main(TASK, __doc__)
