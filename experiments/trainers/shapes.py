"""This module draws a small dataset of coloured shapes, with YOLO labels for any task."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml
from PIL import Image, ImageDraw

CORNERS = {"triangle": 3, "square": 4, "disc": 24}


def write_shapes(folder: Path, task: str, splits: dict[str, int], side: int = 160) -> Path:
    """Write images of up to `side` pixels, with labels for `task`, and return the data YAML.

    A shape's keypoints are the left, right and top of its box, near its edges.
    """
    for part, (split, count) in enumerate(splits.items()):
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            picture, shapes = _scene(np.random.default_rng([part, number]), side)
            picture.save(folder / "images" / split / f"{split}{number:04d}.jpg", quality=95)
            rows = [[label, *_values(outline, task).round(6)] for label, outline in shapes]
            text = "".join(" ".join(map(str, row)) + "\n" for row in rows)
            (folder / "labels" / split / f"{split}{number:04d}.txt").write_text(text)
    config: dict[str, Any] = {split: f"images/{split}" for split in splits}
    config["names"] = list(CORNERS)
    if task == "pose":
        config |= {"kpt_shape": [3, 3], "flip_idx": [1, 0, 2]}
    (folder / "data.yaml").write_text(yaml.safe_dump(config))
    return folder / "data.yaml"


def _scene(random: np.random.Generator, side: int) -> tuple[Image.Image, list[tuple[int, Any]]]:
    size = random.permutation([side, int(random.integers(side // 2, side))])
    coarse = random.integers(0, 90, (5, 5, 3), np.uint8)
    picture = Image.fromarray(coarse).resize(size.tolist(), Image.Resampling.BICUBIC)
    shapes = []
    for _ in range(random.integers(0, 5)):
        label = int(random.integers(len(CORNERS)))
        corners, radius = list(CORNERS.values())[label], random.uniform(0.1, 0.22) * side
        angles = (np.arange(corners) + 0.5) * 2 * np.pi / corners
        centre = random.uniform(radius, size - radius)
        outline = centre + radius * np.column_stack([np.sin(angles), np.cos(angles)])
        colour = random.integers(60, 140, 3)
        colour[label] += 115
        ImageDraw.Draw(picture).polygon((outline - 0.5).ravel().tolist(), tuple(colour.tolist()))
        shapes.append((label, outline / size))
    return picture, shapes


def _values(outline: Any, task: str) -> Any:
    if task == "segment":
        return outline.ravel()
    low, high = outline.min(axis=0), outline.max(axis=0)
    box = np.hstack([(low + high) / 2, high - low])
    if task == "detect":
        return box
    points = low + (high - low) * [[0.1, 0.5], [0.9, 0.5], [0.5, 0.1]]
    return np.hstack([box, np.column_stack([points, [2, 2, 1]]).ravel()])
