"""The train_*.py examples share this loop. It trains, scores, saves and resumes.

Under torchrun it trains with DistributedDataParallel, and the Loader finds its rank by itself.
"""

import argparse
import math
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, distributed, nn

import checkpoints
from network import Network
from precomp import Loader, PrecompError, Preprocessor, UsageError
from score import evaluate

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Task:
    target: str
    """The dataset's batches must have this key."""
    heads: Callable[[dict[str, Any]], dict[str, int]]
    """This takes the loader's `info`, and returns the channels of each output."""
    loss: Callable[[Tensors, Tensors], Tensor]
    """This takes the outputs and the batch, and returns the loss."""
    metrics: tuple[str, ...]
    """These metrics of the Evaluator are printed."""
    stride: int | None = None
    """This is the outputs' stride, where the recipe does not fix it."""


def main(task: Task, description: str) -> None:
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("shards", nargs="?", default="shards")
    parser.add_argument("--epochs", type=int, help="by default, enough to see 3,000 samples")
    parser.add_argument("--batch-size", type=int, default=8, help="for each rank")
    parser.add_argument("--learning-rate", type=float, default=5e-3)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument(
        "--checkpoint", type=Path, default="checkpoint.pt", help="resumed, if it exists"
    )
    parser.add_argument("--save-every", type=int, default=100, metavar="STEPS")
    parser.add_argument("--rebuilt", action="store_true", help="resume though the data has changed")
    options = parser.parse_args()

    if options.device == "cuda":
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    if distributed.is_torchelastic_launched():
        distributed.init_process_group("nccl" if options.device == "cuda" else "gloo")
    shards, size, device = options.shards, options.batch_size, options.device
    try:
        with (
            Loader(shards, "train", size, device=device) as loader,
            Loader(shards, "val", size, device=device, fields=["image"]) as validation,
        ):
            train(task, loader, validation, options)
    except PrecompError as error:
        sys.exit(str(error).replace("strict=False", "--rebuilt"))
    finally:
        if distributed.is_initialized():
            distributed.destroy_process_group()


def train(task: Task, loader: Loader, validation: Loader, options: argparse.Namespace) -> None:
    if task.target not in loader.info["fields"]:
        recipe = loader.info["recipe"]["name"]
        raise UsageError(f"This example needs {task.target}, which the recipe {recipe} lacks.")
    torch.manual_seed(0)
    preprocessor, saved = Preprocessor(options.shards), None
    network = Network(task.heads(loader.info), task.stride or loader.info["stride"])
    if options.checkpoint.exists():
        network, _, saved = checkpoints.load(options.checkpoint, options.shards)
        if network.heads != task.heads(loader.info):
            raise UsageError(f"{options.checkpoint} has other outputs. Name another checkpoint.")
    model: nn.Module = network.to(options.device)
    if distributed.is_initialized():
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters())
    step = 0
    if saved:
        loader.load_state_dict(saved["loader"], strict=not options.rebuilt)
        optimizer.load_state_dict(saved["optimizer"])
        step = round(saved["epochs"] * len(loader))  # The number of ranks may have changed.
    first_rank = not distributed.is_initialized() or distributed.get_rank() == 0
    epochs = options.epochs or math.ceil(3000 / loader.num_samples)

    def save() -> None:
        if first_rank:
            state = {"loader": loader.state_dict(), "optimizer": optimizer.state_dict()}
            so_far = step / len(loader)
            checkpoints.save(options.checkpoint, network, preprocessor, epochs=so_far, **state)

    def report(start: str) -> None:
        metrics = evaluate(model, validation).compute()  # On every rank, since it gathers them.
        if first_rank:
            shown = (f"{name} {metrics[name]:.3f}" for name in task.metrics if name in metrics)
            print(start, *shown, sep="  ", flush=True)

    done = round(saved["epochs"], 2) if saved else 0
    report(f"resumed {options.checkpoint} after {done:g} epochs" if saved else "untrained")
    for epoch in range(loader.state_dict()["epoch"], epochs):
        if epoch >= 0.8 * epochs and loader.info.get("crop", {}).get("mosaic"):
            loader.set_crop(mosaic=0)  # The last epochs show whole images, as evaluation does.
        losses = []
        for batch in loader:
            rate = options.learning_rate * schedule((step + 0.5) / (epochs * len(loader)))
            optimizer.param_groups[0]["lr"] = rate
            loss = task.loss(model(batch["image"]), batch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
            step += 1
            if step % options.save_every == 0:
                save()
        if (epochs - 1 - epoch) % math.ceil(epochs / 5) == 0:
            save()
            report(f"epoch {epoch + 1}/{epochs}  loss {torch.stack(losses).mean():.4f}")


def schedule(progress: float) -> float:
    """Return the learning rate's factor, which rises for a tenth of the run and falls to 0."""
    return max(min(10 * progress, (1 - progress) / 0.9), 0)
