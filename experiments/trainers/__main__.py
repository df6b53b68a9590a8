"""Train YOLO11n on drawn shapes with each loader, and print the scores and the loaders' CPU.

Finished runs are kept in the work folder, so the command resumes where it stopped.
"""

import argparse
import json
import os
import shutil
import statistics
import time
from collections import defaultdict
from itertools import product
from pathlib import Path

from PIL import Image

from experiments.trainers.shapes import write_shapes

SEEDS = 0, 1, 2
LOADERS = "ultralytics", "precomp"
SIDE = 96
SPLITS = {"train": 192, "val": 160}
SETTINGS = {"imgsz": SIDE, "batch": 16, "device": "cpu", "plots": False, "verbose": False}
TRAINING = {"epochs": 25, "close_mosaic": 5, "nbs": 16, "val": False, "exist_ok": True}


def run(data: Path, work: Path, loader: str, seed: int) -> dict[str, float]:
    """Train once, and return the last checkpoint's scores and the loader's CPU in ms a sample."""
    from ultralytics import YOLO

    from precomp.integrations.ultralytics import DetectionTrainer

    model, name = YOLO("yolo11n.yaml"), f"{loader}-{seed}"
    trainer = DetectionTrainer if loader == "precomp" else None
    settings = SETTINGS | TRAINING | {"data": str(data), "project": str(work), "name": name}
    model.train(trainer=trainer, seed=seed, **settings)
    batches = model.trainer.get_dataloader(model.trainer.data["train"], 16, -1, "train")
    list(batches)
    start = time.process_time()
    samples = sum(len(batch["img"]) for _ in range(3) for batch in batches)
    cost = (time.process_time() - start) / samples * 1000
    return score(data, work, loader, seed) | {"loader_ms": cost}


def score(data: Path, work: Path, loader: str, seed: int) -> dict[str, float]:
    """Return a run's mAP through Ultralytics' own validation, and through precomp's."""
    from ultralytics import YOLO

    from precomp.integrations.ultralytics import DetectionValidator

    checkpoint = work / f"{loader}-{seed}" / "weights" / "last.pt"
    settings = SETTINGS | {"data": str(data), "project": str(work)}
    return {
        name: float(YOLO(checkpoint).val(validator=validator, **settings).box.map)
        for name, validator in (("own_map", None), ("precomp_map", DetectionValidator))
    }


def shrunk(data: Path, folder: Path) -> Path:
    """Copy a dataset with its images at the network's size, so that no loader resizes them."""
    shutil.copytree(
        data.parent,
        folder,
        dirs_exist_ok=True,
        ignore=shutil.ignore_patterns("precomp-shards", "*.cache"),
    )
    for file in folder.rglob("*.jpg"):
        with Image.open(file) as image:
            image.thumbnail((SIDE, SIDE))
            image.save(file, quality=95)
    return folder / data.name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the data and the runs")
    work = parser.parse_args().work.resolve()
    (work / "settings").mkdir(parents=True, exist_ok=True)
    os.environ |= {"YOLO_OFFLINE": "1", "YOLO_CONFIG_DIR": str(work / "settings")}
    data = write_shapes(work / "shapes", "detect", SPLITS, side=320)
    steps = {"": (run, data), "-shrunk": (score, shrunk(data, work / "shrunk"))}
    runs: dict[str, list[dict[str, float]]] = defaultdict(list)
    for (ending, (step, images)), seed, loader in product(steps.items(), SEEDS, LOADERS):
        file = work / f"{loader}-{seed}{ending}.json"
        if not file.exists():
            file.write_text(json.dumps(step(images, work, loader, seed)))
        runs[loader + ending].append(json.loads(file.read_text()))
    for loader, results in runs.items():
        for key in results[0]:
            values = [each[key] for each in results]
            shown = ", ".join(f"{value:.4f}" for value in values)
            print(f"{loader}, {key}: mean {statistics.mean(values):.4f} of {shown}")


if __name__ == "__main__":
    main()
