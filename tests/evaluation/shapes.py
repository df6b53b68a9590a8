"""A small COCO dataset whose objects are ellipses, with boxes, masks and keypoints."""

import cv2
import numpy as np
from pycocotools import mask as coco_mask

from tests.datasets import JOINTS, SKELETON, write


def shapes_dataset(root, sizes, objects=5, reach=(4, 40), crowds=True):
    """Write `train` and `val` with an image of each size. Return the annotations of `val`."""
    random, annotations = np.random.default_rng(0), []
    for image, size in enumerate(sizes, 1):
        for n in range(objects * (image != 2)):
            centre, axes = random.integers(0, size), random.integers(*reach, 2)
            outline = cv2.ellipse2Poly(centre.tolist(), axes.tolist(), n * 37, 0, 360, 20)
            outline = outline.clip(0, size).ravel().tolist()
            rle = coco_mask.merge(coco_mask.frPyObjects([outline], size[1], size[0]))
            box = coco_mask.toBbox(rle)
            joints = box[:2] + random.uniform(0.1, 0.9, (5, 2)) * (box[2:] - 1)
            flags = random.choice([0, 1, 2, 2], (5, 1)) * (n != 1)
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image * 10,
                    "category_id": (3, 7)[random.integers(2)],
                    "iscrowd": int(crowds and n == 4),
                    "bbox": box.tolist(),
                    "area": int(coco_mask.area(rle)),
                    "segmentation": rle | {"counts": rle["counts"].decode()}
                    if n % 2
                    else [outline],
                    "keypoints": np.hstack([joints * (flags > 0), flags]).ravel().tolist(),
                    "num_keypoints": int(np.count_nonzero(flags)),
                }
            )
    pose = {"keypoints": JOINTS, "skeleton": SKELETON}
    values = {
        "images": [
            {"id": n * 10, "file_name": f"{n}.png", "width": width, "height": height}
            for n, (width, height) in enumerate(sizes, 1)
        ],
        "annotations": annotations,
        "categories": [{"id": 3, "name": "cat"} | pose, {"id": 7, "name": "dog"} | pose],
    }
    write(root / "train" / "labels.json", values)
    return write(root / "val" / "labels.json", values)
