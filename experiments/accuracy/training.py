"""Train one network from the start, and score it."""

from collections.abc import Sequence
from pathlib import Path

import torch

from experiments.accuracy.network import Network, loss
from precomp import Evaluator, Loader

BATCH_SIZE = 32
LEARNING_RATE = 5e-3
WEIGHT_DECAY = 0.05


def train(path: Path, epochs: Sequence[int], seed: int) -> tuple[Network, float]:
    """Return the network after the loader's given `epochs`, and its mean loss in the last."""
    fields = ["image", "heatmaps", "keypoint_weights"]
    loader = Loader(path, "train", BATCH_SIZE, seed=seed, drop_last=True, threads=1, fields=fields)
    with loader:
        torch.manual_seed(seed)
        network = Network(len(loader.info["joints"]))
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        optimizer = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimizer, LEARNING_RATE, len(epochs) * len(loader), pct_start=0.1, cycle_momentum=False
        )
        compiled_loss = torch.compile(loss, dynamic=False)
        for epoch in epochs:
            loader.set_epoch(epoch)
            total = 0.0
            for batch in loader:
                value = compiled_loss(network, *(batch[field] for field in fields))
                optimizer.zero_grad()
                value.backward()
                optimizer.step()
                schedule.step()
                total += value.item()
        return network, total / len(loader)


@torch.no_grad()
def score(network: Network, path: Path) -> float:
    """Return PCK@0.1 on the split `val`, against the source's own labels."""
    network.eval()
    with Loader(path, "val", BATCH_SIZE, threads=1, fields=["image"]) as loader:
        evaluator = Evaluator(loader, pck_threshold=0.1)
        for batch in loader:
            evaluator.update(batch, network(batch["image"]).exp())
        return evaluator.compute()["pck"]
