"""Train and score a network for many people, on shards from `openpose` or `cpm-mobile`.

precomp demo
python examples/train_openpose.py precomp-demo/shards
"""

from typing import Any

import torch
from torch import Tensor

import trainer


def heads(info: dict[str, Any]) -> dict[str, int]:
    fields = info["fields"]
    return {key: fields[key]["shape"][0] for key in ("heatmaps", "pafs") if key in fields}


def loss(outputs: dict[str, Tensor], batch: dict[str, Tensor]) -> Tensor:
    """Return the squared error a cell, except on crowds, unlabelled people and padding rows."""
    errors = torch.cat([(outputs[key] - batch[key]).square() for key in outputs], dim=1)
    mask = batch.get("loss_mask", batch["valid"][:, None, None, None])
    return (errors.sum(dim=1, keepdim=True) * mask).mean()


TASK = trainer.Task("heatmaps", heads, loss, ("pck", "oks_ap", "oks_ap50"))

if __name__ == "__main__":
    trainer.main(TASK, __doc__)
