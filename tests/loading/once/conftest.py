"""Datasets that store each image once. Do not change them."""

import numpy as np
import pytest

from tests.datasets import JOINTS, SKELETON, build, folders_dataset, write

SIZE = {"size": "96x64", "eval.size": "96x64"}


def objects_dataset(root, counts, sides=(40, 110)):
    """Each object is a triangle, with its box and five joints. Some images have a crowd."""
    random = np.random.default_rng(0)
    category = {"keypoints": JOINTS, "skeleton": SKELETON}
    names = enumerate(["cup", "left hand", "right hand"], 1)
    categories = [{"id": n, "name": name} | category for n, name in names]
    for split, count in counts.items():
        images, objects = [], []
        for n in range(count):
            size = random.integers(*sides, 2)
            width, height = size.tolist()
            images.append({"id": n, "file_name": f"{n}.png", "width": width, "height": height})
            for row in range(n % 5):
                start = random.random(2) * size / 2
                box = np.array([start, start + (0.2 + 0.3 * random.random(2)) * size]).round(2)
                points = np.c_[box[0] + random.random((5, 2)) * (box[1] - box[0]), [2, 2, 1, 2, 2]]
                objects.append(
                    {
                        "id": 1000 + len(objects),
                        "image_id": n,
                        "category_id": int(random.integers(1, 4)),
                        "iscrowd": int(row == 3),
                        "bbox": [*box[0], *(box[1] - box[0])],
                        "segmentation": [[*box[0], box[1, 0], box[0, 1], *box[1]]],
                        "keypoints": points.ravel().tolist(),
                    }
                )
        values = {"images": images, "annotations": objects, "categories": categories}
        write(root / split / "labels.json", values)
    return root


@pytest.fixture(scope="session")
def objects(tmp_path_factory):
    return objects_dataset(tmp_path_factory.mktemp("objects"), {"train": 45, "val": 7})


@pytest.fixture(scope="session")
def once(objects, tmp_path_factory):
    """Return a function that builds a recipe on first use, in shards of three samples."""
    root, made = tmp_path_factory.mktemp("once"), {}

    def built(recipe="detect", image="raw", format="wds", **settings):
        key = recipe, image, format, *settings.items()
        if key not in made:
            source, src = "coco", objects
            if recipe == "segmentation":
                source, src = "folders", folders_dataset(root / f"{len(made)}-masks")
                settings["crop.padding"] = 114
            with pytest.MonkeyPatch.context() as patch:
                tasks = property(lambda plan: -(-len(plan.selection.records) // 3))
                patch.setattr("precomp.building.plan.SplitPlan.task_count", tasks)
                options = {"recipe": recipe, "image": image, "format": format, "views": None}
                out = root / str(len(made))
                made[key] = build(src, out, source, set=SIZE | settings, **options)
        return made[key]

    return built
