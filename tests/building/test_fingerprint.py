"""A rerun recognises its own sources and settings, and no others."""

import json
import os
import shutil

import numpy as np
import pytest

from precomp.building import fingerprint
from precomp.building.inputs import contents
from precomp_schemas.manifest import Inputs, Job
from precomp_schemas.recipe import HeatmapSettings, Recipe
from tests.datasets import build, digests, document, loader, manifest, plain_batch, save, write
from tests.store.test_damage import forge

TINY = {"size": "32x32", "margin": 0}


def paint(path, level):
    """Write a BMP, whose size does not depend on what it shows, and keep its time."""
    was = path.stat() if path.exists() else None
    save(path, np.full((90, 120, 3), level, "u1"), format="BMP")
    if was:
        os.utime(path, ns=(was.st_atime_ns, was.st_mtime_ns))


@pytest.fixture
def data(tmp_path):
    file = write(tmp_path / "data" / "a.json", document(3))
    for image in file.parent.glob("*.png"):
        paint(image, 0)
    return file


@pytest.fixture
def read(monkeypatch, tmp_path):
    """The names of the files that are hashed, with the cache on for every file."""
    names, digest = [], contents._digest
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(contents, "CACHED_FROM", 0)
    monkeypatch.setattr(contents, "SETTLING", 0)
    monkeypatch.setattr(contents, "_digest", lambda p: names.append(p[-5:].decode()) or digest(p))
    return names


def test_a_rerun_reads_only_touched_images_and_notices_an_edit(data, tmp_path, read):
    for _ in range(2):
        build(data, tmp_path / "out")
    assert sorted(read) == ["1.png", "2.png", "3.png"]
    (data.parent / "1.png").touch()
    build(data, tmp_path / "out")
    paint(data.parent / "2.png", 200)
    assert plain_batch(build(data, tmp_path / "out"))["image"][1].max() == 200
    assert read[3:] == ["1.png", "2.png"]


def test_a_file_that_has_just_changed_is_not_cached(data, tmp_path, read, monkeypatch):
    monkeypatch.setattr(contents, "SETTLING", 3600)
    for _ in range(2):
        build(data, tmp_path / "out")
    assert len(read) == 6


def test_a_copied_source_matches_and_gives_the_same_bytes(data, tmp_path, read):
    before = digests(build(data, tmp_path / "out"))
    copy = shutil.copytree(data.parent, tmp_path / "copy", copy_function=shutil.copyfile)
    next((tmp_path / "cache").rglob("sources/*")).write_bytes(b"damaged")
    for src, out in ((data, "out"), (copy / "a.json", "out"), (copy / "a.json", "other")):
        assert digests(build(src, tmp_path / out)) == before


@pytest.mark.parametrize("edited", ["images/0.png", "masks/0.bmp"])
def test_both_files_of_a_pair_count(tmp_path, edited):
    root = tmp_path / "data"
    for name in ("images/0.png", "masks/0.bmp"):
        save(root / "train" / name, np.eye(32, dtype="u1"), format="BMP")
    (root / "classes.txt").write_text("sky\nroad")
    before = digests(build(root, tmp_path / "out", "folders", set=TINY), "*.tar")
    save(root / "train" / edited, 1 - np.eye(32, dtype="u1"), format="BMP")
    after = digests(build(root, tmp_path / "out", "folders", set=TINY), "*.tar")
    assert before != after == digests(build(root, tmp_path / "new", "folders", set=TINY), "*.tar")


def test_a_stopped_build_redoes_the_task_of_an_edited_image(src, tmp_path, rendered):
    file = write(tmp_path / "data" / "a.json", document(4))
    paint(file.parent / "3.png", 0)
    (build(file, tmp_path / "out") / "manifest.json").unlink()
    paint(file.parent / "3.png", 200)
    rendered.clear()
    after = digests(build(file, tmp_path / "out"))
    assert rendered == [("train-00001", [0])]
    assert after == digests(build(file, tmp_path / "fresh"))


def test_a_dataset_without_content_digests_is_kept_only_while_nothing_is_newer(
    data, tmp_path, capsys
):
    out = build(data, tmp_path / "out")
    values = manifest(out)
    del values["inputs"]["train"]["contents"]
    forge(out, values)
    (out / ".precomp/job.json").write_text(json.dumps(values))
    (out / ".precomp/receipts/train-00000.json").write_text("{}")
    before = digests(out)
    build(data, out)
    assert "An earlier release" in capsys.readouterr().err
    assert digests(out) == before
    os.utime(data.parent / "1.png", (2**32, 2**32))
    assert digests(build(data, out, quiet=False)) == digests(build(data, tmp_path / "fresh"))
    assert "built again in full" in capsys.readouterr().out


def test_the_fingerprint_is_this_plain_data():
    """If this fails, users' stopped builds will start again."""
    recipe = Recipe(size="64x64", stride=8, heatmaps=HeatmapSettings(sigma=6.0))
    inputs = {"train": Inputs("a", "i", 2, 3, {"image.npy": 4}, "v", "c")}
    job = Job(1, "wds", "coco", recipe, {"depth": "d"}, "raw", 0, None, None, inputs)
    stated = json.loads(
        """[["format", "wds"], ["format_version", 1], ["heatmaps", true], ["heatmaps.sigma", 6.0],
        ["image", "raw"], ["seed", 0], ["size", "64x64"], ["source", "coco"], ["stride", 8],
        ["the hash of depth's target", "d"]]"""
    )
    expected = fingerprint.digest(["train", stated, ["a", "i", "v"], 2, 3])
    assert fingerprint.split_digest(job, "train") == expected


def test_training_samples_are_mixed_in_an_order_that_other_images_do_not_change(tmp_path):
    def order(name, values):
        out = build(write(tmp_path / name, values), tmp_path / f"{name}-out", set=TINY)
        batches = loader(out, name.removesuffix(".json"))
        return [batches.source(n)["image_id"] for n in range(batches.num_samples)]

    values = document(80)
    whole = order("train.json", values)
    assert order("val.json", values) == sorted(whole) == list(range(1, 81))
    # A source sorted into five classes has all of them in each of its three shards.
    assert [len({(n - 1) // 16 for n in part}) for part in np.array_split(whole, 3)] == [5] * 3
    values["images"], values["annotations"] = values["images"][:9:-1], values["annotations"][10:]
    shutil.rmtree(tmp_path / "train.json-out")
    assert order("train.json", values) == [n for n in whole if n > 10]
