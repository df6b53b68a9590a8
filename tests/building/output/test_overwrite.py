"""An overwrite never leaves its destination without a whole dataset."""

import errno
import itertools
import os
import random
import shutil

import pytest
import zarr

from precomp import DataError
from precomp.building.output.bucket import Bucket
from precomp.building.output.folder import Folder
from precomp.store.manifest import find_dataset
from tests.building.output.test_bucket import objects, scratch  # noqa: F401
from tests.building.output.test_kills import fail_at
from tests.building.tiny import FORMATS, SETTINGS, TASKS, build, contents, stamps, stored
from tests.datasets import loader, plain_batch


@pytest.fixture(scope="module")
def earlier(_tiny_source, tmp_path_factory):
    """Another build in each format, with one task a split."""
    root = tmp_path_factory.mktemp("earlier")
    return {f: build(_tiny_source, root / f, format=f, seed=1, views=3) for f in FORMATS}


def stock_zarr_samples(folder):
    group = zarr.open_group(folder, mode="r")["train"]
    return [
        sum(len(group[name]["image"][:].any(axis=(1, 2, 3)).nonzero()[0]) for name in view)
        for view in group.attrs["views"]
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("before", "after"), [("zarr", "wds"), ("wds", "wds"), ("zarr", "zarr")])
def test_a_stop_at_any_step_leaves_a_whole_dataset_and_no_task_is_built_twice(
    src, clean, earlier, tmp_path, monkeypatch, before, after
):
    """Each copy is what a kill before that step would have left."""
    out, copies = shutil.copytree(earlier[before], tmp_path / "out"), []

    def copying(method):
        def step(*given):
            if not copies or contents(out) != contents(copies[-1]):
                copies.append(shutil.copytree(out, tmp_path / str(len(copies))))
            return method(*given)

        return step

    with monkeypatch.context() as patch:
        for name in ("publish", "remove"):
            patch.setattr(Folder, name, copying(getattr(Folder, name)))
        build(src, out, format=after, overwrite=True)
    assert contents(out) == contents(clean[after])
    new = [[stored(earlier[before]), stored(clean[after])].index(stored(each)) for each in copies]
    assert new == sorted(new)
    assert min(new.count(0), new.count(1)) > 5
    if after == "zarr":
        assert all(stock_zarr_samples(each) in ([7] * 3, [7] * 2) for each in copies)
        return
    for each in copies[new.index(1) - 1 :]:
        assert loader(each).num_samples == 7
        with monkeypatch.context() as patch:
            patch.setattr("precomp.building.task._render", None)
            assert contents(build(src, each, overwrite=True)) == contents(clean[after])


@pytest.mark.slow
@pytest.mark.parametrize(("format", "step"), [("wds", 4), ("zarr", 40)])
def test_stops_in_a_bucket_leave_a_whole_dataset(src, bucket, tmp_path, monkeypatch, format, step):
    """Each run is stopped after a seeded number of writes, and the next one goes on."""
    options = {"split": "train", "limit": 1, "views": 1}
    old = build(src, tmp_path / "old", image="packed", **options)
    new = build(src, tmp_path / "new", format=format, **options)
    url, draw, seen, request = bucket.upload(old), random.Random(0), [], Bucket._request
    for least in itertools.count(2, step):
        left = itertools.count(least + draw.randrange(3), -1)

        def stopping(self, method, left=left, **arguments):
            writes = method.startswith(("put", "copy", "delete"))
            if writes and "/locks/" not in arguments["Key"] and next(left) <= 0:
                raise KeyboardInterrupt
            return request(self, method, **arguments)

        monkeypatch.setattr(Bucket, "_request", stopping)
        try:
            build(src, url, format=format, overwrite=True, **options)
            break
        except KeyboardInterrupt:
            seen.append([stored(old), stored(new)].index(stored(find_dataset(url))))
    assert (seen, set(seen)) == (sorted(seen), {0, 1})
    assert objects(bucket) == contents(new)


def test_parts_leave_the_old_dataset_until_the_last_has_ended(src, clean, earlier, tmp_path):
    out = shutil.copytree(earlier["wds"], tmp_path / "out")
    build(src, out, part="1/2", overwrite=True)
    assert stored(out) == stored(earlier["wds"])
    assert contents(build(src, out, part="2/2", overwrite=True)) == contents(clean["wds"])


def test_a_stopped_overwrite_is_reported_and_gives_way_to_another(src, clean, tmp_path, capsys):
    out = shutil.copytree(clean["wds"], tmp_path / "out")
    build(src, out, part="1/2", overwrite=True, seed=2, format="zarr")
    build(src, out)
    assert "--overwrite of this dataset is unfinished" in capsys.readouterr().err
    assert contents(build(src, out, overwrite=True)) == contents(clean["wds"])


def test_a_disk_without_hard_links_serves_too(src, clean, earlier, tmp_path, monkeypatch):
    def refuse(*paths):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    monkeypatch.setattr(os, "link", refuse)
    out = shutil.copytree(earlier["wds"], tmp_path / "out")
    assert contents(build(src, out, overwrite=True)) == contents(clean["wds"])


def test_without_room_for_both_only_delete_first_goes_ahead(
    src, clean, earlier, tmp_path, monkeypatch
):
    out = shutil.copytree(earlier["wds"], tmp_path / "out")
    usage = shutil.disk_usage(out)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(DataError, match=r"no room for both.*--delete-first"):
        build(src, out, overwrite=True)
    assert contents(out) == contents(earlier["wds"])
    assert contents(build(src, out, delete_first=True)) == contents(clean["wds"])


@pytest.mark.parametrize("step", range(3, 13, 3))
def test_a_stopped_delete_first_never_leaves_a_mixture(
    src, clean, earlier, tmp_path, monkeypatch, step
):
    out = shutil.copytree(earlier["wds"], tmp_path / "out")
    with monkeypatch.context() as patch, pytest.raises(DataError, match="No space"):
        fail_at(patch, step, Folder, "publish", "remove")
        build(src, out, delete_first=True)
    with pytest.raises(DataError, match="unfinished"):
        loader(out)
    assert contents(build(src, out, delete_first=True)) == contents(clean["wds"])


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("how", ["overwrite", "delete_first"])
def test_rebuilding_one_split_keeps_the_others(src, clean, tmp_path, rendered, format, how):
    out = shutil.copytree(clean[format], tmp_path / "out")
    before = {path: stamp for path, stamp in stamps(out).items() if "train/view" in path}
    options = {"format": format, "set": SETTINGS | {"eval.size": "64x64"}}
    build(src, out, split="val", **options, **{how: True})
    assert rendered == [("val-00000", [0])]
    assert before.items() <= stamps(out).items()
    assert plain_batch(out, "val")["image"].shape[2:] == (64, 64)
    assert contents(out) == contents(build(src, tmp_path / "fresh", **options))


def test_a_split_is_added_or_repaired_without_overwrite(src, tmp_path, rendered):
    out = build(src, tmp_path / "out", split="val", image="packed")
    for _ in range(2):
        build(src, out, split="train")
    assert sorted(name for name, _ in rendered) == TASKS
    (out / "val/view00-00000.tar").unlink()
    build(src, out, split="val")
    assert contents(out) == contents(build(src, tmp_path / "both", image="packed"))


def test_a_split_that_would_not_match_or_is_unfinished_stops_the_rebuild(src, clean, tmp_path):
    out = shutil.copytree(clean["wds"], tmp_path / "out")
    with pytest.raises(DataError, match=r"also holds train.*heatmaps\.sigma was 8\.0"):
        build(src, out, split="val", overwrite=True, set=SETTINGS | {"heatmaps.sigma": 6})
    assert contents(out) == contents(clean["wds"])
    (out / "manifest.json").unlink()
    with pytest.raises(DataError, match="also has train, which would be lost"):
        build(src, out, split="val", overwrite=True)
