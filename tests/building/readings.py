"""Datasets that are read and never decoded, which is quick enough for property tests."""

import json

from precomp.building.inputs.reading import read
from precomp.building.options import ReadOptions
from precomp.sources.record import Request


def reading(*src, source="coco", set=(), split=(), **options):
    request = Request(splits=split)
    return read(ReadOptions(source=source, src=src, request=request, changes=set, **options))


def listed(file, values):
    """Write a document, and an empty file for each of its images."""
    for entry in values["images"]:
        path = file.parent / entry["file_name"]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    file.write_text(json.dumps(values))
    return file


def files(found):
    return {name: [record.file for record in split.records] for name, split in found.splits.items()}


def boxed(categories, boxes, count=1):
    """`categories` by id, and rows of image id, category id, x, y, width and height."""
    return {
        "images": [
            {"id": n, "file_name": f"{n}.png", "width": 120, "height": 90}
            for n in range(1, count + 1)
        ],
        "categories": [{"id": n, "name": name} for n, name in categories.items()],
        "annotations": [
            {
                "id": n,
                "image_id": image,
                "category_id": category,
                "bbox": [x, y, w, h],
                "segmentation": [[x, y, x + w, y, x + w, y + h, x, y + h]],
            }
            for n, (image, category, x, y, w, h) in enumerate(boxes, 1)
        ],
    }
