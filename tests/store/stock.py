"""Shards as stock webdataset and zarr read them, and as the manifest lists them."""

import io

import numpy as np
import webdataset
import zarr

from tests.datasets import manifest, snippets


def canvases(format, path, split="train", view=0):
    """By the format page's own code."""
    names = {}
    exec("\n".join(snippets("docs/format.md")), names)
    return list(names[{"wds": "samples", "zarr": "zarr_samples"}[format]](path, split, view))


def member_bytes(format, root, paths, members):
    """For each sample of one shard, the data of each member."""
    if format == "wds":
        return [
            [
                np.load(io.BytesIO(sample[name])).tobytes() if ".npy" in name else sample[name]
                for name in members
            ]
            for sample in webdataset.WebDataset(str(root / paths[0]), shardshuffle=False)
        ]
    group = zarr.open_group((root / paths[-1]).parent, mode="r")
    arrays = [group[name][:] for name in group["index"].attrs["members"]]
    return [
        [array[start:stop].tobytes() for array, (start, stop, _) in zip(arrays, row, strict=True)]
        for row in group["index"][:]
    ]


def listed_files(root):
    """The paths of all files but the manifest."""
    values = manifest(root)
    shards = [shard for split in values["splits"].values() for shard in split["shards"]]
    return [file["path"] for owner in (values, *shards) for file in owner["files"]]
