"""A COCO-format job of any size, made by repeating a small dataset's images under new ids."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import precomp
from precomp.building.selection import select
from precomp.demo.dataset import write_dataset
from precomp.recipes import load_recipe
from precomp.sources import coco
from precomp.sources.record import Request

VIEWS = 4
"""As full COCO gets."""


@dataclass(frozen=True)
class Workload:
    recipe: str
    annotations: Path
    root: Path
    files: list[Path]

    def build(self, out: Path, **options: Any) -> Path:
        options = {"recipe": self.recipe, "views": VIEWS, "quiet": True, **options}
        return precomp.build("coco", src=self.annotations, images=self.root, out=out, **options)


def make_workload(
    src: Path | None, images: int, scratch: Path, recipe: str = "openpose"
) -> Workload:
    """From the training images of `src` that the recipe uses, or else from the demo's figures."""
    if src is None:
        src = scratch / "figures"
        write_dataset(src, {"train": 100})
    settings = load_recipe(recipe)
    source = coco.open_dataset(Request(src, ["train"])).read(settings)
    split = source.splits[0]
    found = select(split, source.root, None, settings, limit=None, strict=False).records
    records = [found[n % len(found)] for n in range(images)]

    document = json.loads(split.file.read_bytes())
    by_image = defaultdict(list)
    for annotation in document["annotations"]:
        by_image[annotation["image_id"]].append(annotation)
    document["images"] = [{"id": n, "file_name": record.file} for n, record in enumerate(records)]
    document["annotations"] = [
        annotation | {"image_id": n}
        for n, record in enumerate(records)
        for annotation in by_image[record.image_id]
    ]
    annotations = scratch / f"train-{recipe}-{images}.json"
    annotations.write_text(json.dumps(document))
    return Workload(recipe, annotations, source.root, [Path(record.path) for record in records])
