"""This module writes stick figures in COCO's layout, with crowds and unlabelled people."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg
from pycocotools import mask as coco_mask

from precomp.arrays import Bytes
from precomp.demo.figures import JOINTS, LIMBS, Figure, background, draw_figure, random_figure
from precomp.errors import DataError

SPLITS = {"train": 160, "val": 24}

_MARK = ".precomp-demo"
_SIZES = ((640, 480), (640, 428), (480, 640), (512, 512))


def claim_folder(folder: Path) -> None:
    """Mark `folder` as the demo's. Refuse one that holds files of any other origin."""
    if folder.exists() and not (folder / _MARK).exists() and any(folder.iterdir()):
        raise DataError(f"{folder} holds other files. Name a new folder with --out.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).touch()


def write_dataset(folder: Path, splits: dict[str, int] = SPLITS) -> None:
    """Write as many images as `splits` gives for each. The same call writes the same files."""
    (folder / "annotations").mkdir(parents=True, exist_ok=True)
    skeleton = [[a + 1, b + 1] for a, b in LIMBS]
    category = {"id": 1, "name": "figure", "keypoints": JOINTS, "skeleton": skeleton}
    for part, (split, count) in enumerate(splits.items()):
        (folder / split).mkdir(exist_ok=True)
        images = []
        annotations: list[dict[str, Any]] = []
        for number in range(1, count + 1):
            picture, people = _scene(np.random.default_rng([part, number]))
            name = f"{number:04d}.jpg"
            (folder / split / name).write_bytes(simplejpeg.encode_jpeg(picture, 92, "RGB", "420"))
            height, width = picture.shape[:2]
            images.append({"id": number, "file_name": name, "width": width, "height": height})
            for person in people:
                ids = {"id": len(annotations) + 1, "image_id": number, "category_id": 1}
                annotations.append(ids | person)
        document = {"images": images, "annotations": annotations, "categories": [category]}
        (folder / "annotations" / f"person_keypoints_{split}.json").write_text(json.dumps(document))


def _scene(random: np.random.Generator) -> tuple[Bytes, list[dict[str, Any]]]:
    width, height = _SIZES[random.integers(len(_SIZES))]
    picture = background(random, width, height)
    people = []
    if random.random() < 0.3:  # Far away, and unlabelled: one figure alone, or a crowd.
        x, y = random.uniform(0.1, 0.7) * width, random.uniform(0.15, 0.3) * height
        far = [random_figure(random, x + 30 * n, y, 70) for n in range(random.choice([1, 4]))]
        people.append(_draw(picture, far, random, labelled=False))
    count = random.integers(1, 4)
    for n in range(count):
        x, y = (n + random.uniform(0.3, 0.7)) / count * width, random.uniform(0.5, 0.7) * height
        figure = random_figure(random, x, y, random.uniform(0.45, 0.75) * min(width, height))
        people.append(_draw(picture, [figure], random, labelled=True))
    return picture, people


def _draw(
    picture: Bytes, figures: list[Figure], random: np.random.Generator, labelled: bool
) -> dict[str, Any]:
    """Draw the figures, and return their one annotation."""
    mask = np.zeros(picture.shape[:2], np.uint8)
    for figure in figures:
        draw_figure(picture, figure, random.uniform(0.85, 1.1))
        draw_figure(mask, figure)
    rle: Any = coco_mask.encode(np.asfortranarray(mask))
    joints = figures[0].joints
    inside = (joints >= 0) & (joints < picture.shape[1::-1])
    seen = labelled & inside[:, 0] & inside[:, 1]
    keypoints = np.column_stack([joints, np.full(len(joints), 2)]) * seen[:, None]
    return {
        "iscrowd": int(len(figures) > 1),
        "keypoints": (keypoints + 0.0).ravel().tolist(),
        "num_keypoints": int(seen.sum()),
        "bbox": coco_mask.toBbox(rle).tolist(),
        "area": int(coco_mask.area(rle)),
        "segmentation": {"size": rle["size"], "counts": rle["counts"].decode()},
    }
