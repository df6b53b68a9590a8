"""A source that tests edit, and a comparison of datasets that does not depend on their shards."""

import json
import tarfile
from collections import Counter, defaultdict

import numpy as np
import pytest
import zarr

from precomp.reports.verify import verify
from tests.building.tiny import SETTINGS
from tests.datasets import build, document, manifest, person, picture

SIZE = 48, 36


class Source:
    """A COCO dataset with keypoints and boxes, whose edits are drawn from a seed."""

    def __init__(self, root, train, val=0, seed=0, **options):
        self.root, self.random, self.last_id = root, np.random.default_rng(seed), 0
        self.options = {"views": 2, "set": SETTINGS} | options
        self.categories = document()["categories"]
        self.images = {"train": [], "val": []} if val else {"train": []}
        for split, count in zip(self.images, (train, val), strict=False):
            self.add(count, split)

    def add(self, count, split="train", category=1, anywhere=False):
        for _ in range(count):
            self.last_id += 1
            image = {"id": self.last_id, "file_name": f"{self.last_id}.bmp", "labels": []}
            images = self.images[split]
            images.insert(self.random.integers(len(images) + 1) if anywhere else len(images), image)
            self.repaint(image, split)
            self.annotate(image, category)

    def remove(self, count, split="train"):
        for _ in range(min(count, len(self.images[split]) - 2)):
            self.images[split].pop(self.random.integers(len(self.images[split])))

    def pick(self, split="train"):
        return self.images[split][self.random.integers(len(self.images[split]))]

    def path(self, image, split="train"):
        return self.root / split / image["file_name"]

    def repaint(self, image, split="train"):
        self.path(image, split).parent.mkdir(parents=True, exist_ok=True)
        picture(self.random.integers(2**32), SIZE).save(self.path(image, split))

    def annotate(self, image, category=1):
        """Add a person, which moves the views of a pose recipe."""
        points = np.column_stack([self.random.uniform(0, 1, (5, 2)) * SIZE, [2] * 5])
        box = self.random.uniform((0, 0, 8, 8), (20, 15, 25, 20)).tolist()
        label = person(image["id"], points.ravel().tolist(), bbox=box, category_id=category)
        image["labels"].append(label)

    def occlude(self, image):
        """Change a joint's flag, which moves no view."""
        keypoints = image["labels"][0]["keypoints"]
        keypoints[2] = 3 - keypoints[2]

    def save(self):
        for split, images in self.images.items():
            values = {
                "images": [{"id": each["id"], "file_name": each["file_name"]} for each in images],
                "annotations": [a | {"image_id": i["id"]} for i in images for a in i["labels"]],
                "categories": self.categories,
            }
            (self.root / split / "labels.json").write_text(json.dumps(values))
        return self.root

    def build(self, out, **options):
        return build(self.save(), out, **self.options | options)


def _tar_samples(out, split, view):
    """Read every tar that a glob finds, as a stock reader without the manifest would."""
    samples = defaultdict(dict)
    for path in sorted((out / split).glob(f"view{view:02d}-*.tar")):
        with tarfile.open(path) as tar:
            for entry in tar:
                key, _, name = entry.name.partition(".")
                assert name not in samples[key]
                samples[key][name] = tar.extractfile(entry).read()
    return list(samples.values())


def _zarr_samples(out, split, view):
    group, samples = zarr.open_group(out / split, mode="r"), []
    names = group.attrs["views"][view]
    assert names == sorted(path.name for path in (out / split).glob(f"view{view:02d}-*"))
    for shard in (group[name] for name in names):
        arrays = {name: shard[name][:] for name in shard["index"].attrs["members"]}
        for entries in shard["index"][:]:
            pairs = zip(arrays.items(), entries, strict=True)
            samples.append({name: array[a:b].tobytes() for (name, array), (a, b, _) in pairs})
    return samples


def _summed(shards):
    sums = Counter()
    for shard in shards:
        for name, value in (shard["counts"] | (shard["statistics"] or {})).items():
            sums.update({(name, n): int(count) for n, count in enumerate(str(value).split())})
    return +sums


def meaning(out):
    """Verify a dataset, and return all that it holds, but for the order of its training samples."""
    verify(out, pytest.fail)
    found = manifest(out)
    read = _tar_samples if found["format"] == "wds" else _zarr_samples
    for name, split in found["splits"].items():
        views = [read(out, name, view) for view in range(split["views"])]
        orders = [[sample["source.json"] for sample in view] for view in views]
        assert orders == orders[:1] * len(views) and len(orders[0]) == split["samples"]
        if name == "train":
            views = [sorted(view, key=lambda sample: sample["source.json"]) for view in views]
        split["bad_samples"].sort(key=str)
        split |= {"shards": views, "statistics": _summed(split["shards"])}
        del found["inputs"][name]["tasks"], found["inputs"][name]["updated"]
    del found["checksum"], found["files"]
    return found


def unlisted(out):
    """Return the files that neither the manifest nor the job refers to."""
    found = manifest(out)
    shards = [shard for split in found["splits"].values() for shard in split["shards"]]
    listed = {file["path"] for each in (found, *shards) for file in each["files"]}
    listed |= {"manifest.json", ".precomp/job.json"}
    for name, inputs in found["inputs"].items():
        listed |= {f".precomp/receipts/{name}-{n:05d}.json" for n in range(inputs["tasks"])}
    return {str(path.relative_to(out)) for path in out.rglob("*") if path.is_file()} - listed
