"""What every store must do. `format` runs each test against all of them."""

import errno
import os
import re
import shutil

import google_crc32c
import numpy as np
import pytest

from precomp import DataError
from precomp.building.estimate import STORAGES
from precomp.fields import (
    BoxesField,
    LabelsField,
    MapsField,
    PixelsField,
    PointsField,
)
from precomp.recipes import built_in_names
from precomp.store.disk import files
from precomp.store.formats import STORES
from precomp.store.manifest import read_manifest
from precomp.store.members import layout_members
from precomp_schemas.manifest import Layout, Shard
from tests.datasets import build, digests, document, loader, plain_batch, write
from tests.store.make_version import passes
from tests.store.stock import canvases, listed_files, member_bytes

EVERY = [
    (recipe, image)
    for recipe in built_in_names()
    for image in (STORAGES[:1] if recipe == "cam2bev" else STORAGES)
]


def random_shard(seed):
    """Members of every kind, and values that are empty, tiny, or longer than any buffer."""
    random = np.random.default_rng(seed)
    fields = (
        PixelsField("image", STORAGES[seed % 3]),
        MapsField("maps", 1, (0.0,) * 30, None),
        PointsField("points", 4000, int(random.integers(1, 20)), None),
        LabelsField("labels", 3, None, [None, 1, 3][seed // 3 % 3]),
        BoxesField("boxes", 4000, 2, None),
    )
    canvas = tuple((4 * random.integers(4, 50, 2)).tolist())
    members = layout_members(Layout(canvas, canvas, 4, False, "x", fields, ("annotations.json",)))
    longest = random.choice([0, 3, 4000], len(members))

    def value(member, most):
        rows = () if member.most_rows is None else (int(random.integers(most + 1)),)
        data = random.bytes(member.unit * int(np.prod(rows)))
        if not member.name.endswith(".npy"):
            return data
        return np.frombuffer(data, member.dtype).reshape(*rows, *member.shape)

    count = random.choice([1, 2, 13, 29])
    return members, [list(map(value, members, longest)) for _ in range(count)]


def start_shard(format, root, members, samples):
    store = STORES[format]
    paths = store.shard_paths("train", 0, 0, {m.name: len(m.axes) for m in members})
    writer = store.writer(root, paths, members)
    for number, values in enumerate(samples):
        writer.add(f"{number:09d}", values)
    return paths, writer


@pytest.mark.parametrize("seed", range(9))
def test_what_is_written_is_what_the_map_and_a_stock_reader_find(format, tmp_path, seed):
    members, samples = random_shard(seed)
    paths, writer = start_shard(format, tmp_path / "all", members, samples)
    shard = Shard(0, len(samples), writer.commit())
    writer.discard()
    assert tuple(file.path for file in shard.files) == paths
    assert digests(tmp_path / "all").keys() == set(paths)
    for file in shard.files:
        data = (tmp_path / "all" / file.path).read_bytes()
        assert (file.size, file.crc32c) == (len(data), google_crc32c.value(data))
    estimate = sum(map(STORES[format].sample_size, samples))
    data = sum(file.size for file in STORES[format].read_files(shard))
    assert data == pytest.approx(estimate, rel=0.05, abs=10_000)

    right = [[v if isinstance(v, bytes) else v.tobytes() for v in values] for values in samples]
    assert member_bytes(format, tmp_path / "all", paths, [m.name for m in members]) == right
    for file in STORES[format].read_files(shard):
        (tmp_path / "few" / file.path).parent.mkdir(parents=True, exist_ok=True)
        os.link(tmp_path / "all" / file.path, tmp_path / "few" / file.path)
    mapped = STORES[format].open_shard(tmp_path / "few", shard, members)
    for row, values in enumerate(right):
        assert [mapped.read(row, column).tobytes() for column in range(len(members))] == values
        assert mapped.table[row, :, 2].tolist() == list(map(google_crc32c.value, values))


def test_a_shard_has_no_named_file_before_its_commit_and_none_after_a_discard(format, tmp_path):
    members, samples = random_shard(0)
    paths, writer = start_shard(format, tmp_path, members, samples * 30)
    assert digests(tmp_path).keys().isdisjoint(paths)
    assert digests(tmp_path)
    writer.discard()
    assert not digests(tmp_path)


@pytest.mark.parametrize(("recipe", "image"), EVERY)
def test_all_formats_give_identical_batches(tiny, recipe, image):
    first, *others = (tiny(format, recipe, image) for format in STORES)
    for other in others:
        np.testing.assert_equal(passes(other), passes(first))
        assert loader(other).info == loader(first).info
        assert loader(other).source(1) == loader(first).source(1)


@pytest.mark.parametrize(
    ("recipe", "image"),
    [("openpose", "packed"), ("yolov2", "jpeg"), ("segmentation", "raw"), ("cam2bev", "raw")],
)
def test_stock_readers_find_what_the_loader_gives(tiny, format, recipe, image):
    root = tiny(format, recipe, image)
    batch, found = plain_batch(root, "val"), canvases(format, root, "val")
    assert [each["source"]["file"] for each in found] == [
        loader(root, "val").source(n)["file"] for n in range(2)
    ]
    dense = batch.keys() & found[0].keys() - {"keypoints", "boxes"}
    assert len(dense) >= 2
    for key in dense:
        slack = 2 if image == "jpeg" and key == "image" else 1e-4  # Decoders differ a little.
        np.testing.assert_allclose([each[key] for each in found], batch[key], atol=slack, rtol=0)
    view = recipe != "cam2bev"
    np.testing.assert_equal(
        canvases(format, root, view=view), canvases("wds", tiny("wds", recipe, image), view=view)
    )


def test_samples_keep_their_order_across_shards_and_bad_images(format, tmp_path):
    file = write(tmp_path / "data" / "a.json", document(100))
    small = {"views": 2, "set": {"size": "16x16", "margin": 0}, "format": format}
    for number in (1, 50, 51):
        (file.parent / f"{number}.png").write_bytes(b"bad")
    out = build(file, tmp_path / "out", **small)
    batches = loader(out)
    kept = [batches.source(n)["file"] for n in range(97)]
    assert set(kept) == {f"{n}.png" for n in range(1, 101) if n not in (1, 50, 51)}
    shards = [s for s in read_manifest(out).splits["train"].shards if s.view == 1]
    names = [member.name for member in layout_members(read_manifest(out).splits["train"].layout)]
    rows = [r for s in shards for r in member_bytes(format, out, [f.path for f in s.files], names)]
    assert len(shards) == 4
    assert [re.search(rb"\d+\.png", row[-1])[0].decode() for row in rows] == kept


def test_the_manifest_lists_every_file(tiny, format):
    root = tiny(format)
    found = {path for path in digests(root) if not path.startswith(".precomp/")}
    assert found == {"manifest.json", *listed_files(root)}


def test_a_missing_file_is_an_error_and_never_a_fill_value(tiny, format, tmp_path):
    root = shutil.copytree(tiny(format), tmp_path / "copy")
    for file in STORES[format].read_files(read_manifest(root).splits["train"].shards[1]):
        opened = loader(root)
        opened.set_epoch(1)
        (root / file.path).rename(tmp_path / "aside")
        for read in (lambda: loader(root), lambda opened=opened: list(opened)):
            with pytest.raises(DataError, match=f"{re.escape(file.path)} is missing"):
                read()
        (tmp_path / "aside").rename(root / file.path)


def test_a_file_cut_while_mapped_raises_and_does_not_kill(tiny, format, tmp_path):
    for column in range(1 if format == "wds" else 8):
        root = shutil.copytree(tiny(format), tmp_path / str(column))
        batches = loader(root, verify=False)
        (right,) = batches
        path = read_manifest(root).splits["train"].shards[0].files[column].path
        os.truncate(root / path, 0)
        batches.set_epoch(0)
        try:
            (batch,) = batches
        except DataError as error:
            assert path in str(error)
        else:
            np.testing.assert_equal(batch, right)


@pytest.mark.parametrize("notes", ["kept", "lost"])
def test_the_build_remakes_a_deleted_file_and_leaves_other_tasks_alone(
    tiny, jobs, format, tmp_path, notes
):
    root, right = shutil.copytree(tiny(format), tmp_path / "copy"), digests(tiny(format), "[!.]*")
    paths = [path for path in listed_files(root) if not path.startswith("val/view")]
    others = [root / path for path in listed_files(root) if path not in paths]
    stamps = [file.stat().st_ino for file in others]
    for path in {*paths[:3], *paths[-2:]}:
        if notes == "lost":
            shutil.rmtree(root / ".precomp", ignore_errors=True)
        (root / path).unlink()
        build(out=root, **jobs["openpose"], format=format, image="packed")
        found = digests(root)
        assert all(found.get(path) == right[path] for path in ("manifest.json", *paths))
    assert [file.stat().st_ino for file in others] == stamps


@pytest.mark.parametrize("share", [0.1, 0.6, 0.99])
def test_a_build_that_was_stopped_ends_with_the_same_bytes(
    tiny, jobs, format, tmp_path, monkeypatch, share
):
    right, options = tiny(format), jobs["openpose"] | {"format": format, "image": "packed"}
    room = [share * sum(file.stat().st_size for file in right.rglob("*") if file.is_file())]
    write_bytes = files.NewFile.write

    def filling(file, data):
        room[0] -= len(data)
        if room[0] < 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write_bytes(file, data)

    with monkeypatch.context() as patch:
        patch.setattr(files.NewFile, "write", filling)
        with pytest.raises(DataError, match="No space left"):
            build(out=tmp_path, **options)
    with pytest.raises(DataError, match=r"unfinished|has no manifest"):
        loader(tmp_path)
    assert digests(build(out=tmp_path, **options)) == digests(right)


@pytest.mark.parametrize("old", STORES)
def test_overwrite_leaves_nothing_of_another_format_or_storage(tiny, jobs, old, format, tmp_path):
    root = shutil.copytree(tiny(old, "openpose", "jpeg"), tmp_path / "copy")
    build(out=root, **jobs["openpose"], format=format, image="packed", overwrite=True)
    assert digests(root) == digests(tiny(format))
    assert [folder for folder in root.glob("[tv]*/**") if not os.listdir(folder)] == []
