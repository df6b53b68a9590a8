"""A COCO-format job of any size, made by repeating a small dataset's images under new ids."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import precomp
from precomp.demo.dataset import write_dataset
from precomp.recipes import load_recipe
from precomp.sources import coco
from precomp.sources.locate import find_images
from precomp.sources.record import Request

VIEWS = 4
"""As full COCO gets."""


@dataclass(frozen=True)
class Workload:
    annotations: Path
    root: Path
    files: list[Path]

    def build(self, out: Path, **options: Any) -> Path:
        return precomp.build(
            "coco",
            src=self.annotations,
            images=self.root,
            out=out,
            views=VIEWS,
            quiet=True,
            **options,
        )


def make_workload(src: Path | None, images: int, scratch: Path) -> Workload:
    """From the labelled training images of `src`, or else from the demo's figures."""
    if src is None:
        src = scratch / "figures"
        write_dataset(src, {"train": 100})
    source = coco.open_dataset(Request(src, ["train"])).read(load_recipe("openpose"))
    split = source.splits[0]
    labelled = [
        record for record in split.records if record.people is not None and len(record.people)
    ][:images]
    found = find_images(labelled, split, source.root, None).records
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
    annotations = scratch / f"train-{images}.json"
    annotations.write_text(json.dumps(document))
    return Workload(annotations, source.root, [Path(record.path) for record in records])
