"""The same images are laid out for the recipes that store them once, and for stock loaders."""

import json
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

import precomp
from benchmarks.part import Setup
from benchmarks.workload import SHARD_BYTES, make_workload
from precomp.arrays import Array

_PACKED_BYTES = 7 / 8
"""A packed pixel takes this many bytes."""
_STOCK_IMAGES = 600
"""This is far more than the 128 images that Ultralytics keeps decoded."""


def build(source: str, src: Path, out: Path, recipe: str, **options: Any) -> Path:
    options = {"image": "packed", "quiet": True, "split": "train", **options}
    precomp.build(source, src=src, out=out, recipe=recipe, **options)
    return out


def coco_build(setup: Setup, images: int, out: Path, recipe: str, **options: Any) -> Path:
    workload = make_workload(setup.src, images, out.parent, recipe)
    return build("coco", workload.annotations, out, recipe, images=workload.root, **options)


def coco_shards(setup: Setup, recipe: str) -> Path:
    def make(folder: Path) -> None:
        images = _enough(setup, _photos(setup, folder, recipe))
        coco_build(setup, images, folder / "shards", recipe)

    return setup.cached(f"{recipe}-once", make) / "shards"


def class_folders(setup: Setup) -> Path:
    """Return a folder that has the photos in ten classes, and their `shards`."""

    def make(folder: Path) -> None:
        photos = _photos(setup, folder)
        for n in range(_enough(setup, photos)):
            # A class repeats whole photos, so that no photo has two classes.
            photo = photos[n % len(photos)]
            _link(photo, folder / f"source/train/{n % len(photos) % 10}/{n}{photo.suffix}")
        build("imagefolder", folder / "source", folder / "shards", "classify")

    return setup.cached("classify-once", make)


def street_folders(setup: Setup) -> Path:
    """Return a folder that has Cityscapes' photos with maps of class ids, and their `shards`."""

    def make(folder: Path) -> None:
        assert setup.cityscapes
        photos = sorted(setup.cityscapes.glob("leftImg8bit/train/*/*.png"))[:_STOCK_IMAGES]
        colours: dict[int, int] = {}
        for n in range(_enough(setup, photos)):
            photo, labels = photos[n % len(photos)], folder / f"ids-{n % len(photos)}.png"
            if not labels.exists():
                name = photo.name.replace("leftImg8bit", "gtFine_color")
                with Image.open(
                    setup.cityscapes / "gtFine/train" / photo.parent.name / name
                ) as file:
                    words = np.array(file.convert("RGBX")).view(np.uint32)[..., 0]
                found, places = np.unique(words, return_inverse=True)
                ids = [colours.setdefault(colour, len(colours)) for colour in found.tolist()]
                Image.fromarray(np.array(ids, np.uint8)[places]).save(labels)
            _link(photo, folder / f"source/train/images/{n}.png")
            _link(labels, folder / f"source/train/masks/{n}.png")
        (folder / "source/classes.txt").write_text("\n".join(f"class{n}" for n in colours.values()))
        settings = {"size": "1024x512", "crop.fit": "short", "crop.scale": [1, 4]}
        build("folders", folder / "source", folder / "shards", "segmentation", set=settings)

    return setup.cached("cityscapes-once", make)


def stock_folders(setup: Setup) -> Path:
    """Return a folder of what the other projects read.

    YOLO's layout is under `detect`, `segment` and `pose`. `coco.json` and `people.json` annotate
    those images, and `masks` has their label maps.
    """

    def make(folder: Path) -> None:
        _write_stock(setup, folder, "detect-pose", "people.json", ("pose",))
        document = _write_stock(setup, folder, "detect", "coco.json", ("detect", "segment"))
        (folder / "classes").write_text(str(len(document["categories"])))
        (folder / "masks").mkdir()
        shapes = {each["id"]: (each["height"], each["width"]) for each in document["images"]}
        maps = {n: np.zeros(shape, np.uint8) for n, shape in shapes.items()}
        for each in document["annotations"]:
            outlines = [np.reshape(part, (-1, 2)).astype(np.int32) for part in each["segmentation"]]
            cv2.fillPoly(maps[each["image_id"]], outlines, each["category_id"])
        for n, ids in maps.items():
            Image.fromarray(ids).save(folder / f"masks/{n}.png")

    return setup.cached("stock", make)


def _write_stock(
    setup: Setup, folder: Path, recipe: str, name: str, tasks: tuple[str, ...]
) -> dict[str, Any]:
    """Write YOLO's layout for each of `tasks`, and a COCO file of the same images."""
    workload = make_workload(setup.src, setup.scaled(_STOCK_IMAGES, 64), folder, recipe)
    document: dict[str, Any] = json.loads(workload.annotations.read_bytes())
    classes = {each["id"]: n for n, each in enumerate(document["categories"])}
    objects = [each for each in document["annotations"] if not each.get("iscrowd")]
    by_image = defaultdict(list)
    for n, each in enumerate(objects):
        by_image[each["image_id"]].append(each | {"id": n})
    for image, photo in zip(document["images"], workload.files, strict=True):
        with Image.open(photo) as file:
            size = np.array(file.size)
        image |= {"file_name": f"{image['id']}{photo.suffix}"}
        image["width"], image["height"] = size.tolist()
        for task in tasks:
            rows = (
                (classes[each["category_id"]], *_yolo_values(each, size, task).round(6))
                for each in by_image[image["id"]]
            )
            _link(photo, folder / task / "images" / image["file_name"])
            (folder / task / "labels").mkdir(exist_ok=True)
            text = "".join(" ".join(map(str, row)) + "\n" for row in rows)
            (folder / task / f"labels/{image['id']}.txt").write_text(text)
    document["images"] = [image for image in document["images"] if by_image[image["id"]]]
    document["annotations"] = [each for rows in by_image.values() for each in rows]
    (folder / name).write_text(json.dumps(document))
    return document


def _yolo_values(annotation: dict[str, Any], size: Array, task: str) -> Array:
    if task == "segment":
        outline: Array = np.concatenate(annotation["segmentation"]).reshape(-1, 2) / size
        return outline.clip(0, 1).ravel()
    start, sides = np.reshape(annotation["bbox"], (2, 2))
    box: Array = np.r_[(start + sides / 2) / size, sides / size].clip(0, 1)
    if task == "detect":
        return box
    joints = np.reshape(annotation["keypoints"], (-1, 3)) / (*size, 1)
    return np.concatenate([box, joints.clip(0, (1, 1, 2)).ravel()])


def _photos(setup: Setup, folder: Path, recipe: str = "detect") -> list[Path]:
    return list(dict.fromkeys(make_workload(setup.src, _STOCK_IMAGES, folder, recipe).files))


def _enough(setup: Setup, photos: list[Path]) -> int:
    """Return how many of these photos, repeated, fill `SHARD_BYTES` when packed."""
    pixels = 0
    for photo in photos:
        with Image.open(photo) as file:
            pixels += math.prod(file.size)
    return setup.scaled(math.ceil(SHARD_BYTES * len(photos) / pixels / _PACKED_BYTES), 64)


def _link(file: Path, place: Path) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    place.symlink_to(file)
