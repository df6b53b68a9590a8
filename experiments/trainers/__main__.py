"""Train YOLO11n on drawn shapes with each loader, and print the scores and the loaders' CPU.

Finished runs are kept in the work folder, so the command resumes where it stopped.
"""

import argparse
import json
import os
import statistics
import time
from pathlib import Path
from typing import Any

from experiments.trainers.shapes import write_shapes

SEEDS = 0, 1, 2
SPLITS = {"train": 192, "val": 160}
SETTINGS = {"imgsz": 96, "batch": 16, "device": "cpu", "plots": False, "verbose": False}
TRAINING = {"epochs": 25, "close_mosaic": 5, "nbs": 16, "val": False, "exist_ok": True}


def run(data: Path, work: Path, loader: str, seed: int) -> dict[str, float]:
    """Train once, and score the last checkpoint through both validations."""
    from ultralytics import YOLO

    from precomp.integrations.ultralytics import DetectionTrainer, DetectionValidator

    common: dict[str, Any] = SETTINGS | {"data": str(data), "project": str(work)}
    model = YOLO("yolo11n.yaml")
    trainer = DetectionTrainer if loader == "precomp" else None
    model.train(trainer=trainer, seed=seed, name=f"{loader}-{seed}", **common, **TRAINING)
    batches = model.trainer.get_dataloader(model.trainer.data["train"], 16, -1, "train")
    list(batches)
    start = time.process_time()
    samples = sum(len(batch["img"]) for _ in range(3) for batch in batches)
    cost = (time.process_time() - start) / samples * 1000
    scores = {
        name: float(YOLO(model.trainer.last).val(validator=validator, **common).box.map)
        for name, validator in (("own_map", None), ("precomp_map", DetectionValidator))
    }
    return scores | {"loader_ms": cost}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the data and the runs")
    work = parser.parse_args().work.resolve()
    (work / "settings").mkdir(parents=True, exist_ok=True)
    os.environ |= {"YOLO_OFFLINE": "1", "YOLO_CONFIG_DIR": str(work / "settings")}
    data = write_shapes(work / "shapes", "detect", SPLITS, side=320)
    runs: dict[str, list[dict[str, float]]] = {"ultralytics": [], "precomp": []}
    for seed in SEEDS:
        for loader, results in runs.items():
            file = work / f"{loader}-{seed}.json"
            if not file.exists():
                file.write_text(json.dumps(run(data, work, loader, seed)))
            results.append(json.loads(file.read_text()))
    for loader, results in runs.items():
        for key in results[0]:
            values = [each[key] for each in results]
            shown = ", ".join(f"{value:.4f}" for value in values)
            print(f"{loader} loader, {key}: mean {statistics.mean(values):.4f} of {shown}")


if __name__ == "__main__":
    main()
