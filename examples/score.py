"""Score a checkpoint on an evaluation split, against the source's own labels.

python examples/score.py checkpoint.pt shards/ --split test --coco results.json
"""

import argparse
import sys
from pathlib import Path

import torch
from torch import nn

import checkpoints
from centres import finished
from precomp import Evaluator, Loader, PrecompError


@torch.no_grad()
def evaluate(model: nn.Module, loader: Loader) -> Evaluator:
    evaluator = Evaluator(loader)
    model.eval()
    for batch in loader:
        evaluator.update(batch, finished(model(batch["image"])))
    model.train()
    return evaluator


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("shards")
    parser.add_argument("--split", default="val")
    parser.add_argument("--coco", metavar="FILE", help="write the objects as COCO results")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()

    model, _, _ = checkpoints.load(options.checkpoint, options.shards)
    with Loader(options.shards, options.split, 8, device=options.device, fields=["image"]) as split:
        evaluator = evaluate(model.to(options.device), split)
        for name, value in evaluator.compute().items():
            print(f"{value:7.3f}  {name}")
        if options.coco:
            evaluator.write_coco(options.coco)


if __name__ == "__main__":
    try:
        main()
    except PrecompError as error:
        sys.exit(str(error))
