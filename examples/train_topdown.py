"""Train and score a network for one person a sample, on shards from `topdown` or `hourglass`.

precomp build coco --src data/coco --recipe topdown --out shards/
python examples/train_topdown.py shards/
"""

from typing import Any

from torch import Tensor

import trainer


def heads(info: dict[str, Any]) -> dict[str, int]:
    return {"heatmaps": info["fields"]["heatmaps"]["shape"][0]}


def loss(outputs: dict[str, Tensor], batch: dict[str, Tensor]) -> Tensor:
    """Return the squared error a joint. Unlabelled joints and padding rows have no weight."""
    errors = (outputs["heatmaps"] - batch["heatmaps"]).square().sum(dim=(2, 3))
    return (errors[:, : batch["keypoint_weights"].shape[1]] * batch["keypoint_weights"]).mean()


TASK = trainer.Task("keypoint_weights", heads, loss, ("pck", "pckh", "oks_ap"))

if __name__ == "__main__":
    trainer.main(TASK, __doc__)
