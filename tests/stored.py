"""Build datasets that store each image once, and read them by the format page's own code."""

import numpy as np
from pycocotools import mask as coco_mask

import precomp
from tests.datasets import document, manifest, snippets, write


def build_once(src, out, source="coco", **options):
    return precomp.build(source, src=src, out=out, **{"workers": 1, "quiet": True} | options)


def stored(path, split="train"):
    """The split's whole images and labels, by file name."""
    names = {}
    for code in snippets("docs/format.md")[:3]:
        exec(code, names)
    read = names["samples" if manifest(path)["format"] == "wds" else "zarr_samples"]
    samples = read(path, split, decode=names["decode_once"])
    return {sample["source"]["file"]: sample for sample in samples}


def names(path):
    return [each["name"] for each in manifest(path)["classes"]]


def rle(mask, compressed=True):
    if compressed:
        encoded = coco_mask.encode(np.asfortranarray(mask, np.uint8))
        return {"size": encoded["size"], "counts": encoded["counts"].decode()}
    edges = np.flatnonzero(np.diff(mask.T.ravel(), prepend=0))
    counts = np.diff(edges, prepend=0, append=mask.size)
    return {"size": list(mask.shape), "counts": counts.tolist()}


def coco_pixels(outline, width, height):
    if isinstance(outline, list):
        outline = coco_mask.merge(coco_mask.frPyObjects(outline, height, width))
    elif isinstance(outline["counts"], list):
        outline = coco_mask.frPyObjects(outline, height, width)
    return coco_mask.decode(outline).astype(bool)


def instances_dataset(root, counts=(("train", 4), ("val", 2))):
    """Each image of 120x90 has a polygon, an RLE mask that overlaps it, and a crowd."""
    for split, count in counts:
        categories = [{"id": 3, "name": "cup"}, {"id": 7, "name": "plate"}]
        values = document(count) | {"categories": categories, "annotations": []}
        for image in range(1, count + 1):
            y, x = np.mgrid[:90, :120]
            ring = abs(np.hypot(x - 50 - image, y - 40) - 20) < 6
            for n, category, outline, crowd in (
                (1, 7, rle((x > 90) & (y < 30), compressed=False), 1),
                (2, 3, [[10.5, 12, 70 + image, 20.25, 40, 80]], 0),
                (3, 7, rle(ring), 0),
            ):
                entry = {"id": 10 * image + n, "image_id": image, "category_id": category}
                values["annotations"].append(entry | {"segmentation": outline, "iscrowd": crowd})
        write(root / split / "labels.json", values)
    return root
