"""Train and score a classifier, on shards from the `classify` recipe.

precomp build imagefolder --src data/flowers --out shards/
python examples/train_classify.py shards/
"""

from typing import Any

from torch import Tensor
from torch.nn.functional import cross_entropy

import trainer


def heads(info: dict[str, Any]) -> dict[str, int]:
    return {"class_id": len(info["classes"])}


def loss(outputs: dict[str, Tensor], batch: dict[str, Tensor]) -> Tensor:
    """Return cross-entropy. The rows that pad a batch have the class -1."""
    total = cross_entropy(outputs["class_id"], batch["class_id"], ignore_index=-1, reduction="sum")
    return total / len(batch["valid"])


TASK = trainer.Task("class_id", heads, loss, ("top1", "top5"), stride=32)

if __name__ == "__main__":
    trainer.main(TASK, __doc__)
