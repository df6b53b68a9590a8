import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from precomp import DataError, UsageError
from precomp.building import plan
from tests.datasets import SMALL, build, digests, document, loader, manifest, plain_batch, write

SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    "image", ["packed", *(pytest.param(x, marks=SLOW) for x in ("raw", "jpeg"))]
)
def test_one_worker_and_two_write_the_same_bytes(source, built, tmp_path, image):
    assert manifest(built[image])["inputs"]["train"]["tasks"] == 3
    assert digests(build(source, tmp_path, image=image, views=3, workers=2)) == digests(
        built[image]
    )


@pytest.mark.slow
def test_a_script_with_no_main_guard_can_use_workers(source, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import pathlib, sys, precomp\nsys.path.append(pathlib.Path('lib'))\nprint('once')\n"
        f"precomp.build('coco', src={str(source)!r}, out='out', views=1, workers=2, quiet=True)"
    )
    assert subprocess.check_output([sys.executable, script], cwd=tmp_path) == b"once\n"
    assert loader(tmp_path / "out").num_samples == 70


def test_a_view_depends_on_the_seed_and_the_images_id_not_on_its_place(tmp_path):
    def second_view(name, values, **options):
        out = build(
            write(tmp_path / name / "a.json", values), tmp_path / name / "out", views=2, **options
        )
        batches = loader(out, shuffle=False, augment=False)
        batches.set_epoch(1)
        return next(iter(batches))["to_source"]

    first = second_view("first", document(3))
    backwards = document(3)
    backwards["images"].reverse()
    np.testing.assert_array_equal(second_view("backwards", backwards)[::-1], first)
    assert (first[0] != first[1]).all()
    assert (second_view("seeded", document(3), seed=1) != first).all()


@pytest.mark.parametrize(
    ("samples", "views"), [(1, 32), (12_500, 16), (25_000, 8), (56_599, 4), (10**7, 4)]
)
def test_small_datasets_get_more_views(samples, views):
    assert plan.default_views(samples) == views


def test_only_train_gets_views_and_leaves_out_unlabelled_images(tmp_path):
    values = document(3)
    del values["annotations"][1]
    for name in ("train", "val"):
        write(tmp_path / f"{name}.json", values)
    splits = manifest(build(tmp_path, tmp_path / "out", views=None))["splits"]
    assert [(s["samples"], s["views"], s["skipped"]) for s in splits.values()] == [
        (2, 32, {"no labelled person": 1}),
        (3, 1, {}),
    ]


def test_auto_packs_pixels_past_the_size_for_raw(source, tmp_path, monkeypatch):
    assert manifest(build(source, tmp_path / "small"))["image"] == "raw"
    monkeypatch.setattr(plan, "RAW_UP_TO", 1e6)
    assert manifest(build(source, tmp_path / "large"))["image"] == "packed"


def test_shards_keep_to_their_size(source, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "SHARD_BYTES", 200_000)
    sizes = [file.stat().st_size for file in build(source, tmp_path).glob("train/*.tar")]
    assert 150_000 < max(sizes) < 240_000


def test_a_dry_run_estimates_every_storage_and_writes_nothing(source, built, tmp_path, capsys):
    build(source, tmp_path / "out", views=3, dry_run=True, quiet=False)
    assert not (tmp_path / "out").exists()
    printed = capsys.readouterr().out
    row = next(line for line in printed.splitlines() if "80x64 from 96x80" in line).split()
    assert row[:3] == ["train", "70", "3"]
    for image, megabytes in zip(built, row[6::2], strict=True):
        size = sum(file.stat().st_size for file in (built[image] / "train").iterdir())
        assert float(megabytes) * 1e6 == pytest.approx(size, rel=0.1)
    assert "free" in printed


def test_a_disk_that_is_too_small_stops_the_build_before_it_writes(source, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=10**6)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(DataError, match=r"needs about .* has 1\.0 MB free"):
        build(source, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_sigma_below_half_a_cell_is_warned_of(source, tmp_path, capsys):
    build(source, tmp_path, dry_run=True, set=SMALL | {"heatmaps.sigma": 4})
    assert capsys.readouterr().err == ""
    build(source, tmp_path, dry_run=True, set=SMALL | {"heatmaps.sigma": 2})
    assert "--set heatmaps.sigma=16" in capsys.readouterr().err


@pytest.fixture
def flawed(tmp_path):
    file = write(tmp_path / "data" / "a.json", document(40))
    (tmp_path / "data" / "2.png").unlink()
    (tmp_path / "data" / "4.png").write_bytes(b"")
    (tmp_path / "data" / "40.png").write_bytes(b"<html>")
    return file


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=SLOW)])
def test_bad_samples_are_skipped_counted_and_listed(flawed, tmp_path, capsys, workers):
    out = build(flawed, tmp_path / "out", views=2, workers=workers, quiet=False)
    split = manifest(out)["splits"]["train"]
    assert split["skipped"] == {"damaged image": 2, "missing image": 1}
    assert [problem["file"] for problem in split["bad_samples"]] == ["2.png", "4.png", "40.png"]
    assert "2 images: damaged image\n    4.png is empty" in capsys.readouterr().out
    batches = loader(out)
    assert sorted(plain_batch(out)["index"]) == list(range(37))
    assert [batches.source(n)["image_id"] for n in range(37)] == [1, 3, *range(5, 40)]


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=SLOW)])
def test_on_error_fail_stops_at_a_bad_sample_and_leaves_no_dataset(tmp_path, workers):
    file = write(tmp_path / "data" / "a.json", document(40))
    (tmp_path / "data" / "40.png").write_bytes(b"")
    with pytest.raises(DataError, match=r"40\.png is empty"):
        build(file, tmp_path / "out", on_error="fail", workers=workers)
    with pytest.raises(DataError, match=r"unfinished: [0-2] of 2 tasks"):
        loader(tmp_path / "out")
    assert not list((tmp_path / "out").rglob("*tmp"))


def test_many_bad_samples_stop_the_build_with_the_commonest_cause(flawed, tmp_path):
    values = document(40)
    for image in values["images"][5:8]:
        image["width"] = 60
    flawed.write_text(json.dumps(values))
    with pytest.raises(
        DataError, match=r"at least 6 are bad.*wrong image size \(3\).*rescale_labels"
    ):
        build(flawed, tmp_path / "out")


def test_labels_for_resized_images_fail_before_anything_is_written(flawed, tmp_path):
    values = document(40)
    for image in values["images"]:
        image["width"] = 60
    flawed.write_text(json.dumps(values))
    with pytest.raises(DataError, match="rescale_labels"):
        build(flawed, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"image": "jpg"}, "Did you mean jpeg"),
        ({"format": "tfrecord"}, "wds"),
        ({"views": 0}, "at least 1"),
        ({"workers": -1}, "at least 1"),
        ({"on_error": "ignore"}, "skip, fail"),
        ({"images": "s3://bucket/images"}, "local path"),
    ],
)
def test_wrong_arguments_are_refused(source, tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        build(source, tmp_path, **options)


def test_a_name_that_the_output_cannot_encode_does_not_stop_a_build(source, tmp_path, monkeypatch):
    printed = io.TextIOWrapper(io.BytesIO(), "ascii")
    monkeypatch.setattr(sys, "stdout", printed)
    build(source, tmp_path / "é", limit=1, quiet=False)
    assert b"/\\xe9" in printed.buffer.getvalue()
