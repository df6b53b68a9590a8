"""Small COCO datasets, and the shortest ways to build and read them."""

import hashlib
import json
import re
from pathlib import Path

import numpy as np
from PIL import Image

import precomp

ROOT = Path(__file__).parent.parent
SMALL = {"size": "80x64", "margin": 16, "eval.size": "96x96"}
JOINTS = ["head", "left_hand", "right_hand", "left_foot", "right_foot"]
# The last limb is its own mirror, listed the other way round.
SKELETON = [[1, 2], [1, 3], [2, 4], [5, 3], [4, 5]]


def picture(seed, size=(120, 90)):
    coarse = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def person(image_id=1, keypoints=None, **more):
    keypoints = (
        [60, 20, 2, 80, 40, 2, 40, 40, 1, 70, 80, 2, 0, 0, 0] if keypoints is None else keypoints
    )
    entry = {"image_id": image_id, "category_id": 1, "iscrowd": 0, "bbox": [40, 20, 40, 60]}
    return entry | {"keypoints": keypoints} | more


def document(count=1):
    """One person in each of `count` images of 120x90."""
    ids = range(1, count + 1)
    return {
        "images": [{"id": n, "file_name": f"{n}.png", "width": 120, "height": 90} for n in ids],
        "annotations": [person(n, id=n) for n in ids],
        "categories": [{"id": 1, "name": "person", "keypoints": [*JOINTS], "skeleton": SKELETON}],
    }


def write(file, values, images=None):
    """Write a document, and into `images`, or beside it, a picture for each of its entries."""
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(values))
    for n, entry in enumerate(values["images"]):
        path = (images or file.parent) / entry["file_name"]
        path.parent.mkdir(parents=True, exist_ok=True)
        picture(n, (entry["width"], entry["height"])).save(path)
    return file


def random_dataset(folder, splits, seed=0):
    """In the official layout, with overlapping people, unlabelled joints and crowds."""
    random = np.random.default_rng(seed)
    for split, count in splits.items():
        values = document(count) | {"annotations": []}
        for image in values["images"]:
            size = random.integers(50, 260, 2)
            image["width"], image["height"] = size.tolist()
            for _ in range(random.integers(1, 4)):
                flags = np.append(2, random.choice(3, 4, p=(0.2, 0.3, 0.5)))
                points = np.column_stack([random.uniform(-0.1, 1.1, (5, 2)) * size, flags])
                values["annotations"].append(person(image["id"], points.ravel().tolist()))
            if random.random() < 0.6:
                outline = (random.random((4, 2)) * size).ravel().tolist()
                crowd = person(image["id"], [], iscrowd=1, segmentation=[outline])
                values["annotations"].append(crowd)
        write(folder / "annotations" / f"person_keypoints_{split}.json", values, folder / split)
    return folder


def build(src, out, source="coco", **options):
    defaults = {"views": 1, "workers": 1, "quiet": True, "set": SMALL}
    return precomp.build(source, src=src, out=out, **defaults | options)


def loader(path, split="train", batch_size=1000, **options):
    return precomp.Loader(path, split, batch_size, **{"tensors": "numpy"} | options)


def plain_batch(path, split="train"):
    """The whole split's first view, in order, neither flipped nor moved."""
    return next(iter(loader(path, split, shuffle=False, augment=False)))


def manifest(path):
    return json.loads((path / "manifest.json").read_bytes())


def digests(folder, pattern="*"):
    files = sorted(path for path in folder.rglob(pattern) if path.is_file())
    return {str(p.relative_to(folder)): hashlib.sha256(p.read_bytes()).hexdigest() for p in files}


def snippets(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def stock_samples(path, split="train", view=0):
    """Whole canvases, by the format page's own code."""
    names = {}
    exec(snippets("docs/format.md")[0], names)
    return list(names["samples"](path, split, view))


def in_source(batch):
    """The batch's keypoints as x, y in their source images."""
    matrix = batch["to_source"].astype(np.float64)
    moved = np.einsum("bij,bpkj->bpki", matrix[..., :2], batch["keypoints"][..., :2])
    return moved + matrix[:, None, None, :, 2]


def source_boxes(path, split="val"):
    """Each sample's boxes in its source image, to a hundredth of a pixel."""
    batch, found = plain_batch(path, split), []
    for boxes, matrix in zip(batch["boxes"].astype(float), batch["to_source"], strict=True):
        boxes = boxes[boxes[:, 4] >= 0]
        corners = boxes[:, :4].reshape(-1, 2, 2) @ matrix[:, :2].T + matrix[:, 2]
        found.append(np.column_stack([corners.reshape(-1, 4), boxes[:, 4]]).round(2).tolist())
    return found


def class_names(path, split="train"):
    return [each["name"] for each in loader(path, split).info["classes"]]


def save(path, array, mode=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = array if isinstance(array, Image.Image) else Image.fromarray(array)
    (image.convert(mode) if mode else image).save(path, **options)
    return path


def blocks(seed, classes, size=(120, 90)):
    """A label map of random rectangles."""
    coarse = np.random.default_rng(seed).integers(0, classes, (9, 12), np.uint8)
    return np.array(Image.fromarray(coarse).resize(size, Image.Resampling.NEAREST))


def folders_dataset(
    root, names=("sky", "left arm", "right arm"), counts=(("train", 6), ("val", 2))
):
    for split, count in counts:
        for n in range(count):
            size = 90 + 11 * n, 110 - 9 * n
            save(root / split / "images" / f"{n}.png", picture(n, size))
            save(root / split / "masks" / f"{n}.png", blocks(n, len(names), size))
    (root / "classes.txt").write_text("\n".join(names))
    return root


def boxes_dataset(root, counts=(("train", 8), ("val", 2)), seed=0):
    """In COCO's form, with the classes cup, left hand and right hand."""
    random = np.random.default_rng(seed)
    for split, count in counts:
        names = enumerate(["cup", "left hand", "right hand"], 1)
        values = document(count) | {"categories": [{"id": n, "name": name} for n, name in names]}
        values["annotations"] = [
            {"image_id": image, "category_id": int(random.integers(1, 4)), "bbox": box.tolist()}
            for image in range(1, count + 1)
            for box in random.uniform((-5, -5, 8, 8), (110, 80, 60, 60), (image % 7, 4))
        ]
        write(root / split / "labels.json", values)
    return root
