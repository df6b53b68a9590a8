"""Datasets of plain rectangles on black, so that pixels show what the targets must be."""

import json

import numpy as np

import precomp
from tests.datasets import save

NAMES, IDS = ["red", "green", "blue"], [2, 5, 7]
COUNTS = {"train": 9, "val": 5}
"""With two ranks and batches of two, the second rank's last batch is only a padding row."""
SIZES = (64, 40), (48, 64), (64, 64), (64, 32), (36, 64)


def scene(n):
    """Return an image, its label map, and two `(x, y, w, h, class)` that do not touch."""
    (width, height), random = SIZES[n % 5], np.random.default_rng(n)
    image, labels = np.zeros((height, width, 3), np.uint8), np.full((height, width), 255, np.uint8)
    found = []
    for half in range(2):
        x, y, w, h = map(int, random.integers((1, 2, 10, 14), (4, 10, 15, 22)))
        x, kind = x + half * width // 2, (n + half) % 3
        image[y : y + h, x : x + w, kind], labels[y : y + h, x : x + w] = 255, kind
        found.append((x, y, w, h, kind))
    return image, labels, found


def annotations(n, one_class=False):
    return [
        {
            "id": 2 * n + k,
            "image_id": n,
            "category_id": IDS[0 if one_class else kind],
            "bbox": [x, y, w, h],
            "area": w * h,
            "segmentation": [[x, y, x + w, y, x + w, y + h, x, y + h]],
            "keypoints": [x + w / 2, y + 3, 2, x + w / 2, y + h - 3, 2],
        }
        for k, (x, y, w, h, kind) in enumerate(scene(n)[2], 1)
    ]


def build(root, recipe, **changes):
    source, src = (
        {"classify": "imagefolder", "segmentation": "folders"}.get(recipe, "coco"),
        root / "src",
    )
    for split, count in COUNTS.items():
        for n in range(count):
            image, labels, found = scene(n)
            folder = NAMES[found[0][4]] if recipe == "classify" else "images"
            save(src / split / folder / f"{n}.png", image)
            if recipe == "segmentation":
                save(src / split / "masks" / f"{n}.png", labels)
        if source == "coco":
            (src / split / "labels.json").write_text(json.dumps(_coco(count, recipe)))
    if recipe == "segmentation":
        (src / "classes.txt").write_text("\n".join(NAMES))
    more = {"classify": {"eval.short_side": 64}, "segmentation": {"crop.fit": "long"}}
    settings = {"size": "64x64"} | more.get(recipe, {}) | changes
    return precomp.build(
        source, src=src, out=root / "shards", recipe=recipe, set=settings, workers=1, quiet=True
    )


def _coco(count, recipe):
    pose = recipe == "detect-pose"
    categories = [{"id": n, "name": name} for n, name in zip(IDS, NAMES, strict=True)]
    if pose:
        categories = [categories[0] | {"keypoints": ["top", "bottom"], "skeleton": [[1, 2]]}]
    return {
        "images": [
            {"id": n, "file_name": f"images/{n}.png", "width": w, "height": h}
            for n in range(count)
            for w, h in [SIZES[n % 5]]
        ],
        "annotations": [
            {key: value for key, value in each.items() if pose or key != "keypoints"}
            for n in range(count)
            for each in annotations(n, pose)
        ],
        "categories": categories,
    }
