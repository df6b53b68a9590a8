"""A small dataset of people with COCO's joints, or those of another known skeleton."""

import json

import numpy as np

from precomp.skeletons.known import SKELETONS
from tests.datasets import document, write

SIZE = 48, 64
SMALL = {"size": "48x64"}


def people_dataset(folder, counts=(("train", 12), ("val", 6)), skeleton="coco"):
    """Each image has two people, some of whose joints lie outside their boxes."""
    random, joints = np.random.default_rng(0), list(SKELETONS[skeleton].joints)
    for split, count in counts:
        values = document(count) | {"annotations": []}
        values["categories"] = [{"id": 1, "name": "person", "keypoints": joints}]
        for n in range(2 * count):
            box = random.uniform((5 + 50 * (n % 2), 5, 25, 40), (15 + 50 * (n % 2), 20, 45, 60))
            points = box[:2] + box[2:] * random.normal(0.5, 0.35, (len(joints), 2))
            flags = random.choice(3, (len(joints), 1), p=(0.15, 0.25, 0.6))
            entry = {"id": n + 1, "image_id": n // 2 + 1, "category_id": 1, "iscrowd": 0}
            values["annotations"].append(
                entry
                | {"bbox": box.tolist(), "area": box[2] * box[3] / 2}
                | {"keypoints": (np.hstack([points, flags]) * (flags > 0)).ravel().tolist()}
                | {"num_keypoints": int((flags > 0).sum())}
            )
        write(folder / "annotations" / f"person_keypoints_{split}.json", values, folder / split)
    return folder


def labels(folder):
    return json.loads((folder / "annotations" / "person_keypoints_val.json").read_bytes())


def training_batches(loader, epochs=4):
    return [batch for _ in range(epochs) for batch in loader]
