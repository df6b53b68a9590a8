import resource
import subprocess
import sys

import numpy as np
import pytest
import zarr

from precomp.fields import LabelsField
from precomp.store.formats import STORES
from precomp.store.members import layout_members
from precomp_schemas.manifest import Layout
from tests.datasets import manifest, snippets


@pytest.mark.parametrize("recipe", ["openpose", "yolov2", "segmentation", "cam2bev"])
def test_every_array_is_sharded_named_and_explained(tiny, recipe):
    folder = tiny("zarr", recipe, "raw")
    root, values = zarr.open_group(folder, mode="r"), manifest(folder)
    assert root.attrs["splits"] == ["train", "val"]
    for key in ("recipe", "skeleton", "classes"):
        assert root.attrs[key] == values[key]
    for name in root.attrs["splits"]:
        split, lengths = root[name], {}
        assert split.attrs["layout"] == values["splits"][name]["layout"]
        assert sorted(split.group_keys()) == [name for v in split.attrs["views"] for name in v]
        shard = split[split.attrs["views"][0][0]]
        assert set(shard.array_keys()) == {"index", *shard["index"].attrs["members"]}
        for _, array in shard.arrays():
            assert array.shards[0] >= len(array[:])
            assert array.attrs["description"]
            for axis, length in zip(array.metadata.dimension_names, array.shape, strict=True):
                assert lengths.setdefault(axis, length) == length
        assert lengths["sample"] == shard.attrs["samples"] == split.attrs["samples"]


def test_a_file_is_what_zarr_would_write(tiny, tmp_path):
    ours = tiny("zarr", "cam2bev", "raw") / "train/view00-00000/inputs"
    (tmp_path / "zarr.json").write_bytes((ours / "zarr.json").read_bytes())
    zarr.open_array(tmp_path, mode="r+")[:] = zarr.open_array(ours, mode="r")[:]
    assert (tmp_path / "c.0.0.0.0").read_bytes() == (ours / "c.0.0.0.0").read_bytes()


def test_stock_zarr_reads_a_dataset_without_precomp_or_a_warning(tiny):
    code = "\n".join(
        [
            "import sys; sys.modules['precomp'] = sys.modules['precomp_schemas'] = None",
            snippets("docs/format.md")[0].replace("import webdataset", ""),
            snippets("docs/format.md")[1],
            "print([s['image'].shape for s in zarr_samples(sys.argv[1], 'train', 1)])",
        ]
    )
    printed = subprocess.check_output([sys.executable, "-Werror", "-c", code, tiny("zarr")])
    assert printed.decode() == f"{[(3, 24, 32)] * 4}\n"


def test_a_task_writes_more_files_at_once_than_the_soft_limit_allows(tmp_path):
    fields = tuple(LabelsField(f"map{n}", 2, None) for n in range(8))
    layout = Layout((256, 256), (256, 256), 4, False, "x", fields, ())
    members, store = layout_members(layout), STORES["zarr"]
    axes = {member.name: len(member.axes) for member in members}
    values = [*[np.ones((256, 256), np.uint8)] * 8, np.eye(2, 3), b"{}"]
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        paths = [store.shard_paths("train", view, 0, axes) for view in range(40)]
        writers = [store.writer(tmp_path, each, members) for each in paths]
        for writer in writers:
            writer.add("0", values)
        assert sum(path.is_file() for path in tmp_path.rglob("*")) == 320
        for writer in writers:
            writer.discard()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
