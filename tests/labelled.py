"""Datasets whose labels are sound, until a test spoils them."""

import json

import numpy as np

from precomp.demo.figures import JOINTS, LIMBS, random_figure
from precomp.store.manifest import read_manifest
from tests.datasets import SMALL, build, picture, save

SIZE = 120, 90


def coco(root, categories, annotate, counts=(("train", 12), ("val", 6))):
    """`annotate(random, split)` gives one image's annotations. No two images are alike."""
    for part, (split, count) in enumerate(counts):
        random, images, annotations = np.random.default_rng(part), [], []
        for n in range(count):
            save(root / split / f"{n}.png", picture(100 * part + n, SIZE))
            images.append({"id": n, "file_name": f"{n}.png", "width": SIZE[0], "height": SIZE[1]})
            annotations += [{"image_id": n, "category_id": 1} | a for a in annotate(random, split)]
        values = {"images": images, "annotations": annotations, "categories": categories}
        (root / split / "labels.json").write_text(json.dumps(values))
    return root


def people(root, spoil=lambda points: points, joints=JOINTS, limbs=LIMBS):
    """Upright figures who face the viewer. `spoil` changes a person's `(17, 3)`."""

    def annotate(random, split):
        for x in random.uniform(40, 80, random.integers(1, 4)):
            figure = random_figure(random, x, 50, random.uniform(35, 60))
            points = np.column_stack([figure.joints, random.choice(3, 17, p=(0.1, 0.1, 0.8))])
            yield {"keypoints": spoil(points).ravel().tolist(), "bbox": [x - 25, 20, 50, 60]}

    skeleton = (np.array(limbs) + 1).tolist()
    return coco(root, [{"id": 1, "name": "p", "keypoints": joints, "skeleton": skeleton}], annotate)


def things(root, spoil=lambda boxes, split: boxes, names=("cup", "left hand", "right hand")):
    """`spoil` changes an image's rows of `x, y, width, height, category`."""

    def annotate(random, split):
        boxes = random.uniform((0, 0, 20, 20, 1), (70, 40, 50, 50, 4), (random.integers(1, 4), 5))
        for *box, category in spoil(boxes, split).tolist():
            yield {"bbox": box, "category_id": int(category)}

    return coco(root, [{"id": n, "name": name} for n, name in enumerate(names, 1)], annotate)


def built(src, source="coco", changes=None, **options):
    """The manifest of a small build beside `src`, in `out`."""
    cells = {"size": "128x96", "margin": 32, "eval.size": "128x96", "stride": 16}
    small = cells if options.get("recipe") == "yolov2" else SMALL
    out = build(src, src.parent / "out", source, set=small | (changes or {}), **options)
    return read_manifest(out)
