"""Build, load and score through an installed precomp. `make test-lowest` runs this."""

import tempfile
from pathlib import Path

import precomp
from precomp.demo.dataset import write_dataset

BUILDS = [
    ("openpose", "wds", "packed", "oks_ap50"),
    ("yolov2", "zarr", "jpeg", "map50"),
    ("segmentation", "wds", "raw", "miou"),
]

with tempfile.TemporaryDirectory() as folder:
    src = Path(folder, "data")
    write_dataset(src, {"train": 8, "val": 8})
    for recipe, format, image, score in BUILDS:
        options = {"recipe": recipe, "format": format, "image": image, "views": 2, "workers": 1}
        out = precomp.build("coco", src=src, out=Path(folder, recipe), quiet=True, **options)
        assert len(next(iter(precomp.Loader(out, "train", batch_size=4)))["image"]) == 4
        loader = precomp.Loader(out, "val", batch_size=4)
        evaluator = precomp.Evaluator(loader)
        for batch in loader:
            evaluator.update(batch, batch)
        print(recipe, score, value := evaluator.compute()[score])
        assert value > 0.7
