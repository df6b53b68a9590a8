"""Train a small pose network on each kind of augmentation, and compare their PCK@0.1."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import torch

from experiments.accuracy.arms import ARMS, build_validation
from experiments.accuracy.results import Result, Run, add_result, read_results, report
from experiments.accuracy.training import score, train
from precomp import PrecompError

_DRAWS = ["4-spread", "4-rotations"]
PLANS = {
    "views": {
        (2000, 100): {arm: 3 for arm in ARMS if arm not in _DRAWS} | {"default": 6, "fresh": 6},
        (500, 160): dict.fromkeys(["crop-and-flip", "16-views", "default", "fresh"], 3),
    },
    "draws": {(500, 160): dict.fromkeys(["4-views", *_DRAWS, "fresh"], 3)},
}
"""A plan gives each arm's number of seeds, for each number of images and epochs."""


def run_all(runs: Sequence[Run], source: Path, work: Path) -> list[Result]:
    """Return the result of each run. Train only those that have none in `work`."""
    file = work / "results.jsonl"
    done = {result.run: result for result in read_results(file)}
    validation = build_validation(source, work)
    for run in runs:
        if run not in done:
            arm = ARMS[run.arm]
            shards = arm.build(source, work, run.images, run.epochs, run.seed)
            epochs = [arm.loader_epoch(n, run.epochs, run.seed) for n in range(run.epochs)]
            network, loss = train(shards, epochs, run.seed)
            pck = score(network, validation)
            done[run] = Result(run.arm, run.images, run.epochs, run.seed, pck, loss)
            add_result(file, done[run])
            print(done[run], file=sys.stderr)
    return [done[run] for run in runs]


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.accuracy", description=__doc__)
    parser.add_argument("source", type=Path, help="COCO keypoints, with splits train and val")
    parser.add_argument(
        "--work",
        type=Path,
        default=Path("accuracy-work"),
        help="for the shards and results.jsonl, from which a second run resumes",
    )
    parser.add_argument(
        "--plan",
        choices=PLANS,
        default="views",
        help="compare numbers of views, or ways to draw four of them",
    )
    options = parser.parse_args()
    runs = [
        Run(arm, images, epochs, seed)
        for (images, epochs), arms in PLANS[options.plan].items()
        for arm, seeds in arms.items()
        for seed in range(seeds)
    ]
    torch.set_num_threads(1)
    try:
        print(report(run_all(runs, options.source, options.work)))
    except PrecompError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
