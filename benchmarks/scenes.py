"""This module generates street scenes in Cam2BEV's layout, with its config and palettes."""

import os
from pathlib import Path

import cv2
import numpy as np

from precomp.arrays import Bytes

CAMERAS = ("front", "rear", "left", "right")
# Each class's name, `toValue` and colours. The last is seen only from above.
CLASSES = (
    ("road", 1, [(128, 64, 128)]),
    ("sidewalk", 2, [(244, 35, 232), (250, 170, 160)]),
    ("obstacle", 6, [(70, 70, 70), (153, 153, 153), (0, 0, 0)]),
    ("person", 3, [(255, 0, 0)]),
    ("car", 4, [(0, 0, 142)]),
    ("vegetation", 5, [(107, 142, 35)]),
    ("occluded", 7, [(150, 150, 150)]),
)


def write_scenes(
    folder: Path, counts: dict[str, int], size: tuple[int, int] = (964, 604), distinct: int = 24
) -> Path:
    """Write `counts` samples for each split, and return the config. They repeat past `distinct`."""
    random = np.random.default_rng(0)
    (folder / "model").mkdir(parents=True)
    lines = ["image-shape: [256, 512]"]
    for name, classes in (("input", CLASSES[:-1]), ("label", CLASSES)):
        rows = "".join(
            f'  <SLabel Name="{label}" fromColour="{r:3} {g:3} {b:3}" toValue="{value:2}" />\n'
            for label, value, colours in classes
            for r, g, b in colours
        )
        text = f"<IKALabelDefinition>\n{rows}</IKALabelDefinition>\n"
        (folder / "model" / f"{name}.xml").write_text(text)
        lines.append(f"one-hot-palette-{name}: {name}.xml")
    for split, count in counts.items():
        key = {"train": "training", "val": "validation"}[split]
        lines.append(f"input-{key}: [{', '.join(f'../data/{split}/{c}' for c in CAMERAS)}]")
        lines.append(f"label-{key}: ../data/{split}/bev")
        for view in (*CAMERAS, "bev"):
            place = folder / "data" / split / view
            place.mkdir(parents=True)
            for n in range(count):
                if n < distinct:
                    scene = _scene(random, size, from_above=view == "bev")
                    cv2.imwrite(str(place / f"t_{n:05d}.png"), scene[..., ::-1])
                else:
                    os.link(place / f"t_{n % distinct:05d}.png", place / f"t_{n:05d}.png")
    config = folder / "model" / "config.yml"
    config.write_text("\n".join(lines) + "\n")
    return config


def _scene(random: np.random.Generator, size: tuple[int, int], from_above: bool) -> Bytes:
    colours = [
        colour for _, _, some in (CLASSES if from_above else CLASSES[:-1]) for colour in some
    ]
    scene = np.full((size[1], size[0], 3), colours[0], np.uint8)
    for reach in np.geomspace(0.5, 0.02, 80):
        corners = (random.random(2) + random.uniform(-reach, reach, (4, 2))) * size
        cv2.fillPoly(scene, [corners.astype(np.int32)], colours[random.integers(len(colours))])
    return scene
