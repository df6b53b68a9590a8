"""Train a small OpenPose-style network on shards from the `openpose` recipe.

precomp demo
python examples/train_openpose.py precomp-demo/shards
"""

import argparse
import time
from typing import Any

import torch
from torch import Tensor, nn

from precomp import Loader, normalize


def block(inputs: int, outputs: int, dilation: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, padding=dilation, dilation=dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def network(info: dict[str, Any], keys: list[str], width: int = 48) -> nn.Module:
    """From an image to all of its maps, sized from the loader's `info`."""
    channels = sum(info["fields"][key]["shape"][0] for key in keys)
    head = nn.Conv2d(width, channels, 1)
    for parameter in head.parameters():
        nn.init.zeros_(parameter)
    stem = nn.Conv2d(3, width, info["stride"], info["stride"])
    return nn.Sequential(stem, *(block(width, width, dilation=d) for d in (1, 2, 4, 1)), head)


def masked_loss(maps: Tensor, batch: dict[str, Tensor], keys: list[str]) -> Tensor:
    """The squared error a cell, where there is something to learn."""
    target = torch.cat([batch[key] for key in keys], dim=1)
    error = (maps - target).square().sum(dim=1, keepdim=True)
    return (error * batch["loss_mask"]).sum() / batch["loss_mask"].sum().clamp(min=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shards", nargs="?", default="precomp-demo/shards")
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    loader = Loader(arguments.shards, "train", arguments.batch_size, device=arguments.device)
    keys = [key for key in ("heatmaps", "pafs") if key in loader.info["fields"]]
    model = network(loader.info, keys).to(arguments.device)
    optimizer = torch.optim.AdamW(model.parameters())
    steps = arguments.epochs * len(loader)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, steps, pct_start=0.15)

    for epoch in range(arguments.epochs):
        start, losses = time.perf_counter(), []
        for batch in loader:
            loss = masked_loss(model(normalize(batch["image"])), batch, keys)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            losses.append(loss.detach())
        mean = torch.stack(losses).mean().item()
        print(f"epoch {epoch}: loss {mean:.4f}, {time.perf_counter() - start:.1f} s", flush=True)


if __name__ == "__main__":
    main()
