"""Train and score a network for label maps, on shards from the `segmentation` recipe.

precomp build folders --src data/streets --out shards/
python examples/train_segmentation.py shards/
"""

from typing import Any

from torch import Tensor

import trainer
from precomp import one_hot


def heads(info: dict[str, Any]) -> dict[str, int]:
    return {"labels": len(info["classes"])}


def loss(outputs: dict[str, Tensor], batch: dict[str, Tensor]) -> Tensor:
    """Return cross-entropy plus Dice loss, without which large classes drown a small one."""
    scores = outputs["labels"].contiguous().log_softmax(dim=1)
    truth = one_hot(batch["labels"], scores.shape[1])  # All zeros on ignore and on padding.
    guess = scores.exp() * truth.sum(dim=1, keepdim=True)
    entropy = -(scores * truth).sum() / truth.sum().clamp(min=1)
    shared, both = (guess * truth).sum(dim=(0, 2, 3)), (guess + truth).sum(dim=(0, 2, 3))
    return entropy + (both - 2 * shared).div(both + 1).mean()


TASK = trainer.Task("labels", heads, loss, ("miou", "pixel_accuracy"))

if __name__ == "__main__":
    trainer.main(TASK, __doc__)
